"""Times a whole percolation curve beside cpyrcolate, and again at ten times the edges.

    python -m benchmarks.percolation [--edges 3000000]

Each program shuffles the same edges and records the largest cluster after every one, on one core.
Ours also records the connected pairs and the mean cluster size. Memory is the peak of the arrays
made during the call, as tracemalloc sees it. Seconds are of the process's CPU time.
"""

import argparse
import math
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from cpyrcolate import compute_percolation_single

from benchmarks.timing import seconds
from emergence_jax.theory.percolation import (
    BipartiteGraph,
    CompleteGraph,
    as_graph,
    percolation_curve,
    random_subgraph,
)


def complete(edges: int) -> BipartiteGraph:
    side = round(math.sqrt(edges / 3))
    return as_graph(CompleteGraph(side, 3 * side))


def sparse(edges: int) -> BipartiteGraph:
    """Mean degree 4, so the nodes grow with the edges and outgrow the processor's cache."""
    side = edges // 4
    return random_subgraph(CompleteGraph(side, side), 4 / side)


def measure(graph: BipartiteGraph, repeats: int) -> dict[str, tuple[list[float], float]]:
    """Each program's seconds in each round, taking turns, and its peak memory in MB."""
    numbered = graph.edges + np.array([0, graph.shape[0]], np.int32)

    def ours() -> int:
        curve = percolation_curve(graph)
        return int(curve.largest_entities[-1] + curve.largest_properties[-1])

    def theirs() -> int:
        return int(compute_percolation_single(numbered)["max_cluster_size"][-1])

    programs: dict[str, Callable[[], int]] = {"emergence_jax": ours, "cpyrcolate": theirs}
    peaks, answers = {}, set()
    for name, program in programs.items():
        tracemalloc.start()
        answers.add(program())
        peaks[name] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    if len(answers) > 1:
        raise RuntimeError(f"The programs disagree on the largest cluster: {answers}")
    rounds: dict[str, list[float]] = {name: [] for name in programs}
    for name in [*programs] * repeats:
        rounds[name].append(seconds(programs[name], time.process_time))
    return {name: (rounds[name], peaks[name]) for name in programs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    percolation_curve(complete(300))  # Compiles.
    print("| Graph | Program | Seconds | At 10× the edges | MB | At 10× the edges |")
    print("|---|---|---|---|---|---|")
    for make in (complete, sparse):
        small, large = (measure(make(args.edges * times), args.repeats) for times in (1, 10))
        for name, (rounds, memory) in small.items():
            short, longer, more = min(rounds), min(large[name][0]), large[name][1]
            print(
                f"| {make.__name__} | {name} | {short:.3f} | {longer:.2f} "
                f"({longer / short:.1f}×) | {memory:.0f} | {more:.0f} ({more / memory:.1f}×) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
