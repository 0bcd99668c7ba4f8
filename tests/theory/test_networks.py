"""Networks as people publish them."""

import io
import json
import os
import random
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

from emergence_jax.errors import UsageError
from emergence_jax.theory.percolation import as_graph, bond_percolation, read_edge_list

LISTS = {"elm": ["ant", "bee", "owl"], "oak": ["bee"], "yew": ["owl", "jay"]}
PAIRS = sorted((tree, guest) for tree, guests in LISTS.items() for guest in guests)
FRAME = pd.DataFrame(PAIRS, columns=["tree", "guest"])
NESTED = pd.DataFrame({"tree": list(LISTS), "guests": list(LISTS.values())})
MATRIX = pd.crosstab(FRAME.tree, FRAME.guest).rename_axis(index=None, columns=None)
NUMBERED = [("1", "1"), ("1", "2"), ("2", "2"), ("3", "1")]


def named(graph):
    return sorted((graph.names[0][e], graph.names[1][p]) for e, p in graph.edges)


def lines(rows, form="{} {}"):
    return "".join(form.format(*row) + "\n" for row in rows)


def two_sided(pairs):
    graph = nx.Graph()
    graph.add_nodes_from((p for _, p in pairs), bipartite=1)
    graph.add_nodes_from((e for e, _ in pairs), bipartite=0)
    graph.add_edges_from(pairs)
    return graph


