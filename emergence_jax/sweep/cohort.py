"""Training one cohort: strides of updates, evaluations, early stops and saves."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from emergence_jax.store.folder import CohortRecord, Save, UnitFolder
from emergence_jax.store.shards import evaluation_rows, write_shard
from emergence_jax.sweep import checkpoints, devices, interrupts, planning
from emergence_jax.sweep.checkpoints import Arrays
from emergence_jax.sweep.packs import Pack
from emergence_jax.sweep.program import program_for
from emergence_jax.sweep.progress import Progress
from emergence_jax.training.member import Member
from emergence_jax.training.schedule import verdict
from emergence_jax.training.task import Data

MAX_STRIDE = 100  # Updates in one compiled call. A signal is noticed between two calls.

History = list[tuple[int, dict[str, float]]]  # What the stop rule reads, at each evaluation.


class OutOfMemory(Exception):
    """The compiled program would not fit, but may with this many lanes."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes


@dataclass
class Workplace:
    """What training needs from the unit that it is part of."""

    unit: UnitFolder
    progress: Progress
    check_lease: Callable[[], None]


class Cohort:
    """Some of a record's members, all at one step. The others' rows are saved as they are."""

    def __init__(
        self,
        place: Workplace,
        record: CohortRecord,
        members: Sequence[Member],
        save: Save | None,
        data: Mapping[str, Data],
    ) -> None:
        self._place, self._record, self._members = place, record, list(members)
        self._program, self._train = program_for(members[0]), members[0].train
        self._row = {member: row for row, member in enumerate(record.members)}
        self._steps = list(save.steps) if save else [0] * len(record.members)
        self._statuses = list(save.statuses) if save else ["waiting"] * len(record.members)
        self._saved: Arrays = checkpoints.load(place.unit, record, save) if save else {}
        self._started = self._statuses[self._row[members[0].id]] != "waiting"
        self._data = data
        self._unsaved: list[pa.Table] = []
        self._packs: list[Pack] = []
        self.step = self._steps[self._row[members[0].id]]

    def train(self, histories: dict[str, History]) -> None:
        """Trains until every member has stopped. `histories` holds their evaluations so far."""
        train, progress = self._train, self._place.progress
        schedule, saved_at = train.evaluation_steps(), self.step
        stride = _stride([*schedule, self.step])
        self._repack()
        for goal in (step for step in schedule if step > self.step or not self._started):
            while self.step < goal:
                if number := interrupts.pending():
                    self._save()
                    progress.running = 0
                    progress.write()
                    raise interrupts.Interrupted(number)
                self._advance(stride)
            self._stop_some(histories, self.evaluate())
            due = self.step // train.checkpoint_every > saved_at // train.checkpoint_every
            if due or self.step in train.keep_steps or not self._members:
                self._save()
                saved_at = self.step
            if not self._members:
                break
            self._repack()
        progress.running = 0

    def evaluate(self) -> dict[str, np.ndarray]:
        """Each metric, for each member that is still training."""
        if not self._packs:
            self._repack()
        compiled = self._compiled("evaluate", self._packs[0])
        with self._place.progress.timing("evaluate"):
            scores = [compiled(pack.state, pack.data, pack.values) for pack in self._packs]
            parts = [
                pack.fetch(own if pack.loss is None else own | {"loss": pack.loss})
                for pack, own in zip(self._packs, scores, strict=True)
            ]
        training = {member.id for member in self._members}
        kept = [member.id in training for pack in self._packs for member in pack.members]
        return {name: np.concatenate([part[name] for part in parts])[kept] for name in parts[0]}

    def _advance(self, stride: int) -> None:
        compiled = self._compiled("train", self._packs[0], stride=stride)
        with self._place.progress.timing("train"):
            for p in self._packs:
                p.state, p.loss, p.number = compiled(p.state, p.data, p.values, p.number)
            jax.block_until_ready([pack.loss for pack in self._packs])
        self.step += stride
        self._place.progress.advance(stride * len(self._members))

    def _stop_some(self, histories: dict[str, History], metrics: dict[str, np.ndarray]) -> None:
        self._unsaved.append(evaluation_rows([m.id for m in self._members], self.step, metrics))
        going_on = []
        for i, member in enumerate(self._members):
            member.train.stop.check_metrics(metrics)
            reads = member.train.stop.reads
            read = {name: float(metrics[name][i]) for name in ["loss", *reads] if name in metrics}
            histories[member.id].append((self.step, read))
            status = verdict(member.train, histories[member.id])
            self._statuses[self._row[member.id]] = status
            if status == "running":
                going_on.append(member)
        if stopped := len(self._members) - len(going_on):
            self._fetch()
            self._place.progress.advance(0, spared=stopped * (self._train.steps - self.step))
        self._members = going_on

    def _repack(self) -> None:
        """Moves the members into fewer or narrower packs, once they fit. No slot is reused."""
        width = planning.rows(self._members[0]) * planning.lanes(self._members, self._record.lanes)
        count = self._place.progress.running = len(self._members)
        now = (len(self._packs), len(self._packs[0].values["init_seed"])) if self._packs else None
        if now == (math.ceil(count / width), width):
            return
        self._packs = []  # `_stop_some` has fetched their states.
        for start in range(0, count, width):
            members = self._members[start : start + width]
            own = [self._row[member.id] for member in members]
            saved = {name: a[own] for name, a in self._saved.items()} if self._started else None
            data = [self._data[member.id] for member in members]
            self._packs.append(Pack.place(self._program, members, width, data, saved, self.step))

    def _compiled(self, name: str, pack: Pack, **static: Any) -> Any:
        arguments = pack.state, pack.data, pack.values, *([pack.number] if static else [])
        with self._place.progress.timing("compile"):
            compiled = self._program.compiled(name, *arguments, **static)
        lanes = len(pack.values["init_seed"]) // planning.rows(pack.members[0])
        if lanes > 1 and (memory := compiled.memory_analysis()):
            needed = memory.argument_size_in_bytes + memory.temp_size_in_bytes
            if (share := needed / (planning.USABLE * devices.memory_per_device())) > 1:
                raise OutOfMemory(max(lanes >> math.ceil(math.log2(share)), 1))
        return compiled

    def _fetch(self) -> None:
        """Copies the states of the members that are still training to the host."""
        training, self._started = {member.id for member in self._members}, True
        for pack in self._packs:
            slots = [i for i, member in enumerate(pack.members) if member.id in training]
            rows = [self._row[pack.members[i].id] for i in slots]
            for name, array in pack.fetch_state().items() if slots else ():
                if name not in self._saved:
                    self._saved[name] = np.zeros((len(self._row), *array.shape[1:]), array.dtype)
                self._saved[name][rows] = array[slots]
            for row in rows:
                self._steps[row] = self.step

    def _save(self) -> None:
        unit, record, serial = self._place.unit, self._record, self._record.serial + 1
        with self._place.progress.timing("save"):
            self._fetch()
            self._place.check_lease()
            if unit.writes:
                write_shard(unit.shard(record, serial), self._unsaved)
            checksum = checkpoints.save(unit, record, serial, self._saved)
            keep = self.step in self._train.keep_steps
            # The one before is the fallback, should the newest be damaged.
            older = [save for save in record.saves if save.keep or save is record.saves[-1]]
            newest = Save(serial, list(self._steps), list(self._statuses), checksum, keep)
            record.saves, self._unsaved = [*older, newest], []
            self._place.check_lease()
            unit.write_cohort(record)
            checkpoints.prune(unit, record)
            devices.agree(0)  # Other hosts may now read what was written.


def _stride(steps: Sequence[int]) -> int:
    """The longest call that lands on every one of these steps, so that one program serves."""
    common = math.gcd(*steps)
    return next(n for n in itertools.count(min(common, MAX_STRIDE), -1) if common % n == 0)
