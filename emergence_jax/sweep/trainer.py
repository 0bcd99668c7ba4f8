"""Brings a unit's members to their end, from whatever its folder already holds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import pandas as pd

from emergence_jax.errors import UsageError
from emergence_jax.models.predictor import Predictor
from emergence_jax.ops.forms import hardware
from emergence_jax.settings import digest
from emergence_jax.store.records import CohortRecord
from emergence_jax.store.shards import evaluation_rows, read_shards, write_shard
from emergence_jax.sweep import checkpoints, devices, machine, planning
from emergence_jax.sweep.cohort import Cohort, History, OutOfMemory, Workplace
from emergence_jax.sweep.packs import build_data
from emergence_jax.sweep.program import Shape
from emergence_jax.sweep.turns import Turns, beside, result_of, take_turns
from emergence_jax.training.member import Member
from emergence_jax.training.schedule import Train
from emergence_jax.training.task import Data


class Trainer:
    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._records = {m: record for record in place.unit.cohorts() for m in record.members}
        self._members: dict[str, Member] = {}  # All that have been asked for.
        self._shards: tuple[Any, Any] = None, None

    def steps_left(self, member: Member) -> int:
        step, status = self.state(member.id)
        return max(member.train.steps - step, 0) if status in ("waiting", "running", "done") else 0

    def train(self, members: Iterable[Member]) -> None:
        longest = sorted(members, key=lambda member: member.train.steps)
        distinct = list({member.id: member for member in longest}.values())
        self._members |= {member.id: member for member in distinct}
        for group in planning.cohorts(m for m in distinct if m.id not in self._records):
            ids, first = [member.id for member in group], group[0]
            lanes = min(map(planning.most_lanes, group))
            record = CohortRecord(digest(ids)[1:], ids, first.layout, lanes, _setup(first))
            self._records |= dict.fromkeys(ids, record)
        records = [self._records[group[0].id] for group in self._by_record(distinct)]
        take_turns(map(self._finish, records), self._place.progress)

    def state(self, member: str) -> tuple[int, str]:
        """Its step and status, as last saved."""
        record = self._records.get(member)
        if record is None or not record.saves:
            return 0, "waiting"
        row, save = record.members.index(member), record.saves[-1]
        return save.steps[row], save.statuses[row]

    def metrics(self, members: Sequence[str]) -> pd.DataFrame:
        """In long form."""
        records = {r.name: r for name in members if (r := self._records.get(name))}
        paths = [path for record in records.values() for path in self._place.unit.shards(record)]
        if self._shards[0] != paths:
            self._shards = paths, read_shards(paths)
        return self._shards[1][self._shards[1]["member"].isin(members)]

    def models(self, member: Member) -> Iterator[tuple[int, Predictor]]:
        """At each of `train.keep_steps` that was saved, and at its last step."""
        record, last = self._records[member.id], self.state(member.id)[0]
        row, self._members[member.id] = record.members.index(member.id), member
        saved = {save.steps[row] for save in record.saves if save.statuses[row] != "waiting"}
        for step in sorted(saved & {*member.train.keep_steps, last}):
            yield step, Predictor(member.network, self._weights(member, step))

    def _weights(self, member: Member, step: int | None) -> Any:
        record = self._records[member.id]
        try:
            return checkpoints.weights_in(self._place.unit, record, member.id, step)
        except checkpoints.DamagedCheckpoint as error:
            self._go_back(record, error)
        take_turns([self._finish(record)], self._place.progress)
        return checkpoints.weights_in(self._place.unit, record, member.id, step)

    def evaluate_saved(self, members: Sequence[Member]) -> None:
        """Evaluates every saved step again. Only metrics that a step lacks are added."""
        take_turns([self._evaluate_saved(members)], self._place.progress)

    def _evaluate_saved(self, members: Sequence[Member]) -> Turns[None]:
        unit = self._place.unit
        for group in self._by_record(members):
            record, data, rows = self._records[group[0].id], _data_of(group), []
            for save in record.saves:
                states = zip(record.members, save.steps, save.statuses, strict=True)
                steps = {m: step for m, step, status in states if m in data and status != "waiting"}
                alike: dict[tuple[int, Shape], list[Member]] = {}
                for member in (member for member in group if member.id in steps):
                    key = steps[member.id], Shape.of(data[member.id], 1)
                    alike.setdefault(key, []).append(member)
                for (step, _), there in alike.items():
                    metrics = yield from Cohort(self._place, record, there, save, data).evaluate()
                    rows.append(evaluation_rows([m.id for m in there], step, metrics))
            self._place.check_lease()
            record.added_shards += 1
            if unit.writes:
                write_shard(unit.shard(record, f"added-{record.added_shards}"), rows)
            unit.write_cohort(record)
            devices.agree(0)

    def _finish(self, record: CohortRecord) -> Turns[None]:
        members = [self._members[name] for name in record.members if name in self._members]
        data: dict[str, Data] = {}
        while waiting := [member for member in members if self.steps_left(member)]:
            if not data:  # Of all, so that a resume pads it as the start did.
                with self._place.progress.timing("data"):
                    building = beside("data", _data_of, members)
                try:
                    data = yield from result_of("data", building)
                finally:
                    building.cancel()  # Or Python would build it before it exits.
            if record.devices != (setup := _setup(waiting[0])):
                self._note(record, f"moved from {record.devices} to {setup}")
                record.devices, record.lanes = setup, planning.most_lanes(waiting[0])
            # Members that are being trained further may stand at different steps.
            start = [(self.state(m.id), m.train.steps, Shape.of(data[m.id], 1)) for m in waiting]
            together = [m for m, own in zip(waiting, start, strict=True) if own == start[0]]
            if planning.for_accelerator():  # It has room for so many.
                together = together[: planning.rows(together[0]) * record.lanes]
            save = record.saves[-1] if record.saves else None
            histories = {member.id: self._history(member) for member in together}
            try:
                yield from Cohort(self._place, record, together, save, data).train(histories)
            except checkpoints.DamagedCheckpoint as error:
                self._go_back(record, error)
            except OutOfMemory as error:
                self._narrow(record, error.lanes)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                if self._place.held and not self._place.crowded:
                    self._place.crowded = True
                    continue
                in_use = planning.lanes(len(together) / planning.rows(together[0]), record.lanes)
                self._narrow(record, in_use // 2)

    def _go_back(self, record: CohortRecord, error: checkpoints.DamagedCheckpoint) -> None:
        self._shards = None, None
        self._place.progress.say(checkpoints.go_back(self._place.unit, record, error))

    def _narrow(self, record: CohortRecord, lanes: int) -> None:
        if lanes == 0:
            raise UsageError(f"One member alone does not fit a device's memory. {planning.MENDS}")
        record.lanes = lanes
        self._note(record, f"ran short of memory, and goes on with {lanes} member(s) a device")

    def _note(self, record: CohortRecord, text: str) -> None:
        record.notes.append(f"Cohort {record.name} {text.rstrip('.')}.")
        self._place.progress.say(record.notes[-1])

    def _history(self, member: Member) -> History:
        if self.state(member.id)[1] == "waiting" or not member.train.stop.reads:
            return []
        rows = self.metrics([member.id]).astype({"metric": str})
        read = rows.pivot(index="step", columns="metric", values="value")
        return list(read.to_dict("index").items())

    def _by_record(self, members: Sequence[Member]) -> list[list[Member]]:
        groups: dict[str, dict[str, Member]] = {}
        for member in members:
            groups.setdefault(self._records[member.id].name, {})[member.id] = member
        return [list(group.values()) for group in groups.values()]


def _data_of(members: Sequence[Member]) -> dict[str, Data]:
    return dict(zip((member.id for member in members), build_data(members), strict=True))


def _setup(member: Member) -> str:
    """All that changes rounding, yet is no part of a member's id."""
    names = "microbatches", "remat", "devices_per_member"
    values = {name: getattr(member.train, name) for name in names}
    chosen = [f", {k} = {v}" for k, v in values.items() if v != getattr(Train, k)]
    if devices.on_cpu():
        chosen.append(f", {machine.processor()}")
    if hardware() != jax.default_backend():
        chosen.append(f", tuned for {hardware()}")
    return f"{devices.describe()} (jax {jax.__version__}{''.join(chosen)})"