@pytest.fixture
def read(tmp_path):
    def read(content, name="network", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_edge_list(tmp_path / name, **options)

    return read


FILES = {
    "matrix.csv": MATRIX.to_csv(),
    "counts.csv": (MATRIX * 3).to_csv(),
    "named_counts.csv": (MATRIX * 3).rename_axis("tree").to_csv(),
    "answers.csv": MATRIX.map(["no", "yes"].__getitem__).to_csv(),
    "blanks.csv": MATRIX.replace(0, None).to_csv(),
    "truth.parquet": MATRIX.astype(bool).rename_axis("tree").to_parquet(),
    "matrix_of_r.txt": MATRIX.to_csv(sep=" ", index_label=False),
    "adjacency.json": json.dumps(LISTS),
    "lists.json": NESTED.to_json(orient="records"),
    "lists.parquet": NESTED.to_parquet(),
    "lists.csv": NESTED.to_csv(),
    "items.json": json.dumps([["entity", "properties"], *LISTS.items()]),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "links.json": json.dumps(nx.node_link_data(two_sided(PAIRS), edges="links")),
    "reset.csv": FRAME.reset_index().to_csv(),
    "dates.csv": FRAME.assign(**{"from": "May", "to": "June"}).to_csv(index=False),
    "cited.csv": FRAME.rename(columns={"guest": "target"}).assign(source="us").to_csv(index=False),
    "ids.csv": "id,source,target\n" + lines(enumerate(map(",".join, PAIRS)), "e{},{}"),
    "attributes.txt": lines(PAIRS, "{} {} {{'weight': 2, 'kind': 'a b'}}"),
    "words.edgelist": lines(PAIRS),
    "words.adjlist": "#by a script\n" + "\n".join(nx.generate_adjlist(nx.DiGraph(PAIRS))),
}


@pytest.mark.parametrize("name", FILES)
def test_every_file_gives_the_same_pairs(read, name):
    graph = read(FILES[name], name)
    assert (graph.shape, named(graph)) == ((3, 4), PAIRS)


@pytest.mark.parametrize(
    "content",
    [
        "% bip weighted\n% 4 3 2\n" + lines(NUMBERED, "{} {}\t5 1200000000 "),
        "# A graph\n# Nodes\t5 (1.0)\n\n# From\tTo\n" + lines(NUMBERED, "{}\t{}") + "# End\there\n",
        "# Nodes\t5\tin all\n# From\tTo\tKind\n" + lines(NUMBERED, "{}\t{}\tfriend"),
        lines(NUMBERED),
    ],
    ids=["KONECT", "SNAP", "SNAP with labels", "NetworkX"],
)
def test_numbered_edge_lists_have_no_header(read, content):
    assert named(read(content)) == NUMBERED


@pytest.mark.parametrize(
    "source",
    [
        LISTS,
        list(LISTS.items()),
        NESTED,
        NESTED.set_index("tree"),
        NESTED.to_dict("records"),
        FRAME.reset_index(),
        FRAME.rename(columns={"tree": "entity", "guest": "property"}).iloc[:, ::-1],
        MATRIX,
        MATRIX * 2.5,
        MATRIX.astype(bool),
        pd.read_csv(io.StringIO(MATRIX.to_csv())),
    ],
)
def test_every_object_gives_the_same_pairs(source):
    assert named(as_graph(source)) == PAIRS


@pytest.mark.parametrize(
    ("content", "layout", "pairs"),
    [
        ("tree,a,b\nelm,5,2\noak,3,4\n", "matrix", 4),
        ("tree,a,b\nelm,5,2\noak,3,4\n", "pairs", 2),
        ('{"elm": ["a", "b"], "oak": ["a", "c"]}', "lists", 4),
        ('{"elm": ["a", "b"], "oak": ["a", "c"]}', "pairs", 2),
    ],
)
def test_what_reads_two_ways_needs_a_layout(read, content, layout, pairs):
    with pytest.raises(UsageError, match=f"--layout {layout}"):
        read(content)
    assert len(read(content, layout=layout).edges) == pairs


def test_ids_from_zero_beside_a_label_are_pairs(read):
    frame = pd.DataFrame([(i % 10, i % 9, i % 2) for i in range(60)], columns=["u", "v", "liked"])
    unnamed = pd.DataFrame(frame.to_numpy()).to_csv(index=False, sep="\t")
    for graph in (read(frame.to_csv(index=False)), read(unnamed), as_graph(frame)):
        assert (graph.shape, len(graph.edges)) == ((10, 9), 60)
    assert len(read("0\t1\t2\n5\t6\t3\n5\t7\t3\n").edges) == 2


def test_a_brace_is_a_name(read):
    assert named(read("language,token\nc,{\nc,if\n")) == [("c", "if"), ("c", "{")]


def test_lists_in_a_cell_or_along_a_row(read, caplog):
    cells = "entity,guests\n" + lines((tree, "|".join(LISTS[tree])) for tree in LISTS)
    cells = cells.replace(" ", ",")
    assert read(cells).shape == (3, 3)
    assert "--layout lists" in caplog.text
    assert named(read(cells, layout="lists")) == PAIRS
    ragged = cells.partition("\n")[2].replace("|", ",")
    assert named(read(ragged, layout="lists", header="none")) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 3\n1 1\n", "Matrix Market"),
        ("%%MatrixMarket matrix array real general\n99999 99999\n1\n", "over the limit"),
        (",a,b\nelm,1,-1\noak,0,1\n", "row 2: 'b' is '-1'"),
        (",a,b\nelm,1,0\noak,?,1\nyew,1,1\n", "--layout matrix"),
        (",a,b,remark\nelm,1,0,old\noak,0,1,tall\n", "--layout matrix"),
        (",a,b\nelm,0,0\noak,0,0\n", "no pairs"),
        ("elm\tnear\toak\nash\tnear\tyew\n", "--header none"),
    ],
)
def test_a_broken_network_is_named(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_column_of_words_beside_a_matrix_is_left_out(read, caplog):
    assert named(read(MATRIX.assign(family="woody").to_csv(), layout="matrix")) == PAIRS
    assert "'family' holds only words" in caplog.text


def test_lists_in_the_cells_of_a_workbook(tmp_path):
    NESTED.assign(guests=NESTED.guests.str.join(";")).to_excel(tmp_path / "t.xlsx", index=False)
    assert named(read_edge_list(tmp_path / "t.xlsx", layout="lists", header=1)) == PAIRS


def test_likely_slips_are_noted(read, caplog):
    read("entity,property\nid,id\n" + lines(NUMBERED, "{},{}") + "1.0,3\n")
    assert "row 2 alone has no numbers" in caplog.text
    assert "'1' and '1.0'" in caplog.text
    read("entity,property,weight\nElm,a,1\nelm,b,0\na,b,1\n")
    as_graph([("x", "bee"), ("y", "Bee.")])
    for note in ("'Elm' and 'elm'", "'Bee.' and 'bee'", "'weight' is 0", "both sides, such as 'a'"):
        assert note in caplog.text
    read("day,kind,source,target\nmon,mail,ann,bob\n")
    assert "name them with --columns" in caplog.text
    read(pd.crosstab(FRAME.tree, FRAME.guest, margins=True).to_csv())
    assert "'All' counts as a node" in caplog.text


def test_random_networks_read_back_equal(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(25):
        counts = rng.integers(0, 2, rng.integers(3, 8, 2)) * rng.integers(1, 3)
        counts[0, :2] = 1
        pairs = [(int(e), int(p) + 10) for e, p in np.argwhere(counts)]
        for matrix in (counts, sparse.coo_array(counts)):
            mmwrite(tmp_path / "m.mtx", matrix)
            assert (read_edge_list(tmp_path / "m.mtx").matrix().toarray() == counts).all()
        pd.DataFrame(counts).rename(index="e{}".format).to_csv(tmp_path / "m.csv")
        assert (read_edge_list(tmp_path / "m.csv").matrix().toarray() == counts).all()
        for write in (nx.write_edgelist, nx.write_weighted_edgelist):
            write(nx.DiGraph([(*pair, {"weight": 0.5}) for pair in pairs]), tmp_path / "e.txt.gz")
            found = named(read_edge_list(tmp_path / "e.txt.gz"))
            assert found == sorted((str(e), str(p)) for e, p in pairs)


def test_the_order_of_rows_does_not_change_a_simulation(read):
    pairs = np.random.default_rng(0).integers(0, 60, (120, 2)).tolist()

    def simulated(seed):
        graph = read("entity,property\n" + lines(random.Random(seed).sample(pairs, 120), "e{},p{}"))
        assert [(graph.names[0][e], graph.names[1][p]) for e, p in graph.edges] == named(graph)
        result = bond_percolation(graph, [0.3, 0.6], range(3), [1], sources=3)
        return np.concatenate([result.clusters.largest_cluster, *result.shares.values()]).tolist()

    assert simulated(0) == simulated(1)


def test_loops_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # Files in place of folders stop even root.
    (tmp_path / "loop.py").write_text(
        "from emergence_jax.theory.percolation.compiling import compiled\n"
        "@compiled\ndef twice(x):\n    return 2 * x\n"
        "assert twice(2) == 4 and twice.stats.cache_path is None\n"
    )
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), tmp_path / "__pycache__")
    subprocess.run([sys.executable, tmp_path / "loop.py"], env=os.environ | blocked, check=True)
