"""Times k-coverage against a pairwise implementation and a minimal SciPy script, and at scale.

    python -m benchmarks.coverage [--data FOLDER] [pairwise] [process] [scale]

FOLDER holds `train.json` and `test.json` in the format of Chang et al. Without it, a 2-Hop set of
the size of their cutoff experiment is made: n = 50, with 10,000 training and 10,000 test items.
Every comparison first checks that both sides give the same cutoffs.
"""

import argparse
import csv
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.timing import Usage, ratios, seconds, spread, whole_process
from emergence_jax.files.tables import write_csv
from emergence_jax.theory.coverage import k_coverage, read_examples

MAX_K = 8
EMERGENCE = [sys.executable, "-m", "emergence_jax", "coverage"]

# All that a fluent SciPy user would write for these files: no checks, answers or conflicts.
MINIMAL_SCRIPT = """
import itertools, json, re, sys
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

def load(path):
    text = "".join(item["target_text"] for item in json.load(open(path)))
    return np.array(re.findall(r"\\d+", text), int).reshape(text.count("</a>"), -1)

train, test = load(sys.argv[1]), load(sys.argv[2])[:, :-1]
x, y, n, length = train[:, :-1], train[:, -1], max(train.max(), test.max()) + 1, test.shape[1]
code = lambda rows: np.ravel_multi_index(rows.T, (n,) * rows.shape[1])
grid, links = np.arange(n**length).reshape((n,) * length), []
for size in range(1, length):
    for inside in itertools.combinations(range(length), size):
        rest = tuple(p for p in range(length) if p not in inside)
        f, c, ones = code(x[:, inside]), code(x[:, rest]), np.ones(len(x), np.int32)
        shown, said = (sparse.csr_array((ones, (f, j))) for j in (c, c * n + y))
        agree = sparse.triu(said @ said.T, 1).tocoo()
        keep = (shown @ shown.T).toarray()[agree.row, agree.col] == agree.data
        vertex = grid.transpose(inside + rest).reshape(n**size, -1)
        links.append((vertex, agree.row[keep], agree.col[keep], agree.data[keep]))

def components(u, v, size):
    return connected_components(sparse.coo_array((np.ones(len(u)), (u, v)), (size, size)), False)[1]

cutoff = np.zeros(len(test), int)
for k in range(1, 9):
    u, v = [], []
    for vertex, a, b, strength in links:
        label = components(a[strength >= k], b[strength >= k], len(vertex))
        root = np.unique(label, return_index=True)[1][label]
        moved = np.flatnonzero(root != np.arange(len(root)))
        u.append(vertex[moved].ravel()), v.append(vertex[root[moved]].ravel())
    label = components(np.concatenate(u), np.concatenate(v), grid.size)
    cutoff += np.isin(label[code(test)], label[code(x)])
np.savetxt(sys.argv[3], cutoff, "%d", header="cutoff", comments="")
"""


