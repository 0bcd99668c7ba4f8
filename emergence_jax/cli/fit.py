"""Fit a power law y = a * x^exponent to a table, with a 95% interval.

TABLE is CSV, TSV, JSON, JSON Lines, Parquet or .xlsx. If it has a column `seed`, the interval
treats a whole seed as the unit. With --low, each y is the upper end of a bracket. A y such as >500
and a bracket with an open end are bounds. Rows whose x or y is empty or NA, and rows at x = 0, are
left out. If the law does not fit the points, it says so and widens the interval.
"""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emergence_jax.cli import reading
from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from emergence_jax.analysis.table_fit import Columns, GroupFit
    from emergence_jax.theory.power_law import PowerLaw

EXAMPLE = "emergence fit examples/thresholds.csv --x n --y high --low low"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE")
    add("--x", required=True, action="append", metavar="COLUMN", help="a size; repeat for several")
    add("--y", required=True, metavar="COLUMN", help="what grows with it")
    add("--low", metavar="COLUMN", help="the lower end of a bracket whose upper end is y")
    add("--by", action="append", metavar="COLUMN", help="a fit for each value; may be repeated")
    add(
        "--range",
        action="append",
        metavar="[COLUMN=]LOW:HIGH",
        help="fit only these rows, as in 100:5000 or n=16: (default column: the first --x)",
    )
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument("--seed", metavar="COLUMN", help="the seeds (default: `seed`, if there)")
    seeds.add_argument("--no-seed", action="store_true", help="treat every row as independent")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    reading.add_header(parser)
    add("--plot", type=Path, metavar="FILE", help="draw the fit, as .png, .pdf or .svg")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from emergence_jax.analysis.table_fit import Columns, fit_table
    from emergence_jax.files.tables import read_table

    ranges = _ranges(args.range or (), args.x[0])
    if args.plot and args.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UsageError(f"--plot {args.plot} must end in .png, .pdf or .svg.")
    reading.check_outputs([args.table], [args.plot])
    table = read_table(args.table, (*args.x, args.y), header=args.header)
    has_seeds = table.find("seed") is not None and not args.no_seed
    seed = args.seed or ("seed" if has_seeds else None)
    columns = Columns(args.x, args.y, args.low, seed, args.by or ())
    fits = fit_table(table, columns, ranges, args.decimal)

    if args.json:
        results = [_as_json(one, columns) for one in fits]
        print(json.dumps({"groups": results} if args.by else results[0], indent=1))
    else:
        reading.show(["\n\n".join("\n".join(_lines(one, columns)) for one in fits)])
    if args.plot:
        from emergence_jax.report.saving import save_figure
        from emergence_jax.report.table_fit import draw_fits

        save_figure(lambda: draw_fits(fits, columns), args.plot)


def _ranges(texts: Sequence[str], default: str) -> dict[str, tuple[float, float]]:
    ranges = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        try:
            low, high = ends.split(":")
            ranges[name or default] = float(low or -math.inf), float(high or math.inf)
        except ValueError:
            raise UsageError(f"--range is {text!r}. Write it as 100:5000, 100: or n=:64.") from None
    if len(ranges) < len(texts):
        raise UsageError("--range is given twice for one column. Give one range for each.")
    return ranges


def _as_json(one: GroupFit, columns: Columns) -> dict[str, Any]:
    laws, misfit = one.fit.laws, one.fit.misfit
    result: dict[str, Any] = {"group": one.group} if columns.by else {}
    result |= asdict(laws[0]) if len(laws) == 1 else {}
    exponents = {
        name: {"exponent": law.exponent, "ci_low": law.ci_low, "ci_high": law.ci_high}
        for name, law in zip(columns.sizes, laws, strict=True)
    }
    return result | {
        "y": columns.y,
        "exponents": exponents,
        "prefactor": one.fit.prefactor,
        "method": laws[0].method,
        "misfit": misfit and misfit.sentence,
        "points": len(one.low),
        "local_slopes": [
            {"x_low": s.x_low, "x_high": s.x_high, **asdict(s.fit)} for s in one.slopes
        ],
    }


def _lines(one: GroupFit, columns: Columns) -> Iterator[str]:
    from emergence_jax.analysis.table_fit import label

    laws = dict(zip(columns.sizes, one.fit.laws, strict=True))
    if one.group:
        yield label(one.group)
    for name, law in laws.items():
        yield f"exponent {_interval(law)} of {name}"
    powers = " * ".join(f"{name}^{law.exponent:.3f}" for name, law in laws.items())
    method = one.fit.laws[0].method
    yield f"{columns.y} = {one.fit.prefactor:.4g} * {powers} from {len(one.low)} rows; {method}"
    if one.fit.misfit:
        yield f"{one.fit.misfit.sentence}."
    for slope in one.slopes:
        span = f"{columns.sizes[0]} from {slope.x_low:g} to {slope.x_high:g}"
        yield f"  {span}: {_interval(slope.fit)}"


def _interval(fit: PowerLaw) -> str:
    interval = (
        "" if fit.ci_low is None else f" (95% interval {fit.ci_low:.3f} to {fit.ci_high:.3f})"
    )
    return f"{fit.exponent:.3f}{interval}"
