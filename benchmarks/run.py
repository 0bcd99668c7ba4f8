"""Times the product and its baselines in turn, on all cores, and prints the tables of the docs.

    python -m benchmarks.run [--only NAME...] [--short] [--quick] [--out FILE]

It needs the extra [benchmark], and a machine that does nothing else.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import contests, results, tools
from benchmarks.plan import Plan

SECTIONS: dict[str, Callable[[Plan], results.Section]] = {
    "two_hop": contests.two_hop,
    "two_hop_muon": contests.two_hop_muon,
    "language": contests.language,
    "unscrambling": contests.unscrambling,
    "sampler": tools.sampler,
    "coverage": tools.coverage,
    "percolation": tools.percolation,
    "help": tools.help_text,
}


def main() -> int:
    parser = results.parser(__doc__, list(SECTIONS))
    parser.add_argument(
        "--coverage-data", type=Path, metavar="FOLDER", help="with train.json and test.json"
    )
    parser.add_argument(
        "--short", action="store_true", help="train against PyTorch with one process a core only"
    )
    flags = parser.parse_args()
    data = flags.coverage_data
    if data and not all((data / name).is_file() for name in ("train.json", "test.json")):
        parser.error(f"--coverage-data: {data} must hold train.json and test.json.")
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch), quick=flags.quick, short=flags.short)
        sections = {name: partial(section, plan) for name, section in SECTIONS.items()}
        sections["coverage"] = partial(tools.coverage, plan, data)
        return results.publish("Speed on a CPU", sections, flags)


if __name__ == "__main__":
    sys.exit(main())
