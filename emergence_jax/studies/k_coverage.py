"""`scaling` for the N_req of a compositional task, starting from where its coverage suggests.

Further tables: `thresholds` has each search's bracket, `coverage_thresholds` one for each kind of
coverage at each k, and `coverage_curves` the coverage at each size tried.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from emergence_jax.analysis import presets, thresholds
from emergence_jax.analysis.scaling import Answer
from emergence_jax.errors import UsageError
from emergence_jax.settings import section, setting
from emergence_jax.store.run import Run
from emergence_jax.studies import question
from emergence_jax.studies.scaling import CHECK_SHARE, Checks, Scaling
from emergence_jax.studies.scaling_space import Row
from emergence_jax.sweep.chains import Notebook
from emergence_jax.sweep.trainer import Result
from emergence_jax.tasks.composition.coverage import Score, enough_items, index_sets_for
from emergence_jax.tasks.composition.splits import Splits
from emergence_jax.tasks.composition.structure import parse
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.theory.response import margins
from emergence_jax.theory.search import (
    Range,
    bracket,
    bracket_of,
    geometric_grid,
    next_sizes,
    search,
)
from emergence_jax.training.member import Member


@dataclass(frozen=True)
class Threshold(question.Threshold):
    of: str = setting("task.train_size", choices=("task.train_size",))
    metric: str | None = setting("id_accuracy", choices=("id_accuracy", "id_accuracy_forced"))


@dataclass(frozen=True)
class Fit(question.Fit):
    against: tuple[str, ...] = setting(("task.n",))


@dataclass(frozen=True)
class Search(question.Search, stored_as="Search"):
    # None: bisection, in which all probes share the search's seed.
    rounds: int | None = setting(None, at_least=1, at_most=64)
    probes_per_round: int = setting(1, at_least=1, at_most=64)
    ratio: float = setting(1.12, at_least=1.001, at_most=4)
    coverage_ratio: float = setting(1.03, at_least=1.001, at_most=4)
    predictor_seeds: int = setting(1, at_least=1, at_most=64)
    largest: int | None = setting(None, at_least=1)  # None: all of the pool but the test set.
    max_k: int = setting(4, at_least=1, at_most=16)
    # Without `start`, it starts at `start_factor` times the N_req of true coverage at `start_k`.
    start_k: int = setting(2, at_least=1)
    start_factor: float = setting(1.0, above=0)

    def check(self) -> None:
        if self.start_k > self.max_k:
            raise UsageError(
                f"search.start_k ({self.start_k}) must not exceed search.max_k ({self.max_k})."
            )


@dataclass(frozen=True)
class KCoverage(Scaling, stored_as="KCoverage"):
    task: CompositionTask = section(CompositionTask)
    threshold: Threshold = section(Threshold)
    search: Search = section(Search)
    fit: Fit = section(Fit)

    def check(self) -> None:
        if not 0 < self.level <= 1:
            name = "train.stop.target" if self.threshold.level is None else "threshold.level"
            raise UsageError(f"{name} is an accuracy: above 0 and at most 1.")
        if "task.n" not in self.fit.against:
            raise UsageError("This study fits against task.n. For another size, use `scaling`.")
        super().check()

    def check_axes(self, axes: Mapping[str, Sequence[Any]]) -> None:
        super().check_axes({"task.n": [self.task.n], **axes})

    @property
    def level(self) -> float:
        return self.train.stop.target if self.threshold.level is None else self.threshold.level

    def preview(self, seed: int) -> list[Member]:
        if self.task.train_size is not None:
            self.task.training_set(seed)  # Above the pool, that is the plainer fault.
            raise UsageError(
                "This study searches over task.train_size itself. Bound it with search.largest, "
                "or use the config two_hop to train at fixed sizes."
            )
        size = min(self._range(seed)[1], self.task.n**2, 1000)  # Quick to build.
        count = (self.search.rounds or 3) * self.search.probes_per_round
        return [self._request(seed, 0, size).member] * count

    def answers(self, run: Run) -> list[Answer]:
        return presets.k_coverage(run)

    def _identity(self) -> dict[str, Any]:
        """Stored runs have neither section."""
        unset = {"threshold": {"kind": "Threshold"}, "fit": {"kind": "Fit"}}
        return {name: v for name, v in super()._identity().items() if v != unset.get(name, ())}

    def _seed(self, seed: int, index: int) -> int:
        return super()._seed(seed, index) if self.search.rounds else seed

    @property
    def _between(self) -> Any:
        return super()._between or (1, math.inf)

    def _range(self, seed: int) -> Range:
        splits = self._splits(seed)
        most = splits.max_train_size
        if not len(splits.test) or (self.search.largest or 1) > most:
            raise UsageError(
                f"At n = {self.task.n} the eligible pool has {splits.pool:,} inputs, of which "
                f"{len(splits.test):,} are the test set and {most:,} can be trained on. Raise "
                "task.n, or lower search.largest."
            )
        low, high = super()._range(seed)
        return low, max(min(high, self.search.largest or high), low)

    def _start(self, seed: int) -> float | None:
        def passes(size: float) -> bool:
            scores = self._predictions(self._request(seed, 0, size).member)
            return margins([scores[f"true_coverage_k{self.search.start_k}"]], self.level)[0] >= 0

        if self.search.start:
            return super()._start(seed)
        grid, guess = self._predictor_grid(seed)
        _, enough = bracket(search(grid, passes, guess))
        return self.search.start_factor * (enough or grid[-1])

    def _rounds(self, seed: int, probes: list[Row], notebook: Notebook) -> Iterator[Sequence[Any]]:
        if self.search.rounds:
            yield from super()._rounds(seed, probes, notebook)
            return
        coverage = notebook.once("coverage_thresholds", lambda: self._coverage_thresholds(seed))
        start = coverage.query(f"source == 'true coverage' and k == {self.search.start_k}")
        guess = start["high"].astype(float).fillna(start["pool"]).item() * self.search.start_factor
        guess = super()._start(seed) or guess
        grid, count = self._grid(seed, self.search.ratio), self.search.probes_per_round
        while sizes := next_sizes(grid, {p["value"]: p["passed"] for p in probes}, guess, count):
            yield sizes

    def _check_value(self, probes: list[Row]) -> float:
        if self.search.rounds:
            return super()._check_value(probes)
        low, high = self._thresholds(probes).iloc[0][thresholds.ENDS]
        size = min(np.round(CHECK_SHARE * np.sqrt(low * high)), low)
        # A constant rate would make the longer member a continuation of a probe of this size.
        tried = any(probe["value"] == size for probe in probes)
        return max(size - 1 if tried else size, 1)

    def _probe(self, result: Result, seed: int, index: int, earlier: list[Row]) -> Row:
        row, last = super()._probe(result, seed, index, earlier), result.metrics.iloc[-1]
        splits = self.task.splits(result.member.data_seed)
        if not enough_items(splits, last["id_items"]):
            row |= {"score": math.nan, "passed": False}
        scores = {s: float(last[s]) for s in ("train_accuracy", "id_accuracy", "ood_accuracy")}
        sizes = {"n": self.task.n, "train_size": row["value"], "pool": splits.pool}
        return row | sizes | scores | {"id_items": int(last["id_items"])}

    def _record(self, notebook: Notebook, seed: int, probes: list[Row], checks: Checks) -> None:
        super()._record(notebook, seed, probes, checks)
        tried, searching = self._with_margins(probes), checks is None
        row = self._bracket(self._splits(seed), tried["value"], tried["margin"], searching)
        if (found := self._thresholds(probes))["graded"].all():
            row["n_req"] = thresholds.typical(found).value
        row["model_limited"] = any(check["passed"] for check in checks) if checks else None
        row["diverged"] = any(probe["status"] == "diverged" for probe in probes)
        notebook.write("thresholds", [row])

    def _predict(self, notebook: Notebook, seed: int, falls: bool) -> None:
        notebook.later("coverage_curves", lambda: self._coverage_curves(seed))
        notebook.later("coverage_thresholds", lambda: self._coverage_thresholds(seed))

    def _coverage_curves(self, seed: int) -> pd.DataFrame:
        return pd.DataFrame(
            {"n": self.task.n, "member_seed": self._seed(seed, index), "train_size": size}
            | score._asdict()
            for index in range(self.search.predictor_seeds if self.search.rounds else 1)
            for size in next(iter(self._bisect_predictors(seed, index, falls=False).values()))
            for score in self._coverage(self._request(seed, index, size).member)
        )

    def _coverage_thresholds(self, seed: int) -> Iterator[Row]:
        curves = self._coverage_curves(seed).groupby(["member_seed", "source", "k"], sort=False)
        for (drawn, source, k), curve in curves:
            splits = self.task.splits(self.member(int(drawn)).data_seed)
            margin = margins(curve["predicted"], self.level)
            row = self._bracket(splits, curve["train_size"], margin)
            named = index_sets_for(splits, int(self._range(seed)[1])) is not None
            row["correct"] = curve.set_index("train_size")["correct"].get(row["high"])
            row["index_sets"] = "named" if named else "all"
            yield {"source": source, "k": int(k), "member_seed": int(drawn)} | row

    def _predictions(self, member: Member) -> Mapping[str, float]:
        return {score.name: score.predicted for score in self._coverage(member)}

    def _coverage(self, member: Member) -> list[Score]:
        task = cast(CompositionTask, member.task)
        return task.coverage(member.data_seed, self.search.max_k, self.search.largest)

    def _predictor_grid(self, seed: int) -> tuple[Sequence[float], float]:
        return self._grid(seed, self.search.coverage_ratio), self.task.n**2

    def _grid(self, seed: int, ratio: float) -> list[int]:
        low, high = self._range(seed)
        return [size for size in geometric_grid(ratio, int(high)) if size >= int(low)]

    def _bracket(self, splits: Splits, sizes: Any, margin: Any, searching: bool = False) -> Row:
        ends = bracket_of(np.asarray(sizes, float), np.asarray(margin) >= 0)
        low, high = (int(end) if 0 < end < np.inf else None for end in ends)
        if high and high == np.min(sizes) and not searching:
            low = high  # The smallest size has passed.
        return {
            "n": self.task.n,
            "state": "searching" if searching else "reached" if high else "not reached",
            "low": low,
            "high": high,
            "n_req": math.sqrt(low * high) if low and high else None,
            "pool": splits.pool,
            "id_items": len(splits.in_domain_test(splits.train(min(high, splits.max_train_size))))
            if high
            else None,
            "target": self.level,
            "two_hop": self.task.parsed.lookups == parse("2-hop").lookups
            and self.task.chain_of_thought == "none",
            "ambiguous_inputs": " ".join(self.task.parsed.ambiguous_inputs()),
        }

    def _splits(self, seed: int) -> Splits:
        return self.task.splits(self._request(seed, 0).member.data_seed)
