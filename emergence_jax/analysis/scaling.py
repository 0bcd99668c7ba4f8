"""A run of the study `scaling` as answers: thresholds at each size, their laws and their ratios."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from emergence_jax.analysis import thresholds
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate
from emergence_jax.theory.power_law import Fit, PowerLaw
from emergence_jax.theory.response import NEAR, margins

STEP, MODEL = "step", "model"
POOL_LIMIT = 0.5  # Above this share of all the data there is, its end bends the power law.
_CLEARLY_LESS = 0.9  # Of the threshold.

Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Question:
    """The least value `of` something at which `metric` reaches `level`, as a power of sizes."""

    of: str
    metric: str
    level: float
    against: tuple[str, ...] = ()
    best_of: tuple[str, ...] = ()
    falls: bool = False


@dataclass(frozen=True)
class Answer:
    """At one point of the axes that are neither fitted against nor tuned over."""

    question: Question
    axes: Labels
    table: pd.DataFrame  # As in `analysis.thresholds`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Each has the axes too. Their columns are those of the study's tables of the same names.
    probes: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    model_checks: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def sources(self) -> dict[str, pd.DataFrame]:
        """The rows of each source, the models first. Of tuned values only the best are left."""
        found = dict(list(self.table.groupby("source", sort=False)))
        if tuned := self.question.best_of:
            sizes = self.question.against
            return {name: thresholds.frontier(rows, sizes, tuned) for name, rows in found.items()}
        return found

    @cached_property
    def fits(self) -> dict[str, Fit]:
        sizes, tuned = self.question.against, self.question.best_of
        if not sizes:
            return {}
        fits = {name: thresholds.fit(rows, sizes) for name, rows in self.sources.items()}
        if tuned:
            fits[MODEL] = thresholds.fit_frontier(
                self.table.query("source == @MODEL"), sizes, tuned
            )
        return {name: fit for name, fit in fits.items() if fit}

    def by_size(self, rows: pd.DataFrame) -> Iterator[tuple[Labels, pd.DataFrame]]:
        return _split(rows, self.question.against)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The stronger models, and the share of the threshold that each `needs`.

        One that just fails may still need clearly less, which the response's slope tells.
        """
        parts = []
        for size, checks in self.by_size(self.best(self.model_checks)):
            rows = _at(self.sources[MODEL], size)
            margin = margins(checks["score"], self.question.level, self.question.falls)
            slope = rows["slope"].iloc[0] if "slope" in rows else np.nan
            own = checks["value"] * np.exp(-np.where(abs(margin) < NEAR, margin, np.nan) / slope)
            needs = own / thresholds.typical(rows).value
            less = checks["passed"] | (needs < _CLEARLY_LESS)
            parts.append(checks.assign(needs=needs, less=less))
        return pd.concat(parts) if parts else pd.DataFrame()

    @cached_property
    def sizes(self) -> list[Labels]:
        """For each size: the models' `threshold` with its interval, and its `flags`."""
        sizes = []
        for size, rows in self.by_size(self.sources[MODEL]):
            where = size | rows[list(self.question.best_of)].iloc[0].to_dict()
            probes, found = _at(self.probes, where), thresholds.summary(rows)
            graded = "graded" in rows and rows["graded"].all()
            pool = probes["pool"].astype(float).mean() if "pool" in probes else np.nan
            share = found["threshold"] / pool
            flags = {
                "not reached": not graded and (rows["high"] == np.inf).any(),
                "reached at once": not graded and (rows["low"] == 0).any(),
                "falls again": "falls_again" in rows and rows["falls_again"].min() < np.inf,
                "model-limited": not _at(self.checks, size | {"less": True}).empty,
                "over half the pool": share > POOL_LIMIT,
                "diverged": "status" in probes and (probes["status"] == "diverged").any(),
            }
            sizes.append(
                where
                | {path: probes[path].median() for path in self.followed}
                | found
                | {"members": len(probes) or len(rows), "of pool": share}
                | {"flags": ", ".join(flag for flag, holds in flags.items() if holds)}
            )
        return sizes

    def sizes_with(self, cause: str) -> Iterator[Labels]:
        """Those with this flag, or where the stronger model of this role needs less."""
        for size in self.sizes:
            where = {path: size[path] for path in self.question.against}
            checks = _at(self.checks, where | {"role": cause, "less": True})
            if cause in size["flags"] or not checks.empty:
                yield where

    @cached_property
    def unflagged(self) -> Fit | None:
        """The models' fit without the flagged sizes, if there are any."""
        parts = zip(self.sizes, self.by_size(self.sources[MODEL]), strict=True)
        clean = [rows for size, (_, rows) in parts if not size["flags"]]
        if not clean or len(clean) == len(self.sizes):
            return None
        return thresholds.fit(pd.concat(clean), self.question.against)

    @cached_property
    def ratios(self) -> dict[str, Estimate]:
        """The models' threshold over that of each predictor."""
        models, sizes = self.sources[MODEL], self.question.against
        others = (name for name in self.sources if name != MODEL)
        return {name: thresholds.ratio(models, self.sources[name], sizes) for name in others}

    def closest(self, prefix: str = "") -> str | None:
        """The predictor whose threshold is nearest to the models'. Slopes lie too close to tell."""
        ratios = {name: r.value for name, r in self.ratios.items() if name.startswith(prefix)}
        ratios.pop("model_peak", None)  # The models' own best score predicts nothing.
        gaps = {name: abs(np.log(ratio)) for name, ratio in ratios.items() if ratio > 0}
        return min(gaps, key=gaps.__getitem__, default=None)

    def slopes(self, source: str = MODEL) -> dict[tuple[float, float], PowerLaw]:
        """The exponent between each two neighbouring sizes, if there is one kind of size."""
        if len(self.question.against) != 1:
            return {}
        (size,), rows = self.question.against, self.sources[source]
        pairs = itertools.pairwise(sorted(set(rows[size].astype(float))))
        fits = {pair: thresholds.fit(rows[rows[size].isin(pair)], [size]) for pair in pairs}
        return {pair: fit.laws[0] for pair, fit in fits.items() if fit}

    @property
    def followed(self) -> list[str]:
        """The members' settings that follow a size."""
        paths = (rule.partition("~")[0].strip() for rule in self.settings.get("follow", ()))
        return [path for path in paths if path in self.probes]

    def best(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the rows that belong to the best tuned values."""
        if rows.empty or not self.question.best_of:
            return rows
        points = [*self.question.against, *self.question.best_of]
        return rows.merge(self.sources[MODEL][points].drop_duplicates())

    def fitted(self, rows: pd.DataFrame) -> pd.Series:
        """The models' threshold by their law, at the sizes of these rows."""
        fit, sizes = self.fits[MODEL], rows[list(self.question.against)].astype(float)
        return fit.prefactor * (sizes ** [law.exponent for law in fit.laws]).prod(axis=1)

    def predicted(self, size: Labels) -> pd.Series:
        """The closest predictor's score by value, on the first seed's data."""
        rows = _at(self.predictions, size | {"source": self.closest()})
        if rows.empty:
            return pd.Series()
        rows = rows[rows["member_seed"] == rows["member_seed"].iloc[0]]
        return rows.groupby("value")["score"].first()

    @property
    def half_width(self) -> float:
        """Of the widest of the models' intervals. Infinite while one is missing."""
        laws = self.fits[MODEL].laws
        return max(math.inf if x.ci_high is None else x.ci_high - x.exponent for x in laws)

    def gaps(self, widest: float = np.inf) -> Iterator[tuple[Labels, float, float]]:
        """The sizes whose threshold is only bounded, or bracketed wider than this factor."""
        for size, rows in self.by_size(self.sources[MODEL]):
            low, high = rows["low"].max(), rows["high"].min()
            if low == 0 or high == np.inf or high > widest * low:
                yield size, low, high


def comparisons(answers: list[Answer]) -> Iterator[tuple[Answer, Answer, Estimate | None]]:
    """Each answer, the first to the same question, and the ratio of their models' thresholds."""
    first: dict[object, Answer] = {}
    for answer in answers:
        sizes = answer.question.against
        base = first.setdefault((answer.question.of, sizes), answer)
        models = answer.sources[MODEL], base.sources[MODEL]
        yield answer, base, None if base is answer else thresholds.ratio(*models, sizes)


def analyse(
    run: Run,
    level: float | None = None,
    tables: Tables | None = None,
    preset: Mapping[str, Any] | None = None,
) -> list[Answer]:
    """Each answer so far, at the run's level or at this one.

    A preset gives its `tables` under the general names, and the settings that its run lacks.
    """
    names = "probes", "predictions", "model_checks"
    tables = tables or {name: run.table(name) for name in names}
    answers = []
    for case, shared in run.header["cases"].items():
        shared = dict(preset or {}) | shared
        against, tuned = tuple(shared["fit.against"]), tuple(shared["fit.best_of"])
        in_case = _at(tables["probes"], {"case": case} if case else {})
        for axes, probes in run.groups(in_case, without=[*against, *tuned]):
            settings = shared | axes
            asked = settings["threshold.of"], settings["threshold.metric"]
            at = float(probes["level"].iloc[0]) if level is None else level
            question = Question(*asked, at, against, tuned, bool(probes["falls"].iloc[0]))
            parts = [_of_chains(tables[name], probes) for name in names]
            if level is not None and not parts[2].empty:  # They were aimed at the run's level.
                parts[2] = parts[2].iloc[:0]
            table = pd.concat(_thresholds(run, question, settings, *parts[:2]), ignore_index=True)
            answers.append(Answer(question, axes, table, settings, *parts))
    return answers


def margins_of(probes: pd.DataFrame, question: Question) -> pd.DataFrame:
    """With a `margin`. A member that a stop rule cut off below the level is left out."""
    probes = probes.assign(margin=margins(probes["score"], question.level, question.falls))
    return probes[~(probes["cut_off"] & (probes["margin"] < 0) & probes["score"].notna())]


def is_graded(settings: Mapping[str, Any], question: Question) -> bool:
    """Whether scores tell more than pass or fail. Not under bisection or a stop at the level."""
    if settings["train.stop.metric"] == question.metric:
        target = margins([settings["train.stop.target"]], question.level, question.falls).item()
        if target < NEAR:
            return False
    return settings["search.rounds"] is not None


def _thresholds(
    run: Run,
    question: Question,
    settings: Mapping[str, Any],
    probes: pd.DataFrame,
    predictions: pd.DataFrame,
) -> Iterator[pd.DataFrame]:
    points, level, falls = (*question.against, *question.best_of), question.level, question.falls
    if question.of == STEP:
        curves = run.curves(question.metric, probes)
        ends = thresholds.onsets(curves, level, falls).loc[probes["member"]].to_dict("list")
        yield probes[list(points)].assign(source=MODEL, seed=probes["member_seed"], **ends)
    else:
        first_seed = probes.groupby("chain")["member_seed"].transform("first")
        sizes = list(_split(probes.assign(search=first_seed), points))
        tried = [margins_of(at_point, question) for _, at_point in sizes]
        found = thresholds.searched_sizes(tried, is_graded(settings, question))
        for (where, _), rows in zip(sizes, found, strict=True):
            if rows.empty:
                rows = pd.DataFrame([{"seed": 0, "low": 0.0, "high": np.inf, "graded": False}])
            yield rows.assign(source=MODEL, **where)
    for where, rows in _split(predictions, (*points, "source"), sort=False):
        if question.of == STEP:
            curves = rows.pivot_table("score", "value", "member_seed")
            yield thresholds.onsets(curves, level, falls).reset_index(names="seed").assign(**where)
        else:
            rows = rows.assign(
                search=rows["member_seed"], margin=margins(rows["score"], level, falls)
            )
            yield thresholds.searched(rows, graded=False).assign(**where)


def _split(
    rows: pd.DataFrame, columns: tuple[str, ...], sort: bool = True
) -> Iterator[tuple[Labels, pd.DataFrame]]:
    if not rows.empty:
        for values, part in (
            rows.groupby(list(columns), sort=sort, dropna=False) if columns else [((), rows)]
        ):
            yield dict(zip(columns, values, strict=True)), part


def _at(rows: pd.DataFrame, where: Labels) -> pd.DataFrame:
    for column, value in where.items():
        if not rows.empty:
            rows = rows[rows[column].isna() if pd.isna(value) else rows[column] == value]
    return rows


def _of_chains(table: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    return table if table.empty else table[table["chain"].isin(probes["chain"])]
