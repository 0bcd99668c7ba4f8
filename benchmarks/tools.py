"""Sections for what trains no model. The modules of the same names hold their baselines."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.plan import Plan, cores
from benchmarks.results import Line, Section
from benchmarks.timing import ratios, spread, table, whole_process
from benchmarks.workers import worker


def sampler(plan: Plan) -> Section:
    with worker(plan, "product", core=cores()[0]) as process:
        rates = process.call("sampler.rates", plan.rounds)
    lead = ratios(rates["sentences, device"], rates["sentences, NLTK"])
    shares = [100 * r for r in ratios(rates["training step"], rates["examples, device"])]
    return _section(
        "The paper's language, on one core. A training step counts its examples.",
        "A second",
        rates,
        ("Sampler, sentences a second, against one on NLTK", spread(lead, "×")),
        ("Sampling and packing, as a share of a paper-size step", spread(shares, "%")),
    )


def coverage(plan: Plan, data: Path | None = None) -> Section:
    from benchmarks.coverage import whole_processes, write_tagged

    sides = whole_processes(data or write_tagged(plan.scratch), plan.scratch, plan.rounds)
    ours, script = ([run.wall for run in side] for side in sides)
    source = f"`{data.name}`" if data else "2-Hop at n = 50, with 10,000 items in each set"
    return _section(
        f"k = 1…8 on {source}, as whole processes. Both give the same cutoffs.",
        "Seconds",
        {"`emergence coverage`": ours, "A minimal `scipy.sparse` script": script},
        (
            "Time of `emergence coverage` over that of a minimal `scipy.sparse` script",
            spread(ratios(ours, script), "×"),
        ),
    )


def percolation(plan: Plan) -> Section:
    from benchmarks.percolation import complete, measure

    edges = 300_000 if plan.quick else 3_000_000
    seconds = {name: own for name, (own, _) in measure(complete(edges), plan.rounds).items()}
    return _section(
        f"A whole curve of a complete bipartite graph with about {edges:,} edges.",
        "Seconds",
        seconds,
        (
            "Time of a percolation curve over that of cpyrcolate",
            spread(ratios(seconds["emergence_jax"], seconds["cpyrcolate"]), "×"),
        ),
    )


def help_text(plan: Plan) -> Section:
    commands = {"`emergence --help`": ["-m", "emergence_jax", "--help"], "Python alone": ["-c", ""]}
    seconds = {
        name: [whole_process([sys.executable, *command]).wall for _ in range(plan.rounds)]
        for name, command in commands.items()
    }
    name = next(iter(commands))
    return _section("Whole processes.", "Seconds", seconds, (name, spread(seconds[name], " s")))


def _section(
    text: str, unit: str, samples: Mapping[str, Sequence[float]], *headlines: Line
) -> Section:
    rows = ([name, spread(values)] for name, values in samples.items())
    return Section(f"{text}\n\n{table(['Program', unit], rows)}", list(headlines))
