"""Trying members out before anything is written. Some faults show only in their data or shapes."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import jax

from emergence_jax.analysis.scores import level_of
from emergence_jax.errors import UsageError
from emergence_jax.experiment.point import Point
from emergence_jax.runner.fingerprints import Fingerprints
from emergence_jax.runner.plan import Plan
from emergence_jax.store.run import Run
from emergence_jax.sweep import devices, planning
from emergence_jax.sweep.program import static_key
from emergence_jax.training import member as pure
from emergence_jax.training.member import Member
from emergence_jax.training.sampling import check_fixed_set
from emergence_jax.training.task import Data
from emergence_jax.user_code.definitions import is_users

_OF_TRAINING = ("gradient_norm", "learning_rate")
_QUICK_SECONDS = 2  # Of the processor, for the data that a dry run need not build.


@dataclass(frozen=True)
class Checks:
    """How much is tried out, and what is let pass."""

    all_data: bool = True  # Else one seed's, as far as that is quick.
    here: bool = True  # This process's devices will train.
    units: tuple[int, ...] = ()  # Only these will be trained.
    new_evaluation: bool = False  # A task's `evaluate` may have been edited.
    accept_changes: bool = False  # So may any code or data.


def try_out(plan: Plan, run: Run | None, checks: Checks) -> Fingerprints:
    """Refuses what could not be trained, and gives the fingerprints of the code and the data."""
    fingerprints = Fingerprints.of_code(point.experiment for point in plan.chains.values())
    members = [(point, m) for point in _on_trial(plan, run, checks) for m in point.preview()]
    for member in {static_key(member): member for _, member in members}.values():
        planning.check_fits(member, checks.here)
        if checks.here:
            devices.mesh(member.train.devices_per_member)  # It must divide their number.
    built, questions, fixed, lead = set(), set(), set(), plan.header["page"]["lead_metric"]
    for point, member in members if checks.all_data else _quickly(members):
        task, stop, threshold = member.task, member.train.stop, point.experiment.threshold
        question = type(task), stop, threshold.metric, threshold.level
        new_question = (stop.reads or threshold.metric or lead) and question not in questions
        if new_question or (task, member.data_seed) not in built:
            built.add((task, member.data_seed))
            data = task.build(member.data_seed)
            if checks.here:
                _check_size(data)
            if member.train.sampling != "replacement" and task not in fixed:
                fixed.add(task)
                check_fixed_set(task, data)
            fingerprints.add_data(member, data)
        if new_question:
            questions.add(question)
            stop.check_metrics(reported := pure.metric_names(member, data))
            _check_question(point, list(dict.fromkeys([*reported, "loss"])), lead)
    return fingerprints


def _quickly(members: list[tuple[Point, Member]]) -> Iterator[tuple[Point, Member]]:
    """The first member of each shape, and then the others until time is up."""
    shapes, others = set(), []
    for point, member in members:
        if (key := static_key(member)) in shapes:
            others.append((point, member))
        else:
            shapes.add(key)
            yield point, member
    end = time.process_time() + _QUICK_SECONDS
    for other in others:
        if time.process_time() > end:
            note = "Not all data was built, to save time. The real run checks all before it starts."
            print(f"note: {note}", file=sys.stderr)
            return
        yield other


def _on_trial(plan: Plan, run: Run | None, checks: Checks) -> Iterator[Point]:
    """The new chains, and the old ones whose data may have changed."""
    tasks = set()
    for index, unit in enumerate(plan.units):
        for name, point in unit.items():
            task = point.experiment.task
            if not checks.all_data and point.seed != point.seeds[0]:
                continue
            if run and name in run.chains:
                # Only a library's update can change a shipped task's data, and one seed shows that.
                known = task in tasks and not is_users(type(task))
                if known or (checks.units and index not in checks.units):
                    continue
                tasks.add(task)
            yield point


def _check_size(data: Data) -> None:
    size = sum(getattr(array, "nbytes", 0) for array in jax.tree.leaves(data))
    if size > (memory := devices.memory_per_device()):
        raise UsageError(
            f"One member's data takes {size / 1e6:,.1f} MB, and a device has {memory / 1e6:,.1f} "
            "MB. Use fewer examples, or a larger device."
        )


def _check_question(point: Point, reported: list[str], lead: str | None) -> None:
    metric, stop = point.experiment.threshold.metric, point.experiment.train.stop
    for name, wanted in {"threshold.metric": metric, "lead_metric": lead}.items():
        if wanted not in (None, *reported, *_OF_TRAINING):
            raise UsageError(
                f"{name} is {wanted!r}, but the task reports only {', '.join(reported)}."
            )
    if (
        metric is None
        or stop.metric != metric
        or stop.target == (level := level_of(point.settings))
    ):
        return
    weakest = point.member(point.request(0, point.between[0] if point.searches else None))
    data = weakest.task.build(weakest.data_seed)
    untrained = jax.jit(lambda: pure.evaluate(weakest, pure.init(weakest), data))()
    start = float(untrained.get(metric, float("inf")))  # `loss` has no value before training.
    if min(start, level) < stop.target < max(start, level):
        raise UsageError(
            f"train.stop ends a member when {metric} is at {stop.target:g}, short of the level "
            f"{level:g}, so none would show what it can reach. Set train.stop.target to the level, "
            "or train.stop.metric to none."
        )
