"""A checked sweep with its folder: what `emergence sweep` runs."""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax

from emergence_jax.config import source as sources
from emergence_jax.config.sweep import Point, Sweep, resolve
from emergence_jax.errors import UsageError
from emergence_jax.report.publish import provisional, publish
from emergence_jax.runner import prepare
from emergence_jax.store.folder import Folder, UnitFolder
from emergence_jax.sweep import devices, interrupts
from emergence_jax.sweep.chains import Chain, UnitBusy, run_unit
from emergence_jax.sweep.progress import Progress


@dataclass(frozen=True)
class Job:
    path: Path
    source: sources.Source
    sweep: Sweep
    chains: dict[str, Point]

    @classmethod
    def check(
        cls,
        source: sources.Source,
        flags: Mapping[str, Any],
        workdir: Path | str | None,
        accelerated: bool,
        every_seed: bool = True,
    ) -> "Job":
        """Refuses all that can be known to be wrong, and writes nothing."""
        path = Path(workdir or f"runs/{source.name}-{source.size}").expanduser().absolute()
        folder = prepare.existing(path)
        # A run keeps the precision that it was made with, wherever it goes on.
        precision = folder.header["config"].get("train.precision") if folder else None
        if not isinstance(precision, str):
            precision = "bfloat16" if accelerated else "float32"
        sweep = resolve(source, flags, precision)
        chains = prepare.chains_of(sweep)
        prepare.check(path, sweep, chains, set(sweep.seeds if every_seed else sweep.seeds[:1]))
        return cls(path, source, sweep, chains)

    def plan(self, units: int | None = None, hardware: str | None = None) -> int:
        """Makes or grows the run folder, and gives its number of units.

        `hardware` names the devices that will train, where they are not this process's.
        """
        devices.agree(0)
        if jax.process_index() == 0:
            prepare.write_plan(self.path, self.source, self.sweep, self.chains, units, hardware)
        devices.agree(0)
        return len(Folder.open(self.path).plan)

    def units(self, only: Sequence[int] | None = None) -> list[int]:
        count = len(Folder.open(self.path).plan)
        for index in (i for i in only or () if not 0 <= i < count):
            raise UsageError(f"There is no unit {index}. The run has units 0 to {count - 1}.")
        return list(dict.fromkeys(only or range(count)))

    def train(self, only: Sequence[int] | None = None, evaluate_saved: bool = False) -> None:
        """Runs the units in turn. One that another process holds is tried again at the end."""
        plan, first_host = Folder.open(self.path).plan, jax.process_index() == 0
        units = {i: list(map(self._chain, plan[i])) for i in self.units(only)}
        progress = Progress(sum(c.expected_members * c.steps for u in units.values() for c in u))

        def after_round() -> None:
            if first_host and (line := provisional(self.path)):
                progress.say(line)

        def run(index: int) -> None:
            unit = UnitFolder(self.path, index, writes=first_host)
            run_unit(unit, units[index], progress, after_round, evaluate_saved)

        try:
            with interrupts.deferred():
                busy = []
                for index in units:
                    try:
                        run(index)
                    except UnitBusy:
                        busy.append(index)
                for index in busy:
                    run(index)
        finally:
            progress.close()

    def publish(self) -> str:
        """Writes the tables and the report, and gives the closing text."""
        return publish(self.path) if jax.process_index() == 0 else ""

    def _chain(self, name: str) -> Chain:
        point = self.chains[name]
        expected = len(point.study.preview(point.position.seed))
        start = partial(point.study.chain, point.position)
        return Chain(name, prepare.step_budget(point), point.study.extent, expected, start)


def is_disk_full(error: BaseException | None) -> bool:
    """Orbax and Arrow wrap the system's error in their own."""
    while error is not None:
        words = ("No space left on device", "Disk quota exceeded")
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return True
        if any(phrase in str(error) for phrase in words):
            return True
        error = error.__cause__ or error.__context__
    return False
