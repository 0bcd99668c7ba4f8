"""The table of thresholds: each row's lies between `low` and `high`, with 0 and ∞ for bounds.

Its other columns are the axes, the `seed`, and the `source`: "model" or a predictor's name.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from emergence_jax.theory.estimate import Estimate
from emergence_jax.theory.power_law import Fit, fit_law, typical_value
from emergence_jax.theory.response import falls_again, implied_thresholds, margins
from emergence_jax.theory.search import bracket_of

ENDS = ["low", "high"]
_DRAWS = 2000
_TIED = 3  # Standard errors of one threshold, so about two of a difference.


def onsets(curves: pd.DataFrame, level: float, falls: bool = False) -> pd.DataFrame:
    """For each column, the two rows between which it first reaches the level."""
    ends = []
    for _, curve in curves.items():
        curve = curve[np.isfinite(curve.astype(float))].astype(float)
        passed = margins(curve, level, falls) >= 0
        high = curve.index[passed].min() if passed.any() else np.inf
        low = max(curve.index[curve.index < high], default=0)
        ends.append((low, high or 1))  # An untrained model that passes needs under one step.
    return pd.DataFrame(ends, curves.columns, ENDS, dtype=float)


def searched_sizes(sizes: Sequence[pd.DataFrame], graded: bool = True) -> list[pd.DataFrame]:
    """`searched` for each size. One that cannot show the response's slope borrows the others'."""
    found = [searched(probes, graded) for probes in sizes]
    slopes = [rows["slope"].iloc[0] for rows in found if "slope" in rows]
    if not slopes:
        return found
    return [
        rows if "slope" in rows else searched(probes, graded, float(np.median(slopes)))
        for probes, rows in zip(sizes, found, strict=True)
    ]


def searched(
    probes: pd.DataFrame, graded: bool = True, borrowed_slope: float | None = None
) -> pd.DataFrame:
    """From the `value` and `margin` of the members at one size, up to where they fail again.

    Where enough of them lie on the rise, each gives a row. Otherwise each `search` gives a bracket.
    """
    values, margin = probes["value"].to_numpy(float), probes["margin"].to_numpy(float)
    fall = falls_again(values, margin >= 0)
    rising = values < fall
    if graded and (implied := implied_thresholds(values[rising], margin[rising], borrowed_slope)):
        rows = {"seed": probes["member_seed"][rising], **implied._asdict()}
        return pd.DataFrame(rows | {"falls_again": fall, "graded": True})
    brackets = [
        (search, *bracket_of(tried["value"].to_numpy(float), tried["margin"].to_numpy() >= 0))
        for search, tried in probes[rising].groupby("search")
    ]
    return pd.DataFrame(brackets, columns=["seed", *ENDS]).assign(falls_again=fall, graded=False)


def is_bound(rows: pd.DataFrame) -> pd.Series:
    return (rows["low"] == 0) | (rows["high"] == np.inf)


def typical(rows: pd.DataFrame) -> Estimate:
    """The geometric mean, in which bounds count as bounds. NaN if there are only bounds."""
    return typical_value(rows["low"], rows["high"])


def summary(rows: pd.DataFrame) -> dict[str, Any]:
    """The typical `threshold` with its interval, or else the `bound` that the rows give."""
    mean, bound = typical(rows), None
    if (rows["high"] == np.inf).all():
        bound = f"> {rows['low'].min():,.10g}"
    elif (rows["low"] == 0).all():
        bound = f"< {rows['high'].max():,.10g}"
    return mean.named("threshold") | {"bound": bound}


def fit(rows: pd.DataFrame, sizes: Sequence[str], test_fit: bool = True) -> Fit | None:
    columns = [rows[size] for size in sizes]
    return fit_law(columns, rows["low"], rows["high"], seeds=rows["seed"], test_fit=test_fit)


def bend(rows: pd.DataFrame, sizes: Sequence[str], size: str) -> Estimate | None:
    """How much the exponent grows from the smallest size to the largest, if it surely changes."""
    logs = np.log(rows[size].astype(float))
    square = np.exp((logs - logs.mean()) ** 2 / (2 * np.ptp(logs) or 1))
    found = fit(rows.assign(square=square), [*sizes, "square"], test_fit=False)
    change = found.laws[-1].estimate if found else None
    return change if change and (change.low > 1e-9 or change.high < -1e-9) else None


def ratio(above: pd.DataFrame, below: pd.DataFrame, sizes: Sequence[str]) -> Estimate:
    """One threshold over another, at the sizes where both are known. Equal seeds are paired."""
    both, scaled = pd.concat([above.assign(side=np.e), below.assign(side=1.0)]), []
    for number, (_, rows) in enumerate(both.groupby(list(sizes) or (lambda _: 0))):
        means = [typical(part).value for _, part in rows.groupby("side")]
        if len(means) == 2 and np.isfinite(means).all():
            ends = rows[ENDS] / np.sqrt(means[0] * means[1])
            scaled.append(
                ends.assign(
                    side=rows["side"].to_numpy(), seed=[f"{number} {s}" for s in rows["seed"]]
                )
            )
    if not scaled:
        return Estimate(np.nan, np.nan, np.nan)
    rows = pd.concat(scaled)
    paired = rows["seed"].duplicated(keep=False).mean() > 0.8
    found = fit(rows if paired else rows.assign(seed=0), ["side"])
    assert found
    return Estimate(*np.exp(found.laws[0].estimate).tolist())


def frontier(rows: pd.DataFrame, sizes: Sequence[str], tuned: Sequence[str]) -> pd.DataFrame:
    """At each size, the rows of the `tuned` values with the least threshold."""

    def least(arm: pd.DataFrame) -> float:
        mean = typical(arm).value
        return mean if np.isfinite(mean) else 0 if (arm["low"] == 0).all() else np.inf

    return pd.concat(
        min((arm for _, arm in at_size.groupby(list(tuned), dropna=False)), key=least)
        for _, at_size in rows.groupby(list(sizes) or (lambda _: 0))
    )


def fit_frontier(rows: pd.DataFrame, sizes: Sequence[str], tuned: Sequence[str]) -> Fit | None:
    """The least of several noisy thresholds is too low, and more so at sizes where they are close.

    Drawing them again shows how far that can tilt the law, and each interval is widened by it.
    """
    if (found := fit(frontier(rows, sizes, tuned), sizes)) is None:
        return None
    rng, points, luck = np.random.default_rng(0), [], []
    for point, at_size in rows.groupby(list(sizes)):
        arms = [arm for _, arm in at_size.groupby(list(tuned), dropna=False)]
        means = np.log([typical(arm).value for arm in arms])
        errors = found.scatter / np.sqrt([max(sum(~is_bound(arm)), 1) for arm in arms])
        if np.isfinite(means).any():
            # Noise has parted those that may be tied, and a tie is where luck counts most.
            means[means - np.nanmin(means) < _TIED * errors] = np.nanmin(means)
            drawn = rng.normal(means, errors, (_DRAWS, len(arms)))
            points.append([1, *np.log(point)])
            luck.append(np.nanmin(drawn, axis=1).mean() - np.nanmin(means))
    tilts = np.abs(np.linalg.lstsq(points, luck)[0][1:]).tolist()
    laws = [
        replace(
            law,
            ci_low=law.ci_low - tilt,
            ci_high=law.ci_high + tilt,
            method=f"{law.method}, widened for the choice of the best",
        )
        if law.ci_low is not None and law.ci_high is not None
        else law
        for law, tilt in zip(found.laws, tilts, strict=True)
    ]
    return found._replace(laws=laws)
