"""Check that this machine computes right, and measure how fast it trains.

Each tuned operation is compared with its plain reference, in values and gradients, and so is a
short training. --dry-run and the progress bar then use the measured speed. The exit code is 1 if a
number is wrong, and the output names the setting that avoids it.
"""

import argparse
import json
import sys

EXAMPLE = "emergence doctor --json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, as for a bug report")


def run(args: argparse.Namespace) -> int:
    print("Checking. This takes about a minute.", file=sys.stderr)

    from emergence_jax.doctor.examination import as_text, examine

    report = examine()
    print(json.dumps(report, indent=1) if args.json else as_text(report))
    return 0 if report["right"] else 1
