import json
import tarfile

import pandas as pd
import pytest

from emergence_jax.cli import main
from emergence_jax.errors import UsageError
from emergence_jax.files.tables import read_table
from emergence_jax.theory.percolation import read_edge_list

PAIRS = [("007", "7"), ("7", "7"), ("NA", "7"), ("NA", "café"), ("7", "café"), ("7", "NA")]


def text(rows=PAIRS, separator=",", end="\n", header=("who", "what")):
    return "".join(separator.join(row) + end for row in [header, *rows])


def named_pairs(path, **options):
    graph = read_edge_list(path, **options)
    return sorted((graph.names[0][e], graph.names[1][p]) for e, p in graph.edges)


@pytest.fixture
def percolate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(arguments, content=None):
        if content is not None:
            (tmp_path / "pairs.csv").write_text(content, encoding="utf-8")
        return main(["percolate", *arguments.split()]), *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    "content",
    [
        text().encode(),
        text(separator=";", end="\r\n").encode("utf-8-sig"),
        text(separator="\t").encode("utf-16"),
        ("Pairs of March\n\n" + text(end="\n\n")).encode(),
        text(PAIRS[::-1] + PAIRS).encode(),
        text([pair[::-1] for pair in PAIRS], header=("Property", "Entity")).encode(),
        pd.DataFrame(PAIRS, columns=["who", "what"]).to_csv().encode(),
        pd.DataFrame(PAIRS, columns=["who", "what"]).to_parquet(),
    ],
    ids=["plain", "excel", "utf-16", "title", "repeats", "swapped", "index", "parquet"],
)
def test_an_edge_list_reads_the_same_however_it_is_saved(content, tmp_path):
    (tmp_path / "pairs").write_bytes(content)
    assert named_pairs(tmp_path / "pairs") == sorted(PAIRS)


def test_a_complete_graph(percolate, tmp_path):
    code, out, _ = percolate("--entities 1000 --properties 1000 --repeats 2 --json")
    result = json.loads(out)
    assert (code, result["threshold"]) == (0, pytest.approx(1 / 999))
    folder = tmp_path / "runs/percolate-1000x1000"
    largest = read_table(folder / "curves.csv").numbers("largest_cluster")
    assert largest == result["curves"]["largest_cluster"]
    assert largest[0] < 0.01 < 0.99 < largest[-1]
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_own_pairs_say_how_connected_they_are(percolate):
    result = json.loads(percolate("--edges pairs.csv --repeats 1 --json", text())[1])
    assert result["threshold"] == pytest.approx(6 / 8)  # Both sides have degrees 1, 2 and 3.
    assert result["now"]["clusters"] == 1
    assert result["now"]["connected_share"]["0"] == pytest.approx(6 / 9)
    assert result["now"]["connected_share"]["inf"] == 1


def test_a_graph_that_cannot_percolate_says_so(percolate):
    _, out, _ = percolate("--edges pairs.csv --repeats 1", text([("a", "x"), ("b", "y")]))
    assert "cannot percolate" in out
    assert "clusters 2" in out


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("--edges pairs.csv", "", "no rows"),
        ("--edges pairs.csv", "entity,property\n", "no rows"),
        ("--edges pairs.csv", "entity\na\nb\n", "needs two"),
        ("--edges pairs.csv", "entity,property\na,x\nb,\n", "row 3"),
        ("--edges pairs.csv", "a,x\na,y\nb,x\n", "header"),
        ("--edges pairs.csv --columns who which", text(), "no column 'which'"),
        ("--entities 5", None, "either"),
        ("--entities 0 --properties 5", None, "at least 1"),
        ("--entities 1000000000 --properties 5", None, "limit"),
        ("--entities 5 --properties 5 --orders 1,-2", None, "--orders"),
    ],
)
def test_bad_input_names_its_cause(percolate, arguments, content, message):
    code, out, error = percolate(arguments, content)
    assert (code, out) == (2, "")
    assert message in error


def counts(percolate, flags, content=None, name="pairs.csv"):
    code, out, error = percolate(f"--edges {name} --repeats 1 --json {flags}", content)
    assert code == 0, error
    return tuple(json.loads(out)[key] for key in ("entities", "properties", "pairs"))


KITE = "2 1\n3 1\n3 2\n4 3\n"  # A triangle with a tail.
LINKS = [dict(zip(("source", "target"), edge.split(), strict=True)) for edge in KITE.splitlines()]
ONE_MODE = {
    "KONECT": "% sym unweighted\n% 4 4 4\n" + KITE,
    "KONECT, directed": "% asym unweighted\n" + KITE + "1 2\n",
    "KONECT, dynamic": "% sym dynamic\n1 4 +1\n" + KITE.replace("\n", " +1\n") + "4 1 -1\n",
    "SNAP": "# Undirected graph: kite.txt\n# FromNodeId\tToNodeId\n" + KITE.replace(" ", "\t"),
    "SNAP, directed": "# Directed graph (each unordered pair of nodes is saved once)\n" + KITE,
    "Matrix Market": "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 4\n" + KITE,
    "Pajek": "*Vertices 4\n*Edges\n" + KITE,
    "node-link": json.dumps({"directed": False, "nodes": [], "links": LINKS}),
}


