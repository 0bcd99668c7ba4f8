"""Fit a power law y = a * x^exponent to a table, with a 95% interval.

TABLE is CSV, TSV, JSON, JSON Lines or Parquet with a header. If it has a column `seed`, the
interval treats a whole seed as the unit. With --low, each y is the upper end of a bracket.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from emergence_jax.files.tables import Table
    from emergence_jax.theory.power_law import PowerLaw

EXAMPLE = "emergence fit examples/thresholds.csv --x n --y high --low low"

_MOST_SIZES = 12  # above this, neighbouring sizes lie too close for their slopes to mean much


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE")
    add("--x", required=True, metavar="COLUMN", help="the size")
    add("--y", required=True, metavar="COLUMN", help="what grows with it")
    add("--low", metavar="COLUMN", help="the lower end of a bracket whose upper end is y")
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument("--seed", metavar="COLUMN", help="the seeds (default: `seed`, if there)")
    seeds.add_argument("--no-seed", action="store_true", help="treat every row as independent")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from emergence_jax.files.tables import read_table
    from emergence_jax.theory.power_law import fit_power_law, local_slopes

    table = read_table(args.table, (args.x, args.y))
    x, high, low = (_positive(table, c, args.decimal) for c in (args.x, args.y, args.low or args.y))
    for row in range(len(table)):
        if low[row] > high[row]:
            raise UsageError(f"{table.where(row)}: {args.low!r} is above {args.y!r}. Swap them.")
    seed = args.seed or (None if args.no_seed or table.find("seed") is None else "seed")
    seeds = table.filled(seed) if seed else None
    fit = fit_power_law(x, low, high, seeds=seeds)
    slopes = local_slopes(x, low, high, seeds=seeds) if 2 < len(set(x)) <= _MOST_SIZES else []

    if args.json:
        local = [{"x_low": s.x_low, "x_high": s.x_high, **asdict(s.fit)} for s in slopes]
        print(json.dumps(asdict(fit) | {"points": len(x), "local_slopes": local}, indent=1))
        return
    print(f"exponent {_interval(fit)}")
    print(f"y = {fit.prefactor:.4g} * x^{fit.exponent:.3f} from {len(x)} rows; {fit.method}")
    for slope in slopes:
        print(f"  x from {slope.x_low:g} to {slope.x_high:g}: {_interval(slope.fit)}")


def _positive(table: Table, name: str, decimal: str | None) -> list[float]:
    values = table.numbers(name, decimal)
    for row, value in enumerate(values):
        if value <= 0:
            raise UsageError(
                f"{table.where(row)}: {name!r} is {value:g}, but a power law needs positive "
                "values. Mend it or remove the row."
            )
    return values


def _interval(fit: PowerLaw) -> str:
    interval = (
        "" if fit.ci_low is None else f" (95% interval {fit.ci_low:.3f} to {fit.ci_high:.3f})"
    )
    return f"{fit.exponent:.3f}{interval}"
