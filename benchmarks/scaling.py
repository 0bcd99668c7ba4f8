"""How time and memory grow with the members, the alphabet and the vocabulary, up to tenfold.

    python -m benchmarks.scaling [--only NAME...] [--quick] [--out FILE]

Each size trains through the engine in a process of its own, whose peak memory is its figure.
"""

import resource
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import results, timing
from benchmarks.plan import Plan, cores
from benchmarks.workers import worker


class Size(NamedTuple):
    label: str
    workload: str
    members: int
    settings: dict[str, Any]


class Cost(NamedTuple):
    start: float  # Seconds to build the data, place the members and compile.
    steps: list[float]  # Seconds for one step of all members, in each round.
    gigabytes: float


def by_members(times: int) -> Size:
    return Size(f"{10 * times} members", "two_hop", 10 * times, {})


def by_alphabet(times: int) -> Size:
    """The training set grows as n^2.3, about as N_req does."""
    n, size = 24 * times, round(2900 * times**2.3)
    settings = {"task.n": n, "task.train_size": size}
    return Size(f"n = {n}, N = {size:,}", "two_hop", len(cores()), settings)


def by_vocabulary(times: int) -> Size:
    """The paper's vocabulary is about 3,150 tokens, of which 2,000 are properties."""
    properties = 3150 * times - 1150
    settings = {"task.graph.properties": properties}
    return Size(f"{properties:,} properties", "language", len(cores()), settings)


def cost(plan: Plan, size: Size) -> Cost:
    import jax

    from benchmarks import product
    from emergence_jax.settings import with_values

    # Compiling sets the peak of a small size, so every size must pay for it.
    jax.config.update("jax_enable_compilation_cache", False)
    product.describe()
    member = with_values(product.member_for(plan, size.workload), size.settings)
    stride = 10 if size.workload == "two_hop" else 1
    start = time.perf_counter()
    sweep = product.Sweep(member, size.members, 1, stride)
    sweep.compile()
    ready = time.perf_counter() - start
    sweep.train()
    rates = [timing.rate(sweep.train, plan.turn / 2) for _ in range(min(plan.rounds, 3))]
    peak = timing.gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return Cost(ready, [size.members / rate for rate in rates], peak)


def section(plan: Plan, text: str, sizes: list[Size]) -> results.Section:
    costs: list[Cost] = []
    for size in sizes:
        with worker(plan, "product") as process:
            costs.append(process.call("scaling.cost", plan, size))
    rows = [
        [
            size.label,
            timing.spread([1000 * step for step in own.steps]),
            f"{statistics.median(own.steps) / statistics.median(costs[0].steps):.1f}×",
            f"{own.gigabytes:.2f}",
            f"{own.gigabytes / costs[0].gigabytes:.1f}×",
            f"{own.start:.1f}",
        ]
        for size, own in zip(sizes, costs, strict=True)
    ]
    header = ["Size", "A step of all members (ms)", "Growth", "Peak memory (GB)", "Growth"]
    return results.Section(f"{text}\n\n{timing.table([*header, 'Start-up (s)'], rows)}")


AXES = {
    "members": (by_members, "2-Hop at n = 24, with 2 layers of width 48 and batch 512."),
    "n": (by_alphabet, "The same model, with one member on each core."),
    "vocabulary": (by_vocabulary, "The paper-size language model, with one member on each core."),
}


def main() -> int:
    flags = results.parser(__doc__, list(AXES)).parse_args()
    multiples = (1, 2) if flags.quick else (1, 3, 10)
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch), quick=flags.quick)
        sections = {
            name: partial(section, plan, text, [size(times) for times in multiples])
            for name, (size, text) in AXES.items()
        }
        return results.publish("Growth with size", sections, flags)


if __name__ == "__main__":
    sys.exit(main())
