"""Rebuild a run's tables, fits and report. The run may still be going."""

import argparse
from pathlib import Path

EXAMPLE = "emergence report runs/k_coverage-smoke"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's folder")
    parser.add_argument(
        "--level", type=float, metavar="L", help="refit the thresholds at this level of the metric"
    )
    parser.add_argument("--metric", help="lead with this metric, or find its threshold")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="write the report here, and only read the run"
    )


def run(args: argparse.Namespace) -> None:
    from emergence_jax.report.publish import publish

    print(publish(args.folder, args.level, args.out, args.metric), end="")