def chain_task(n: int, hops: int, n_train: int, n_test: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows of inputs and answer. Training uses 70% of each table's entries."""
    rng = np.random.default_rng(0)
    tables, eligible = rng.integers(n, size=(hops, n, n)), rng.random((hops, n, n)) < 0.7
    codes = rng.choice(n ** (hops + 1), 4 * n_train + n_test, replace=False)
    inputs = np.stack(np.unravel_index(codes, (n,) * (hops + 1)), axis=1)
    state, allowed = inputs[:, 0], np.ones(len(inputs), bool)
    for hop, column in enumerate(inputs.T[1:]):
        allowed &= eligible[hop, state, column]
        state = tables[hop, state, column]
    rows = np.column_stack([inputs, state])
    return rows[n_test:][allowed[n_test:]][:n_train], rows[:n_test]


def pairwise_cutoffs(inputs: np.ndarray, answers: np.ndarray, test: np.ndarray) -> list[int]:
    """The definition in plain Python: every pair of fragments, then every edge of the graph.

    It shares the work between all k, and joins components with union-find.
    """
    train = dict(zip(map(tuple, inputs.tolist()), answers.tolist(), strict=True))
    n, positions = int(max(inputs.max(), test.max())) + 1, range(inputs.shape[1])
    links = defaultdict(list)
    for index_set in (s for size in positions[1:] for s in itertools.combinations(positions, size)):
        rest = [p for p in positions if p not in index_set]
        tokens = itertools.product(range(n), repeat=len(rest))
        contexts = [sum(t * n**p for t, p in zip(c, rest, strict=True)) for c in tokens]
        seen: dict[int, dict[int, int]] = defaultdict(dict)
        for x, answer in train.items():
            seen[sum(x[p] * n**p for p in index_set)][sum(x[p] * n**p for p in rest)] = answer
        for (a, of_a), (b, of_b) in itertools.combinations(seen.items(), 2):
            common = of_a.keys() & of_b.keys()
            if common and all(of_a[c] == of_b[c] for c in common):
                links[min(len(common), MAX_K)].append((a, b, contexts))

    parent = list(range(n ** len(positions)))

    def find(v: int) -> int:
        while parent[v] != v:
            parent[v] = parent[parent[v]]
            v = parent[v]
        return v

    train_codes, test_codes = ((x @ n ** np.array(positions)).tolist() for x in (inputs, test))
    cutoffs = [0] * len(test)
    for k in range(MAX_K, 0, -1):
        for a, b, contexts in links[k]:
            for context in contexts:
                parent[find(a + context)] = find(b + context)
        reached = set(map(find, train_codes))
        cutoffs = [c + (find(v) in reached) for c, v in zip(cutoffs, test_codes, strict=True)]
    return cutoffs


def against_pairwise(data: Path, _: Path) -> None:
    train, test = read_examples(data / "train.json", data / "test.json")
    words = np.array([[*a, *b] for a, b in zip(train.columns, test.columns, strict=True)]).T
    inputs, asked = np.split(np.unique(words, return_inverse=True)[1], [len(train)])
    answers = np.unique(train.answers, return_inverse=True)[1]
    found, expected = [], []

    def fast() -> None:
        found[:] = k_coverage(inputs, answers, asked, max_k=MAX_K).cutoff.tolist()

    ours = [seconds(fast, time.process_time) for _ in range(7)]
    plain = seconds(
        lambda: expected.extend(pairwise_cutoffs(inputs, answers, asked)), time.process_time
    )
    assert found == expected
    share = statistics.median(ours) / plain
    print(f"k = 1…8, CPU time: {spread(ours, ' s')} against {plain:.1f} s pairwise: {share:.2%}")


def whole_processes(data: Path, scratch: Path, rounds: int) -> tuple[list[Usage], list[Usage]]:
    """The runs of `emergence coverage` and of the minimal script, in turn."""
    files = [data / "train.json", data / "test.json"]
    commands = {
        "ours": [*EMERGENCE, *files, "--out"],
        "script": [sys.executable, "-c", MINIMAL_SCRIPT, *files],
    }
    runs = defaultdict(list)
    for name in list(commands) * rounds:
        runs[name].append(whole_process([*commands[name], scratch / name]))
    ours, script = (csv.DictReader((scratch / name).read_text().splitlines()) for name in commands)
    assert [row["cutoff"] for row in ours] == [row["cutoff"] for row in script]
    return runs["ours"], runs["script"]


def against_script(data: Path, scratch: Path) -> None:
    runs = whole_processes(data, scratch, 7)
    for i, clock in enumerate(["wall", "CPU"]):
        a, b = ([run[i] for run in side] for side in runs)
        times = f"{spread(a, ' s')} against {spread(b, ' s')}"
        print(f"whole process, {clock} time: {times}: {spread(ratios(a, b), '×')}")


def at_scale(_: Path, scratch: Path) -> None:
    files = [scratch / "train.csv", scratch / "test.csv"]
    for hops, n, n_train in [(2, 200, 600_000), (3, 50, 200_000)]:
        for path, rows in zip(files, chain_task(n, hops, n_train, 10_000), strict=True):
            write_csv(path, [f"x{p + 1}" for p in range(hops + 1)] + ["t"], map(list, rows))
        wall, cpu, memory = whole_process([*EMERGENCE, *files, "--out", scratch / "cutoffs.csv"])
        print(
            f"{hops}-Hop, n = {n}, N = {n_train:,}: {wall:.0f} s, {cpu:.0f} s CPU, {memory:.1f} GB"
        )


def write_tagged(folder: Path) -> Path:
    for name, rows in zip(["train", "test"], chain_task(50, 2, 10_000, 10_000), strict=True):
        tags = [[f"<t_{token}>" for token in row] for row in rows.tolist()]
        items = [{"input_text": "".join(t[:-1]), "target_text": "".join(t) + "</a>"} for t in tags]
        (folder / f"{name}.json").write_text(json.dumps(items))
    return folder


def main() -> None:
    parts = {"pairwise": against_pairwise, "process": against_script, "scale": at_scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        data = args.data or write_tagged(Path(scratch))
        for name in args.parts or parts:
            parts[name](data, Path(scratch))


if __name__ == "__main__":
    main()
