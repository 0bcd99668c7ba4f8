"""The least value of a setting, or the first step, at which a metric reaches a level.

Tables: `probes` has each member's `value` of the setting and its `score`, `model_checks` those of
the stronger models, and `predictions` those of the task's predictors.
"""

import math
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from emergence_jax.analysis import thresholds
from emergence_jax.analysis.scaling import MODEL, STEP, Answer, Question, analyse, is_graded
from emergence_jax.settings import leaves
from emergence_jax.store.run import Run
from emergence_jax.studies.question import value_at
from emergence_jax.studies.scaling_space import Row, ScalingSpace
from emergence_jax.studies.study import Position
from emergence_jax.sweep.chains import Notebook, Rounds
from emergence_jax.sweep.trainer import Result
from emergence_jax.theory.response import margins
from emergence_jax.theory.search import FIRST_REACH, next_round, search
from emergence_jax.training.member import Member

CHECK_SHARE = 0.85  # Of the threshold, where a stronger model is tried.
_PREDICTOR_RATIO = 1.02

Checks = list[Row] | None  # The rows of the stronger models. None while the search goes on.


@dataclass(frozen=True)
class Scaling(ScalingSpace, stored_as="Scaling"):
    def more_seeds(self, run: Run) -> int:
        if self.fit.precision is None:
            return 0
        have = len(run.config["seeds"])
        widths = [answer.half_width for answer in self.answers(run) if MODEL in answer.fits]
        shortfall = (max(widths, default=0) / self.fit.precision) ** 2
        # An interval from few seeds overstates how many are needed, so they at most double.
        return max(min(math.ceil(have * min(shortfall, 2)), self.fit.most_seeds) - have, 0)

    def answers(self, run: Run) -> list[Answer]:
        return analyse(run)

    def chain(self, position: Position, notebook: Notebook) -> Rounds:
        seed, probes = position.seed, list[Row]()
        for values in self._rounds(seed, probes, notebook):
            requests = [self._request(seed, i, x) for i, x in enumerate(values, len(probes))]
            for result in (yield requests):
                probes.append(self._probe(result, seed, len(probes), probes))
            self._record(notebook, seed, probes, checks=None)
            self._predict(notebook, seed, probes[0]["falls"])
        self._record(notebook, seed, probes, checks=[])

        sizes = {size: position.axes[size] for size in self.fit.against if size in position.axes}
        largest = all(value_at(self, size) == max(values) for size, values in sizes.items())
        wanted = {"all": True, "largest": largest and seed == position.seeds[0], "none": False}
        # A check that was made stands, also after the run has grown past this size or seed.
        if self.threshold.of != STEP and (
            wanted[self.search.check_model] or notebook.has("model_checks")
        ):
            checks = yield from self._check_model(seed, probes)
            notebook.write("model_checks", checks)
            self._record(notebook, seed, probes, checks)

    def _rounds(self, seed: int, probes: list[Row], notebook: Notebook) -> Iterator[Sequence[Any]]:
        """The values of each round. By the next, `probes` holds their results."""
        if self.threshold.of == STEP:
            yield [None]
            return
        (low, high), count, done = self._range(seed), self.search.probes_per_round, 1
        start = self._start(seed)
        first = (start / FIRST_REACH, start * FIRST_REACH) if start else (low, high)
        values = np.clip(np.geomspace(*first, count), low, high)
        while True:
            yield [self._on_grid(x) if low < x < high else x for x in values]
            tried = self._with_margins(probes)
            # An end that was asked for has been tried, if only as the nearest value there is.
            low = tried["value"].min() if values.min() <= low else low
            high = tried["value"].max() if values.max() >= high else high
            margin = tried["margin"].to_numpy()
            if not self._graded(probes) and (margin >= 0).any():
                margin = np.where(margin >= 0, np.inf, -np.inf)
            so_far, may_narrow = tried["value"].to_numpy(float), done != self.search.rounds
            if (following := next_round(so_far, margin, (low, high), count, may_narrow)) is None:
                return
            values, done = following.values, done + following.narrows

    def _check_model(self, seed: int, probes: list[Row]) -> Generator[Any, list[Result], list[Row]]:
        """Was it the searched setting, or the steps or the model? They are doubled in turn."""
        if not (value := self._check_value(probes)):
            return []
        plain, index = self._request(seed, len(probes), value).member, len(probes)
        longer: Row = {"train.steps": 2 * plain.train.steps}
        if patience := self.train.stop.patience_epochs:
            longer["train.stop.patience_epochs"] = 2 * patience
        stronger = {"more_steps": longer, "wider": {"model.width": 2 * plain.model.width}}
        studied = {self.threshold.of, *self.fit.against}
        roles = [role for role, changes in stronger.items() if not studied & changes.keys()]
        results = yield [self._request(seed, index, value, role, stronger[role]) for role in roles]
        return [
            {"role": role} | self._probe(result, seed, index, probes)
            for role, result in zip(roles, results, strict=True)
        ]

    def _check_value(self, probes: list[Row]) -> float:
        """Below the threshold, and no higher than where this model is known to fail."""
        rows = self._thresholds(probes)
        known = np.inf if rows["graded"].all() else rows["low"].item()
        return float(np.fmin(CHECK_SHARE * thresholds.typical(rows).value, known))

    def _predict(self, notebook: Notebook, seed: int, falls: bool) -> None:
        """On the data of this search's first members."""

        def rows() -> Iterator[Row]:
            for index in range(self.search.predictor_seeds):
                if self.threshold.of.startswith("task."):
                    curves = self._bisect_predictors(seed, index, falls)
                elif self.threshold.of == STEP and index == 0:
                    member = self._request(seed, index).member
                    shown = member.data_seed, member.train.batch_size, member.train.steps
                    with self._task_at_work():
                        curves = member.task.predict_curves(self.reads[0], *shown)
                else:
                    return
                for source, curve in curves.items():
                    where = {"source": source, "member_seed": self._seed(seed, index)}
                    yield from (where | {"value": x, "score": float(y)} for x, y in curve.items())

        notebook.later("predictions", rows)

    def _bisect_predictors(self, seed: int, index: int, falls: bool) -> dict[str, dict[Any, float]]:
        """Each predictor's score at every value that the search for any of them has tried."""
        curves: dict[str, dict[Any, float]] = {}

        @cache
        def passes(value: float) -> dict[str, bool]:
            member = self._request(seed, index, value).member
            scores = self._predictions(member)
            for source, score in scores.items():
                curves.setdefault(source, {})[value_at(member, self.threshold.of)] = score
            return {s: margins([score], self.level, falls)[0] >= 0 for s, score in scores.items()}

        grid, guess = self._predictor_grid(seed)
        for source in passes(min(grid, key=lambda value: abs(value - guess))):
            passed = search(grid, lambda value: passes(value)[source], guess)  # noqa: B023
            guess = min((value for value in passed if passed[value]), default=guess)
        return curves

    def _predictions(self, member: Member) -> Mapping[str, float]:
        with self._task_at_work():
            return member.task.predict(self.reads[0], member.data_seed)

    def _predictor_grid(self, seed: int) -> tuple[Sequence[float], float]:
        """The values to bisect, and a first guess."""
        low, high = self._range(seed)
        count = 2 + int(math.log(high / low, _PREDICTOR_RATIO))
        return np.geomspace(low, high, count).tolist(), math.sqrt(low * high)

    def _probe(self, result: Result, seed: int, index: int, earlier: list[Row]) -> Row:
        member, metric = result.member, self.reads[0]
        curve = result.metrics[metric].astype(float)
        falls = earlier[0]["falls"] if earlier else self._falls(curve.iloc[0])
        stops = self.train.stop.metric == metric
        score = curve.max() if stops and not falls else curve.iloc[-1]
        score = math.nan if result.status == "diverged" else float(score)
        of, pool = self.threshold.of, self._largest(member.data_seed)
        return {
            "member": member.id,
            "member_seed": self._seed(seed, index),
            "value": member.train.steps if of == STEP else value_at(member, of),
            "score": score,
            "level": self.level,
            "falls": falls,
            "passed": bool(margins([score], self.level, falls)[0] >= 0),
            "status": result.status,
            "cut_off": stops and result.status == "reached",
            "pool": pool if pool < math.inf else None,
        } | {path: value_at(member, path) for path in self._followed({})}

    def _record(self, notebook: Notebook, seed: int, probes: list[Row], checks: Checks) -> None:
        notebook.write("probes", probes)

    def _falls(self, untrained: float) -> bool:
        if self.threshold.falls is not None:
            return self.threshold.falls
        if re.search("loss|error|perplexity", self.reads[0]):
            return True
        return "accuracy" not in self.reads[0] and bool(untrained > self.level)

    def _graded(self, probes: list[Row]) -> bool:
        question = Question(self.threshold.of, self.reads[0], self.level, falls=probes[0]["falls"])
        return is_graded({path: value for path, value, _ in leaves(self)}, question)

    def _with_margins(self, probes: list[Row]) -> pd.DataFrame:
        rows = pd.DataFrame(probes)
        return rows.assign(margin=margins(rows["score"], self.level, probes[0]["falls"]), search=0)

    def _thresholds(self, probes: list[Row]) -> pd.DataFrame:
        return thresholds.searched(self._with_margins(probes), self._graded(probes))

    def _start(self, seed: int) -> float | None:
        return self._at_this_size("search.start")
