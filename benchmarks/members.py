"""Times a sweep of 2,000 tiny members against one of 200, from the command's start to its report.

    python -m benchmarks.members [--folder DIR]

The members are tiny so that the engine's own cost shows. Exits with 1 if ten times the members take
more than 12 times as long, or more than 2 GB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import whole_process
from emergence_jax.store.run import Run

RATES = "1e-3,2e-3,5e-3,1e-2,2e-2"
SWEEP = [sys.executable, "-m", "emergence_jax", "sweep", "--config=two_hop:smoke"]
SWEEP += [f"--config.optimizer.learning_rate={RATES}", "--config.optimizer.warmup_steps=10"]
SWEEP += ["--config.train.steps=60"]
MOST_RATIO, MOST_GB = 12, 2


def measure(members: int, run: Path) -> dict[str, float]:
    seeds = members // len(RATES.split(","))
    command = [*SWEEP, f"--config.seeds=0..{seeds - 1}", f"--workdir={run}"]
    usage = whole_process(command)
    if (Run(run).members["status"] == "done").sum() != members:
        sys.exit(f"The sweep of {members:,} members did not finish.")
    return {
        "members": members,
        "wall s": usage.wall,
        "CPU s": usage.cpu,
        "peak GB": usage.gigabytes,
        "report MB": (run / "report.html").stat().st_size / 1e6,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path, help="a new folder that keeps the runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder:
            args.folder.mkdir(parents=True)
        folder = args.folder or Path(scratch)
        # The first fills the compilation cache, which would otherwise slow only the 200.
        _, few, many = (measure(count, folder / str(count)) for count in (10, 200, 2000))
    print(pd.DataFrame([few, many]).round(2).to_string(index=False))
    wall, cpu = (many[kind] / few[kind] for kind in ("wall s", "CPU s"))
    print(f"ratio: {wall:.1f} in wall time, {cpu:.1f} in CPU time")
    return int(wall > MOST_RATIO or many["peak GB"] > MOST_GB)


if __name__ == "__main__":
    sys.exit(main())
