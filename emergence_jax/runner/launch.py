"""Where and how a job runs: on this process's devices, or as Slurm tasks."""

import math
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from emergence_jax.config.source import Source, locate
from emergence_jax.runner import slurm
from emergence_jax.runner.commit import existing
from emergence_jax.runner.job import Job
from emergence_jax.runner.plan import ON_SLURM
from emergence_jax.runner.trackers import tracking
from emergence_jax.runner.trial import Checks
from emergence_jax.store.folder import local_path
from emergence_jax.sweep import devices, orbax_files
from emergence_jax.sweep.interrupts import Interrupted


@dataclass(frozen=True)
class Launch:
    """The options of `emergence sweep` that are no settings."""

    device: str | None = None  # The kind that must train. None: any.
    hosts: dict[str, Any] | None = None  # The arguments of `jax.distributed.initialize`.
    request: slurm.Request | None = None
    units: int | None = None  # How many the new members are split into.
    only: Sequence[int] = ()  # The units to train. None given: all.
    trackers: Sequence[str] = ()
    deadline: float = math.inf  # A value of `time.monotonic()`.
    deterministic: bool = False
    evaluate_saved: bool = False
    accept_changes: bool = False
    dry_run: bool = False

    def check(self, read: Callable[[], Source], flags: Mapping[str, Any], path: Path) -> Job:
        """Starts the devices before `read`, which may execute a user's code and so start JAX."""
        if self.request:  # A login node only plans. What counts is the device of the tasks.
            slurm.check_path(path)
            devices.start_on_cpu()
            precision = "float32" if self.device in (None, "cpu") else "bfloat16"
        else:
            folder = existing(path)
            if self.deterministic or (folder and folder.header.get("deterministic")):
                devices.make_repeatable()
            devices.start(self.device, self.hosts)
            orbax_files.check_path(path)
            precision = devices.best_precision()
        checks = Checks(
            all_data=not self.dry_run,
            here=not (self.dry_run or self.request),
            units=tuple(self.only),
            new_evaluation=self.evaluate_saved,
            accept_changes=self.accept_changes,
        )
        return Job.check(read(), flags, path, precision, checks)

    def train(self, job: Job) -> tuple[str, bool]:
        """Gives the report's closing text, and whether the deadline stopped the training."""
        job.start(self.units, **self._facts)
        _note_emulation(job)
        with tracking(job.path, self.only, self.trackers if jax.process_index() == 0 else ()):
            try:
                job.train(self.only, self.evaluate_saved, self.deadline)
            except Interrupted as stop:
                if stop.out_of_time:
                    return job.publish(), True
                if stop.exit_code == 128 + signal.SIGINT:  # A scheduler's signal leaves no time.
                    print(job.publish(), end="", file=sys.stderr)
                raise
            return job.publish(), False

    def submit(self, job: Job, resume: Sequence[str], config: str | None) -> str | None:
        """Has each unit with work left run `emergence RESUME`. None if there is no such unit.

        `config` is the file with the user's own classes, if the job has any.
        """
        assert self.request
        kind = (self.device or "cpu").upper()
        job.start(self.units, **self._facts, devices=f"{ON_SLURM} on {kind}s")
        # A task trains one unit, so what concerns the whole run is done here.
        job.repair(self.only)
        if not self.only and (grown := job.with_more_seeds()):
            job = grown
            job.start(self.units)
        units = list(job.units(self.only))
        if not (self.evaluate_saved or self.trackers):
            units = slurm.unfinished(job.path, units)
        if not units:
            return None
        if config and job.has_own_code:
            resume = [*resume, f"--snapshot={slurm.snapshot(job.path, locate(config)[0])}"]
        return slurm.submit(job.path, resume, units, self.request)

    @property
    def _facts(self) -> dict[str, Any]:
        return {"deterministic": True} if self.deterministic else {}


def _note_emulation(job: Job) -> None:
    """A run that was made elsewhere, as on a login node, keeps its precision on an old GPU."""
    rounded = any(point.experiment.train.precision == "bfloat16" for point in job.sweep.points)
    if rounded and not devices.on_cpu() and devices.best_precision() == "float32":
        print(
            f"note: This run is in bfloat16, which {devices.describe()} can only emulate. For a "
            "new run on it, give --config.train.precision=float32.",
            file=sys.stderr,
        )


def run_path(workdir: Path | str | None, config: object) -> Path:
    """By default it is named after the config's file, which need not be read for that."""
    if workdir:
        return local_path(workdir)
    file, size = locate(str(config)) if isinstance(config, str | Path) else (Path("config"), None)
    return local_path(f"runs/{file.stem}-{size or 'plain'}")
