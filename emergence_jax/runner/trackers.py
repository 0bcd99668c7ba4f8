"""Copies of a run's metrics for TensorBoard and Weights & Biases, one tracked run per member.

They are made from what is saved, never from training itself. So a step that is trained again after
a kill is not logged twice, and a run that was made without a tracker can be sent later.
"""

import importlib.util
import os
import re
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import atomic, write_text
from emergence_jax.store.folder import Folder, UnitFolder
from emergence_jax.store.lease import Lease
from emergence_jax.store.shards import read_shards

_PAUSE = 30.0  # Seconds between two rounds of sending, at least.


@dataclass(frozen=True)
class _Curves:
    """All that one member has saved."""

    name: str  # Its seed, axes and id.
    group: str
    settings: dict[str, Any]
    rows: pd.DataFrame

    def steps(self) -> Iterator[tuple[int, dict[str, float]]]:
        by_step: dict[int, dict[str, float]] = {}
        for step, metric, value in self.rows[["step", "metric", "value"]].itertuples(index=False):
            by_step.setdefault(int(step), {})[metric] = value
        return iter(sorted(by_step.items()))


def _tensorboard(folder: Path, curves: _Curves) -> None:
    """Adds a file with the points that the others lack."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    older = list(folder.glob("events.*"))
    logged = (Event.FromString(record) for path in older for record in _records(path))
    known = {(event.step, value.tag) for event in logged for value in event.summary.value}
    # TensorBoard reads any file with "tfevents" in its name, so it gets that name once it is whole.
    with atomic(folder / "next") as scratch, scratch.open("wb") as file:
        writer, now = RecordWriter(file), time.time()
        writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for step, metrics in curves.steps():
            new = [name for name in metrics if (step, name) not in known]
            summary = Summary(value=[Summary.Value(tag=n, simple_value=metrics[n]) for n in new])
            if new:
                writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())
    (folder / "next").replace(folder / f"events.out.tfevents.{len(older):06d}")


def _records(path: Path) -> Iterator[bytes]:
    """Each is its length, a checksum, its bytes and a checksum. TensorBoard's reader is slow."""
    with path.open("rb") as file:
        while head := file.read(12):
            yield file.read(int.from_bytes(head[:8], "little") + 4)[:-4]


def _wandb(folder: Path, curves: _Curves) -> None:
    """Online, the server says where its copy ends. Offline, the copy is replaced."""
    import wandb

    if not (folder / "id").exists():
        write_text(folder / "id", uuid.uuid4().hex[:16])
    shutil.rmtree(folder / "wandb", ignore_errors=True)
    quiet = {"silent": True, "console": "off", "x_disable_stats": True, "x_disable_meta": True}
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT", "emergence_jax"),
        group=curves.group,
        name=curves.name,
        id=(folder / "id").read_text(),
        config=curves.settings,
        dir=folder,
        resume=None if _wandb_offline() else "allow",
        reinit="create_new",
        settings=quiet | {"disable_git": True, "x_save_requirements": False},
    ) as run:
        first = run.step
        for step, metrics in curves.steps():
            if step >= first:
                run.log(metrics, step=step, commit=True)


def _wandb_offline() -> bool:
    import wandb

    return wandb.setup().settings.mode in ("offline", "dryrun", "disabled")


_SENDERS: dict[str, Callable[[Path, _Curves], None]] = {
    "tensorboard": _tensorboard,
    "wandb": _wandb,
}


def require(text: str) -> list[str]:
    """The trackers of `--track`, once each is known to work."""
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    for name in names:
        if name not in _SENDERS:
            raise UsageError(f"--track takes {' and '.join(_SENDERS)}, not {name!r}.")
        if not importlib.util.find_spec(name):
            raise UsageError(f"--track {name} needs that package. Install the extra [{name}].")
    if "wandb" in names and not _wandb_offline():
        import wandb

        if not wandb.login(prompt=False, verify=False):
            raise UsageError(
                "--track wandb finds no API key. Run `wandb login`, or set WANDB_MODE=offline."
            )
    return names


@contextmanager
def tracking(run: Path, units: Sequence[int] | None, names: Sequence[str]) -> Iterator[None]:
    """Sends what these units save while the block runs, and the rest if it ends without an error.

    A tracker that fails costs a warning, never the training.
    """
    stop = threading.Event()
    mirrors = [_Mirror(run, units, name) for name in names]

    def keep_up() -> None:
        pause = _PAUSE
        while not stop.wait(pause):
            start = time.monotonic()
            for mirror in mirrors:
                mirror.send(until=stop)
            pause = max(_PAUSE, 10 * (time.monotonic() - start))  # Training comes first.

    thread = threading.Thread(target=keep_up, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
    thread.join()
    for mirror in mirrors:
        mirror.send(until=threading.Event())


class _Mirror:
    def __init__(self, run: Path, units: Sequence[int] | None, name: str) -> None:
        self._run, self._units, self._name = run, units, name
        self._sent: dict[tuple[int, str], list[Path]] = {}  # Each cohort's shards.

    def send(self, until: threading.Event) -> None:
        try:
            folder = Folder.open(self._run)
            for unit in (u for u in folder.units if not self._units or u.index in self._units):
                with Lease(unit.path / "trackers"):
                    for curves in self._changed(folder, unit):
                        if until.is_set():
                            return
                        self._send_member(curves)
        except Exception as error:  # Each tracker raises its own kinds.
            print(
                f"warning: {self._name} is behind ({error}). The run itself is whole, and the "
                "same command sends what is missing.",
                file=sys.stderr,
            )

    def _send_member(self, curves: _Curves) -> None:
        folder = self._run / "trackers" / self._name / curves.name
        folder = next(folder.parent.glob(f"*{curves.settings['member']}"), folder)  # Axes can grow.
        points, count = folder / "points", str(len(curves.rows))
        if not points.exists() or points.read_text() != count:
            _SENDERS[self._name](folder, curves)
            write_text(points, count)

    def _changed(self, folder: Folder, unit: UnitFolder) -> Iterator[_Curves]:
        cohorts = [
            c for c in unit.cohorts() if self._sent.get((unit.index, c.name)) != unit.shards(c)
        ]
        records = [folder.chain(unit, name) for name in folder.plan[unit.index] if cohorts]
        labels = {
            request.member: record.labels | {"role": request.labels["role"]} | request.changes
            for record in records
            for request in record.requests
        }
        study, cases = {"study": folder.header["config"]["study"]}, folder.header["cases"]
        for cohort in cohorts:
            shards = unit.shards(cohort)
            for member, rows in read_shards(shards).groupby("member", observed=True):
                case = cases[labels[member].get("case", "")]
                settings = study | case | labels[member] | {"member": member}
                yield _Curves(_name(member, labels[member]), self._run.name, settings, rows)
            self._sent[unit.index, cohort.name] = shards


def _name(member: str, labels: dict[str, Any]) -> str:
    """Safe as a folder's name, and easy to filter by."""
    shown = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in labels.items())
    return f"{re.sub(r'[^A-Za-z0-9_=,.+-]+', '_', shown)[:100]},{member}"
