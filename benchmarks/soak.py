"""Kills a search for N_req with SIGKILL again and again, and compares it with an unbroken one.

    python -m benchmarks.soak [--kills 50] [--seed 0] [--folder DIR] [-- SWEEP ARGUMENTS]

Exits with 1 unless every table and the last checkpoints are the same, bit for bit. Each sweep is a
new process, forked from one that has only imported the libraries.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

from emergence_jax import cli
from emergence_jax.store.folder import Folder
from emergence_jax.store.run import Run

SWEEP = [
    "--config=k_coverage:smoke",
    "--config.task.n=6",
    "--config.seeds=0..3",
    "--config.train.eval_every=20",
    "--config.train.checkpoint_every=20",
    "--units=2",
]
LIBRARIES = ["emergence_jax.runner.job", "orbax.checkpoint.v1"]
# What a kill waits for before its random delay: the file that changes when that work begins.
AIMS = {"save": "units/*/metrics", "training": "units/*/cohorts", "start": "units/*/lease"}


def sweep(arguments: list[str], run: Path) -> None:
    with run.with_suffix(".log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.exit(cli.main(["sweep", *arguments, f"--workdir={run}"]))


def start(arguments: list[str], run: Path) -> BaseProcess:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    process = context.Process(target=sweep, args=(arguments, run), daemon=True)
    process.start()
    return process


def expect_exit(process: BaseProcess, code: int, run: Path) -> None:
    process.join()
    if process.exitcode != code:
        log = run.with_suffix(".log").read_text()[-2000:]
        sys.exit(f"{log}\nThe sweep in {run} ended with {process.exitcode}, not {code}.")


def wait_for(process: BaseProcess, ready: Callable[[], bool]) -> None:
    while process.is_alive() and not ready():
        time.sleep(0.01)


def shards(run: Path) -> int:
    return len(list(run.glob("units/*/metrics/*.parquet")))


def kill(process: BaseProcess, run: Path, after_saves: int, aim: str, delay: float) -> None:
    def changes() -> list[int]:
        return [path.stat().st_mtime_ns for path in run.glob(AIMS[aim])]

    wait_for(process, lambda: shards(run) >= after_saves)
    before = changes()
    wait_for(process, lambda: changes() != before)
    time.sleep(delay)
    process.kill()
    expect_exit(process, -signal.SIGKILL, run)


def in_a_save(run: Path, since: float) -> bool:
    """Whether the killed process has left a file that no record names."""
    named = set()
    for unit in Folder.open(run).units:
        for record in unit.cohorts():
            named |= {unit.checkpoints(record) / str(save.serial) for save in record.saves}
            named |= set(unit.shards(record))
    found = {*run.glob("checkpoints/*/*"), *run.glob("units/*/metrics/*")}
    return any(path.stat().st_mtime >= since for path in found - named)


def results(run: Path) -> dict[str, object]:
    tables = [run / "members.csv", run / "metrics.parquet", run / "summary.json"]
    tables += run.glob("tables/*.csv")
    checksums = {c.name: c.saves[-1].checksum for u in Folder.open(run).units for c in u.cohorts()}
    files: dict[str, object] = {str(p.relative_to(run)): p.read_bytes() for p in tables}
    return files | {"weights and optimizer states": checksums}


def compare(first: Path, second: Path) -> bool:
    expected, found = results(first), results(second)
    for name in sorted(expected | found):
        print(f"{name}: {'same' if expected.get(name) == found.get(name) else 'DIFFERENT'}")
    return expected == found


def soak(arguments: list[str], folder: Path, kills: int, seed: int) -> bool:
    unbroken, broken, chance = folder / "unbroken", folder / "broken", random.Random(seed)
    expect_exit(start(arguments, unbroken), 0, unbroken)
    saves = shards(unbroken)
    seconds = sum(
        (Counter(u.progress()["seconds"]) for u in Folder.open(unbroken).units), Counter()
    )
    delays = {
        "save": seconds["save"] / saves,
        "training": (seconds["train"] + seconds["evaluate"] + seconds["measure"]) / saves,
        "start": 1.0,
    }
    landed: Counter[str] = Counter()
    # The last fifth is left free, since a kill may let one more save through.
    for number, at in enumerate(sorted(chance.randrange(saves * 4 // 5) for _ in range(kills))):
        aim, since = ("save", "training", "save", "start")[number % 4], time.time()
        after_saves = 0 if aim == "start" else at
        kill(start(arguments, broken), broken, after_saves, aim, chance.uniform(0, delays[aim]))
        killed = Run(broken)  # It must stay readable.
        landed["in a save"] += in_a_save(broken, since)
        landed["between the probes of a search"] += not (
            killed.table("probes").empty or killed.finished
        )
        print(f"kill {number + 1}: {aim}, at save {shards(broken)} of {saves}", file=sys.stderr)
    expect_exit(start(arguments, broken), 0, broken)

    print(f"{kills} kills in {saves} saves:", ", ".join(f"{n} {k}" for k, n in landed.items()))
    return compare(unbroken, broken)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the kills' moments")
    parser.add_argument("--folder", type=Path, help="a new folder that keeps both runs")
    parser.add_argument("arguments", nargs="*", default=SWEEP, help="of `emergence sweep`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder:
            args.folder.mkdir(parents=True)
        folder = (args.folder or Path(scratch)).absolute()
        return 0 if soak(args.arguments, folder, args.kills, args.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
