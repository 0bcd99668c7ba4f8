"""An experiment at one seed: the members that it can ask for."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from emergence_jax.analysis.scores import STEP
from emergence_jax.analysis.settling import ENOUGH_MEMBERS
from emergence_jax.analysis.tables import Labels, Request
from emergence_jax.errors import UsageError
from emergence_jax.experiment.experiment import Experiment
from emergence_jax.experiment.follow import nearest, value_at, whole_range
from emergence_jax.experiment.recipe import TUNED, WIDTH, for_size
from emergence_jax.settings import digest, identity, leaves, with_values
from emergence_jax.training.member import MAX_SEED, Member
from emergence_jax.training.task import TASK_AT_WORK

_SEEDS = ("data_seed", "init_seed")
_MOST_SHRINKS = 24
_USUAL_DOUBLINGS = 4


@dataclass(frozen=True, eq=False)
class Point:
    """One seed at one point of the axes. Its members are a *chain* in the run's folder."""

    experiment: Experiment
    labels: Labels  # Its seed, its case, and its value of each axis.
    seeds: Sequence[int]
    axes: Mapping[str, Sequence[Any]]  # Of its case.

    @property
    def seed(self) -> int:
        return self.labels["seed"]

    @cached_property
    def id(self) -> str:
        """Equal for points that would train the very same members to answer the same question."""
        experiment = self.experiment
        seed = self.seed if None in (experiment.data_seed, experiment.init_seed) else 0
        return "c" + digest([identity(experiment), seed, experiment.member(seed).id])[1:]

    @cached_property
    def settings(self) -> Labels:
        """Every setting by its path. `threshold.between` and `search.start` are at this size."""
        followed = {p: self.experiment.followed(p) for p in ("threshold.between", "search.start")}
        return {path: value for path, value, _ in leaves(self.experiment)} | followed

    @property
    def searches(self) -> bool:
        return self.experiment.threshold.of not in (STEP, *self.axes)

    @property
    def shares_program(self) -> bool:
        """Whether members at different values of the searched setting share a compilation."""
        experiment = self.experiment
        traced = experiment.numeric[experiment.threshold.of][1].traced
        return traced and (
            experiment.task.allows_padding or not experiment.threshold.of.startswith("task.")
        )

    @property
    def usual_value(self) -> float:
        """Where a search with no guess begins: amid its range, or at the setting's own value."""
        low, high = self.between
        own = (
            None
            if self.settings["threshold.between"]
            else self.settings[self.experiment.threshold.of]
        )
        return min(max(own or math.sqrt(low * high), low), high / 2 if high > 4 * low else high)

    @property
    def checks_model(self) -> bool:
        """Whether its search ends by trying stronger models."""
        sizes = [size for size in self.experiment.fit.against if size in self.axes]
        largest = all(self.settings[size] == max(self.axes[size]) for size in sizes)
        wanted = {"all": True, "largest": largest and self.seed == self.seeds[0], "none": False}
        return wanted[self.experiment.search.check_model]

    @cached_property
    def between(self) -> tuple[float, float]:
        """The range of the search, as far as the task's data allows."""
        of, most = self.experiment.threshold.of, self._largest(self._seed(0))
        low, high = self.settings["threshold.between"] or whole_range(self.experiment, of)
        if most <= low:
            raise UsageError(
                f"threshold.between starts at {low:,g}, but this task's data allows "
                f"{self.experiment.threshold.of} only up to {most:,}. Start lower."
            )
        return low, min(high, most)

    def on_grid(self, value: float) -> float:
        """Rounded, so that members share compilations where each value needs its own."""
        traced = self.experiment.numeric[self.experiment.threshold.of][1].traced
        ratio = self.experiment.search.ratio or (1.01 if traced else 1.19)
        return float(ratio ** round(math.log(value, ratio)))

    def unsearched(self) -> list[Request]:
        """All requests of a point that searches nothing."""
        threshold = self.experiment.threshold
        onset = threshold.metric and threshold.of == STEP
        first = self.request(0, role="probe") if onset else self._request("main", self.seed, {})
        control = self.experiment.control and self._request(
            "control", first.labels["member_seed"], first.changes
        )
        return [first, control] if control else [first]

    def request(
        self,
        index: int,
        value: float | None = None,
        role: str = "probe",
        recipe: Labels | None = None,
    ) -> Request:
        """Member number `index` of a search, at the nearest value that its data allows.

        `recipe` holds the settings that a settling search has chosen for it.
        """
        seed, experiment = self._seed(index), self.experiment
        free = [name for name in _SEEDS if getattr(experiment, name) is None]
        changes: Labels = (dict.fromkeys(free, seed) if seed != self.seed else {}) | (recipe or {})
        if value is not None:
            of = experiment.threshold.of
            changes[of] = nearest(experiment, of, min(value, self._largest(seed)))
            if self._is_unbounded:
                changes[of] = self._buildable(changes)
        return self._request(role, seed, changes)

    @cached_property
    def _is_unbounded(self) -> bool:
        """Whether only its `build` can tell how large a task's setting may be."""
        open_range = self.settings["threshold.between"] is None
        of_task = self.experiment.threshold.of.startswith("task.")
        return open_range and of_task and self._largest(self._seed(0)) == math.inf

    def _buildable(self, changes: Labels) -> Any:
        """The searched value, lowered for as long as the task refuses it."""
        of = self.experiment.threshold.of
        for shrink in range(_MOST_SHRINKS):
            value = nearest(self.experiment, of, changes[of] * 0.85**shrink)
            member = self.experiment.member(self.seed, changes | {of: value})
            with suppress(ValueError), self.task_at_work():
                member.task.build(member.data_seed)
                return value
        return changes[of]  # The fault lies elsewhere, and training will show it.

    def again(self, role: str, member_seed: int, changes: Labels) -> Request:
        """A stored request as today's settings make it. Its id differs if its results would."""
        chosen: tuple[str, ...] = (
            (*_SEEDS, self.experiment.threshold.of) if self.searches else _SEEDS
        )
        if self.experiment.search.settle:
            tuned = (path for path in TUNED if path in self.experiment.chosen)
            chosen += (*tuned, "train.steps", *[WIDTH] * (role == "wider"))
        return self._request(role, member_seed, {p: changes[p] for p in chosen if p in changes})

    def member(self, request: Request) -> Member:
        member = self.experiment.member(self.seed, request.changes)
        vars(member)["id"] = request.member  # A migration may have renamed one of its settings.
        return member

    def preview(self) -> list[Member]:
        """Members like those that it will train, and about as many.

        Their data is built before anything is written, so that bad settings are refused early.
        `--dry-run` and the progress bar count them.
        """
        if not self.searches:
            return [self.member(request) for request in self.unsearched() if request.steps]
        search, start = self.experiment.search, self.settings["search.start"]
        # It may never come near the ends of a wide range.
        guided = (
            start or search.start_from or search.settle or not self.settings["threshold.between"]
        )
        values = [start or self.usual_value, *(() if guided else self.between)]
        middle, *ends = (self.member(self.request(0, value)) for value in values)
        if search.settle:  # The wider pair and those that are left behind cost about four more.
            steps = min(middle.train.steps << _USUAL_DOUBLINGS, search.most_steps)
            recipe = for_size(self.settings, start) | {"train.steps": steps}
            return [with_values(middle, recipe)] * (ENOUGH_MEMBERS + 4)
        return [middle] * (search.rounds * search.probes_per_round - len(ends)) + ends

    def task_at_work(self) -> AbstractContextManager[Any]:
        """Only a user's task takes the lock. A shipped one's coverage would hold up new data."""
        shipped = type(self.experiment.task).__module__.startswith("emergence_jax.")
        return nullcontext() if shipped else TASK_AT_WORK

    def _request(self, role: str, seed: int, changes: Labels) -> Request:
        experiment = self.experiment
        changes = experiment.completed(self.seed, changes)
        plain = experiment.member(self.seed, changes)
        if role == "more_steps":
            changes["train.steps"] = 2 * plain.train.steps
            if patience := plain.train.stop.patience_epochs:
                changes["train.stop.patience_epochs"] = 2 * patience
        elif role == "wider" and not experiment.search.settle:
            changes["model.width"] = 2 * plain.model.width
        elif role == "control" and experiment.control:
            changes[experiment.control] = True
        member, labels = experiment.member(self.seed, changes), {"role": role, "member_seed": seed}
        steps = member.train.steps if member.task.trains else 0
        return Request(member.id, steps, changes, labels)

    def noted(self, request: Request) -> Labels:
        """What the task says of a member's data: its `pool`, and whether it is `valid`."""
        member, metric = self.member(request), self.experiment.threshold.metric
        if metric is None:
            return {}
        with self.task_at_work():
            valid = bool(member.task.can_pass(metric, member.data_seed))
            section, _, name = self.experiment.threshold.of.partition(".")
            pool = member.task.pool(name, member.data_seed) if section == "task" else math.inf
        return {"valid": valid, "pool": pool if pool < math.inf else None}

    def _seed(self, index: int) -> int:
        """Each member has its own. Other axes than the sizes share them, which pairs members."""
        if not self.experiment.search.own_seeds:
            return self.seed
        sizes = [float(value_at(self.experiment, size)) for size in self.experiment.fit.against]
        return int(digest([self.seed, sizes, index])[1:], 16) % MAX_SEED

    def _largest(self, seed: int) -> float:
        section, _, name = self.experiment.threshold.of.partition(".")
        if section != "task":
            return math.inf
        member = self.experiment.member(seed)
        with self.task_at_work():
            return member.task.largest(name, member.data_seed)
