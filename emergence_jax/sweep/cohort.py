"""Training one cohort: updates, evaluations, early stops and saves."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from emergence_jax.store.folder import UnitFolder
from emergence_jax.store.records import CohortRecord, Save
from emergence_jax.store.shards import evaluation_rows, write_shard
from emergence_jax.sweep import checkpoints, devices, interrupts, planning
from emergence_jax.sweep.checkpoints import Arrays
from emergence_jax.sweep.footprint import compiled_bytes
from emergence_jax.sweep.packs import Pack
from emergence_jax.sweep.program import Shape, program_for
from emergence_jax.sweep.progress import Progress
from emergence_jax.sweep.turns import Awaited, Turns, beside, result_of
from emergence_jax.training.member import Member
from emergence_jax.training.schedule import verdict
from emergence_jax.training.task import Data

UPDATES_A_CALL = 100  # At most. A signal is noticed between two calls.

History = list[tuple[int, dict[str, float]]]  # What the stop rule reads, at each evaluation.


def before_updates(step: int, members: Sequence[Member], packs: Sequence[Pack]) -> None:
    """Precedes each compiled call. Tests replace it, to watch training or to disturb it."""


class OutOfMemory(Exception):
    """The compiled program does not fit, but may with this many lanes."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes


@dataclass
class Workplace:
    """What training needs from the unit that it is part of."""

    unit: UnitFolder
    progress: Progress
    check_lease: Callable[[], None]
    # For each cohort on the devices, the share of their memory that it holds until this ends.
    held: dict[Future, float] = field(default_factory=dict)
    crowded: bool = False  # Cohorts have run out of memory together, and so go one at a time.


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
        self._shape: Shape | None = None
        self._compiled: dict[str, Any] = {}
        self._saving: Future | None = None
        self._left: Future = Future()  # It ends when the cohort has left the devices.
        self.step = self._steps[self._row[members[0].id]]

    def train(self, histories: dict[str, History]) -> Turns[None]:
        """Trains until every member has stopped. `histories` holds their evaluations so far."""
        train, saved_at, evaluated_at = self._train, self.step, self.step
        goals = [goal for goal in train.evaluation_steps() if goal > self.step or not self._started]
        try:
            yield from self._repack("train", "evaluate")
            for goal in goals:
                while self.step < goal:
                    if number := interrupts.pending():
                        if self.step != saved_at or self._unsaved:
                            yield from self._save(paused=self.step != evaluated_at)
                        yield from self._await_save()
                        raise interrupts.Interrupted(number)
                    # The last call is the full one, since the loss at an evaluation is its mean.
                    self._advance((goal - self.step - 1) % UPDATES_A_CALL + 1)
                    if self.step < goal:
                        yield from self._await_updates()
                yield from self._stop_some(histories, (yield from self._scores()))
                evaluated_at = self.step
                due = self.step // train.checkpoint_every > saved_at // train.checkpoint_every
                if due or self.step in train.keep_steps or not self._members:
                    yield from self._save()
                    saved_at = self.step
                if not self._members:
                    break
                yield from self._repack("train", "evaluate")
            self._leave()
            yield from self._await_save()
        finally:
            self._leave()
            wait([self._saving] if self._saving else [])

    def evaluate(self) -> Turns[dict[str, np.ndarray]]:
        """Each metric, for each member, without training."""
        try:
            yield from self._repack("evaluate")
            return (yield from self._scores())
        finally:
            self._leave()

    def _advance(self, updates: int) -> None:
        before_updates(self.step, self._members, self._packs)
        span = np.array([self.step, self.step + updates], np.int32)
        with self._place.progress.timing("train"):
            there = devices.put(span, self._program.everywhere)
            for pack in self._packs:
                pack.train(self._compiled["train"], there)
        self.step += updates
        self._place.progress.advance(updates * len(self._members))

    def _await_updates(self) -> Turns[None]:
        yield None
        with self._place.progress.timing("train"):
            jax.block_until_ready([pack.seen for pack in self._packs])

    def _scores(self) -> Turns[dict[str, np.ndarray]]:
        """Each metric, for each member that is still training."""
        with self._place.progress.timing("train"):  # To queue a call may wait for the one before.
            scores = [pack.evaluate(self._compiled["evaluate"]) for pack in self._packs]
        yield from self._await_updates()
        with self._place.progress.timing("evaluate"):
            parts = [pack.fetch(own) for pack, own in zip(self._packs, scores, strict=True)]
        training = {member.id for member in self._members}
        kept = [member.id in training for pack in self._packs for member in pack.members]
        return {name: np.concatenate([part[name] for part in parts])[kept] for name in parts[0]}

    def _stop_some(
        self, histories: dict[str, History], metrics: dict[str, np.ndarray]
    ) -> Turns[None]:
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
            yield from self._fetch()
            self._place.progress.advance(0, spared=stopped * (self._train.steps - self.step))
        self._members = going_on

    def _repack(self, *programs: str) -> Turns[None]:
        """Moves the members into fewer or narrower packs, once that pays. No slot is reused."""
        members, progress, record = self._members, self._place.progress, self._record
        if self._packs and progress.running[self] == len(members):
            return
        data = self._data[members[0].id]
        shape = planning.shape_for(members, data, self.step, record.lanes, len(record.members))
        packs = math.ceil(len(members) / shape.width)
        if (shape, packs) != (self._shape, len(self._packs)):
            self._leave()  # `_stop_some` has fetched their states.
            with progress.timing("compile"):
                compiling = {
                    p: self._program.compile(p, shape, progress.compiled) for p in programs
                }
                new = {} if self._started else self._program.initial(members, progress.compiled)
            for name, future in compiling.items():
                self._compiled[name] = yield from result_of("compile", future)
            yield from self._take_memory(shape, packs)
            rows = np.array([self._row[member.id] for member in members])
            for start in range(0, len(members), shape.width):
                own = slice(start, start + shape.width)
                states = {k: a[own if new else rows[own]] for k, a in (new or self._saved).items()}
                data = [self._data[member.id] for member in members[own]]
                self._packs.append(Pack.place(self._program, shape, members[own], data, states))
        self._shape, progress.running[self] = shape, len(members)

    def _take_memory(self, shape: Shape, packs: int) -> Turns[None]:
        """Waits until the other cohorts leave room for what the compiler says this one needs."""
        held, lanes = self._place.held, shape.width // planning.rows(self._members[0])
        needed = max(map(compiled_bytes, self._compiled.values()))
        needed += (packs - 1) * lanes * self._program.state_bytes
        share = needed / devices.memory_per_device()
        if lanes > 1 and share > planning.USABLE:
            raise OutOfMemory(max(int(lanes * planning.USABLE / share), 1))
        while held and (self._place.crowded or share + sum(held.values()) > planning.USABLE):
            if jax.process_count() > 1:
                yield None  # There, to wait for one job is to stop them all.
            else:
                yield Awaited("train", next(iter(held)))
        self._left = Future()
        held[self._left] = share

    def _leave(self) -> None:
        self._packs = []
        self._place.progress.running.pop(self, None)
        if self._place.held.pop(self._left, None) is not None:
            self._left.set_result(None)

    def _fetch(self) -> Turns[None]:
        """Copies the states of the members that are still training to the host."""
        yield from self._await_save()  # It reads the arrays that are written here.
        training, self._started = {member.id for member in self._members}, True
        for pack in self._packs:
            slots = [i for i, member in enumerate(pack.members) if member.id in training]
            rows = [self._row[pack.members[i].id] for i in slots]
            for name, array in pack.fetch(pack.states).items() if slots else ():
                if name not in self._saved:
                    self._saved[name] = np.zeros((len(self._row), *array.shape[1:]), array.dtype)
                self._saved[name][rows] = array[slots]
            for row in rows:
                self._steps[row] = self.step

    def _save(self, paused: bool = False) -> Turns[None]:
        """A save that is `paused` between two evaluations is scored too, apart from the others."""
        names = [member.id for member in self._members]
        scores = [evaluation_rows(names, self.step, (yield from self._scores()))] if paused else []
        yield from self._await_save()
        with self._place.progress.timing("save"):
            yield from self._fetch()
            keep = self.step in self._train.keep_steps
            steps, statuses = list(self._steps), list(self._statuses)
            save = Save(self._record.serial + 1, steps, statuses, 0, keep, paused)
            self._saving = beside("save", self._write, save, self._unsaved, scores)
            self._unsaved = []

    def _await_save(self) -> Turns[None]:
        if self._saving:
            yield from result_of("save", self._saving)
        self._saving = None

    def _write(self, save: Save, evaluations: list[pa.Table], paused: list[pa.Table]) -> None:
        unit, record = self._place.unit, self._record
        self._place.check_lease()
        if unit.writes:
            write_shard(unit.shard(record, save.serial), evaluations)
        if unit.writes and paused:
            write_shard(unit.shard(record, f"paused-{save.serial}"), paused)
        save.checksum = checkpoints.save(unit, record, save.serial, self._saved)
        # The one before is the fallback, should the newest be damaged.
        older = [own for own in record.saves if own.keep or own is record.saves[-1]]
        record.saves = [*older, save]
        self._place.check_lease()
        unit.write_cohort(record)
        checkpoints.prune(unit, record)
        devices.agree(0)  # Other hosts may now read what was written.
