"""Rebuild a run's tables, fits and report. The run may still be going."""

import argparse
from pathlib import Path

EXAMPLE = "emergence report runs/k_coverage-smoke"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's folder")


def run(args: argparse.Namespace) -> None:
    from emergence_jax.report.publish import publish

    print(publish(args.folder), end="")
