"""Times the product and its baselines in turn, on all cores, and prints the tables of the docs.

    python -m benchmarks.run [--only NAME...] [--quick] [--out FILE]

It needs the extra [benchmark], and a machine that does nothing else.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import contests, results
from benchmarks.plan import Plan

SECTIONS = {
    "two_hop": contests.two_hop,
    "language": contests.language,
    "unscrambling": contests.unscrambling,
}


def main() -> int:
    flags = results.parser(__doc__, list(SECTIONS)).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch), quick=flags.quick)
        sections = {name: partial(section, plan) for name, section in SECTIONS.items()}
        return results.publish("Speed on a CPU", sections, flags)


if __name__ == "__main__":
    sys.exit(main())
