"""Metrics over seeds. *Curves* have a row for each step and a column for each member."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from emergence_jax.analysis import onsets, thresholds
from emergence_jax.analysis.scores import DIVERGED, PROBES, metric_falls
from emergence_jax.analysis.tables import Tables, at
from emergence_jax.theory.estimate import Estimate, mean_estimate

BAND = "Lines are medians over seeds. Bands span all seeds, or the middle 80% of more than ten."


def names_in(tables: Tables, metrics: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """Those of these metrics that the run has, by their labels. A `*` stands for any text."""
    columns = (f"{name}/{column}" for name, rows in tables.measurements.items() for column in rows)
    known, found = [*map(str, tables.metrics["metric"].unique()), *columns], dict[str, str]()
    for label, name in (
        metrics.items() if isinstance(metrics, Mapping) else (("", m) for m in metrics)
    ):
        if "*" in name:
            pattern = re.compile("(.+)".join(map(re.escape, name.split("*", 1))))
            matches = sorted(filter(None, map(pattern.fullmatch, known)), key=_by_number)
            found |= {label.replace("*", m[1]) or m[1]: m[0] for m in matches}
        elif all(part in known for part in name.split(" - ")):
            found[label or name] = name
    return found


def _by_number(match: re.Match[str]) -> tuple[int, str]:
    number = re.match(r"\d+", match[1])
    return int(number[0]) if number else 0, match[1]


def long_rows(
    tables: Tables,
    metrics: Mapping[str, str] | Sequence[str],
    where: Mapping[str, Any] | None = None,
    roles: bool = False,
) -> pd.DataFrame:
    """The `value` of each `label`, `member` and `step`, beside the member's seed and axes.

    Args:
        tables: A run.
        metrics, where: As in `views.View`.
        roles: Whether controls and checks count too.
    """
    members = tables.requests[tables.requests["role"].isin(PROBES) | roles]
    members = members.filter(["member", "chain", "seed", *tables.axes, "role", "status"])
    parts = [
        rows.assign(label=label, place=i)
        for i, (label, rows) in enumerate(_rows(tables, names_in(tables, metrics)))
    ]
    if not parts:
        return pd.DataFrame(columns=[*members, "label", "step", "value"])
    rows = pd.concat(parts, ignore_index=True)
    rows = members.merge(rows.drop(columns=members.columns.drop("member"), errors="ignore"))
    rows = rows.sort_values("place", kind="stable")  # The first label leads.
    return at(rows, {column: value for column, value in (where or {}).items() if column in rows})


def _rows(tables: Tables, names: Mapping[str, str]) -> Iterator[tuple[str, pd.DataFrame]]:
    def of(name: str) -> pd.DataFrame:
        if len(rows := tables.metrics[tables.metrics["metric"] == name]):
            return rows.astype({"member": str, "metric": str})
        measurement, _, column = name.partition("/")
        rows = tables.measurements[measurement]
        steps = rows["step"].fillna(0) if "step" in rows and column != "step" else 0
        return rows.assign(value=rows[column].astype(float), step=steps, metric=name)

    for label, name in names.items():
        rows, *less = map(of, name.split(" - "))
        for other in less:
            rows = rows.merge(other[["member", "step", "value"]], on=["member", "step"])
            rows = rows.assign(value=rows["value_x"] - rows["value_y"], metric=None)
        yield label, rows


def pivoted(rows: pd.DataFrame) -> pd.DataFrame:
    """`long_rows` of one label, as curves."""
    return rows.groupby(["step", "member"])["value"].mean().unstack().astype(float)


def statistic(
    tables: Tables, rows: pd.DataFrame, name: str, level: float | None = None
) -> Estimate:
    """One of `views.STATISTICS`, over the members of these rows that have not diverged."""
    rows = rows[rows["status"] != DIVERGED]
    if rows.empty:
        return Estimate(np.nan, np.nan, np.nan)
    curves, ends = pivoted(rows), rows.groupby("member")["step"].transform("max")
    last = rows[rows["step"] == ends].groupby("member")["value"].mean()
    if name == "transition":
        return onsets.over_seeds(onsets.highest(tables, rows["metric"].iloc[0]), rows).onset
    if name == "onset" and level is None:  # A step that never came lies past the member's last.
        steps = tables.requests.groupby("member")["step"].max()[last.index]
        return _onset(pd.DataFrame({"low": last.fillna(steps), "high": last.fillna(np.inf)}))
    if name == "onset" and level is not None:
        falls = _falls(tables, rows["metric"].iloc[0], curves, level)
        return _onset(thresholds.onsets(curves, level, falls))
    if name == "mean":
        curves = curves.dropna()
        return mean_estimate(np.trapezoid(curves, curves.index, axis=0) / max([*curves.index, 1]))
    if name == "median":
        return Estimate(last.median(), np.nan, np.nan)
    # Student's interval does not know that a share ends at 0 and 1.
    is_share = rows["metric"].notna().all() and rows["value"].dropna().between(0, 1).all()
    return Estimate(
        *np.clip(mean_estimate(last), *((0, 1) if is_share else (None, np.inf))).tolist()
    )


def _falls(tables: Tables, metric: str | None, curves: pd.DataFrame, level: float) -> bool:
    """As for the run's own question, and alike at every point of the axes."""
    for case in tables.cases.values():
        if case["threshold.metric"] == metric and case["threshold.falls"] is not None:
            return case["threshold.falls"]
    every = tables.curves(str(metric), tables.requests[tables.requests["status"] != DIVERGED])
    return metric == "loss" or metric_falls(curves if every.empty else every, level)


def _onset(ends: pd.DataFrame) -> Estimate:
    """If no seed has one, it has no value, and lies between the last step and infinity."""
    never = (ends["high"] == np.inf).all()
    return Estimate(np.nan, ends["low"].min(), np.inf) if never else thresholds.typical(ends)


def spread(curves: pd.DataFrame) -> pd.DataFrame:
    """The median `value` at each step, and the band from `low` to `high`."""
    curves = curves.dropna(how="all").astype(float)
    tail = 0.1 if curves.shape[1] > 10 else 0.0
    shares = {"low": tail, "value": 0.5, "high": 1 - tail}
    if curves.empty:
        return pd.DataFrame(columns=list(shares), dtype=float)
    return curves.quantile(list(shares.values()), axis=1).T.set_axis(list(shares), axis=1)


def on_training_data(metric: str, metrics: Collection[str]) -> str | None:
    """A metric's counterpart among these, such as `train_accuracy` for `test_accuracy`."""
    partner = f"train_{metric.rpartition('_')[2]}"
    if metric.endswith("_loss") and partner not in metrics:
        partner = "loss"
    return partner if partner in metrics and partner != metric else None