@pytest.mark.parametrize("form", ONE_MODE)
def test_one_kind_of_node_is_refused_or_taken_against_its_neighbours(percolate, form):
    code, _, error = percolate("--edges pairs.csv", ONE_MODE[form])
    assert code == 2 and "one kind of node" in error and "--neighbours" in error
    assert counts(percolate, "--neighbours") == (4, 4, 8)


def test_only_a_directed_network_can_be_taken_as_it_is_written(percolate):
    assert counts(percolate, "--layout pairs", ONE_MODE["SNAP, directed"]) == (3, 3, 4)
    assert percolate("--edges pairs.csv --layout pairs", ONE_MODE["SNAP"])[0] == 2


def test_the_latest_event_says_whether_a_dynamic_edge_is_there(tmp_path):
    events = "1 1 -1 90\n1 1 +1 8\n1 2 +1 9\n2 1 +1 10\n2 1 -1 20\n2 1 +1 100\n"
    (tmp_path / "out.x").write_text("% bip dynamic\n" + events)
    assert named_pairs(tmp_path / "out.x") == [("1", "2"), ("2", "1")]
    (tmp_path / "out.x").write_text("% bip multisigned\n" + events)  # Here -1 is a dislike.
    assert len(named_pairs(tmp_path / "out.x")) == 3


def test_konects_archive_is_read_as_it_is_downloaded(percolate, tmp_path):
    (folder := tmp_path / "kite").mkdir()
    (folder / "README.kite").write_text("About this network\n")
    (folder / "out.kite").write_text("% bip unweighted\n" + KITE)
    with tarfile.open(tmp_path / "kite.tar.bz2", "w:bz2") as archive:
        archive.add(folder, "kite")
    assert counts(percolate, "", name="kite.tar.bz2") == (3, 3, 4)
    with pytest.raises(UsageError, match="holds 2 files"):
        read_table(tmp_path / "kite.tar.bz2")


def test_rows_that_could_be_baskets_need_their_layout(percolate):
    for flags in ("", "--layout lists --header none"):
        code, _, error = percolate(f"--edges pairs.csv {flags}", "fig,nut\nnut,egg,ham\nsoy\n")
        assert code == 2 and "--layout baskets" in error and "--layout adjacency" in error
    assert counts(percolate, "--layout baskets --header none") == (3, 5, 6)
    assert counts(percolate, "--layout adjacency --header none") == (2, 3, 3)
    assert counts(percolate, "--layout baskets --header none", "#a b,c\n#d e,c,f\n") == (2, 4, 5)
    assert counts(percolate, "--layout baskets --header none", '[["a;b", "c"], ["c"]]') == (2, 2, 3)


VERTICES = '% by hand\n*Network x\n*Vertices 5 2\n1 "Ann Lee"\n2 "Bo"\n3 "Bo"\n4 chess\n5 "go"\n'


@pytest.mark.parametrize(
    "edges",
    ["*Arcs\n*Edges\n1 3 2.5\n4 1\n\n2 4 1 c Red\n", '*Arcs :1 "x"\n2 4\n*Edgeslist\n1 3 4\n'],
)
def test_pajek_with_two_modes(percolate, tmp_path, edges):
    assert counts(percolate, "", VERTICES + edges) == (2, 3, 3)
    pairs = [("Ann Lee", "Bo"), ("Ann Lee", "chess"), ("Bo", "chess")]
    assert named_pairs(tmp_path / "pairs.csv") == pairs
    assert counts(percolate, "", VERTICES.replace("chess", "go") + edges) == (2, 3, 3)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("*Edges\n1 2\n", "edge 1 2"),
        ("*Edges\n1 x\n", "'*Edges'"),
        ("*Matrix\n1 0 1\n", "'*Matrix'"),
    ],
)
def test_a_fault_in_pajek_is_named(percolate, edges, message):
    code, _, error = percolate("--edges pairs.csv", VERTICES + edges)
    assert code == 2 and message in error


def test_says_how_the_file_was_read(percolate, tmp_path):
    (tmp_path / "mixed.csv").write_bytes("Zoë,a\nZoë,b\n".encode() + "Zoë,b\n".encode("cp1252"))
    code, _, notes = percolate("--edges mixed.csv --header none --repeats 1 --json")
    assert (code, notes.splitlines()[0]) == (
        0,
        "read mixed.csv: text with commas, Windows-1252, no header; "
        "pairs of column 1 and column 2; rows: 3",
    )
