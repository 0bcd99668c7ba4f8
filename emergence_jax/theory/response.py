"""How a metric responds to a setting, and what N members at several values say of its threshold.

Bisection keeps only pass or fail. But a score near the level also tells how far its member is from
the threshold: near there, the *margin* is a line in the logarithm of the setting, or a
gentle curve.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike
from scipy.special import logit, stdtrit

from emergence_jax.theory.tobit import Column, Regression, regress

NEAR = 2.0  # A member with a larger margin counts only as a bound.
_OFF_THE_PLATEAU = 0.7  # So does one past this share of the extreme margin, which may be chance.
_PAST_THE_RISE = 1.5  # Times the margin at which members become bounds.
_LEAST_RISE = 3.0  # The slope, in its standard errors.
_BORROWED = 2.0  # A borrowed slope weighs as much as one member with this margin.
_APART = 1.5  # Failures this many times above the first pass are no noise around the threshold.
# Any response is straight over a short enough stretch. These are tried in turn, as logarithms of
# the setting on either side of the crossing, until one has enough members and a clear slope.
_WINDOWS = 0.35, 0.7, 1.4, np.inf
_ENOUGH, _CLEAR_RISE = 5, 6.0
_USUAL_BEND = 0.75  # The quadratic term over the slope. It is 0.5 if linear in the setting itself.
_SURE = 0.998  # How sure a larger bend must be. One that is chance would hide the members' scatter.


class Implied(NamedTuple):
    """Each member's own threshold: exact where `low` equals `high`, and otherwise a bound."""

    low: Column
    high: Column
    slope: float  # Of the margin against the logarithm of the setting.


def margins(
    scores: ArrayLike, level: float, falls: bool = False, among: ArrayLike | None = None
) -> Column:
    """How far each score is past the level. A member passes at 0 or more.

    The scale follows from the level and `among`. It is logits for a rising share or percentage, and
    logarithms for any other metric that keeps one sign, such as an error or a loss. Otherwise it is
    linear, with the farthest of `among` at `NEAR`.

    Args:
        scores: NaN fails by infinity. A score beyond the ends of the scale is infinitely far too.
        level: The score to reach.
        falls: Whether lower is better.
        among: All the scores of this metric, which fix its scale. By default, `scores`.

    >>> margins([50, 90], 50, among=[3, 99]).round(1)
    array([0. , 2.2])
    """
    values = np.asarray(scores, float)
    seen = np.asarray(values if among is None else among, float)
    seen = np.append(seen[np.isfinite(seen)], level)
    # float32 rounds 950 of 1,000 to below 0.95, and may round a share of 1 to above it.
    slack = 1e-6 * abs(level)
    tops = [top for top in (1, 100) if seen.max() <= top * (1 + 1e-6)][: not falls]
    points = np.append(values, level + (slack if falls else -slack))
    with np.errstate(divide="ignore", invalid="ignore"):
        if not level or (seen / level).min() < -1e-6 or level in tops:
            scaled = points * NEAR / np.abs(seen - level).max(initial=slack or 1e-30)
        elif level > 0 and tops:
            scaled = logit(np.clip(points / tops[0], 0, 1))
        else:
            scaled = np.sign(level) * np.log(np.maximum(points / level, 0))
    past = (scaled[:-1] - scaled[-1]) * (-1 if falls else 1)
    return np.where(np.isnan(past), -np.inf, past)


def implied_thresholds(
    values: Column, margin: Column, borrowed_slope: float | None = None
) -> Implied | None:
    """Slides each member along the response to the level. None if too few lie on the rise.

    `borrowed_slope` is that of other sizes, for members too close together to show their own.
    """
    if not (margin < 0).any() or not (margin >= 0).any():
        return None
    # The crossing is first put where it best parts the failures from the passes.
    order = np.argsort(values, kind="stable")
    split = np.cumsum(np.where(margin[order] < 0, 1, -1))[:-1].argmax()
    crossing = np.log(values[order][split : split + 2]).mean()
    logs = np.log(values) - crossing
    floor = max(-NEAR, _OFF_THE_PLATEAU * margin.min())
    ceiling = min(NEAR, _OFF_THE_PLATEAU * margin.max())
    on_rise = (floor <= margin) & (margin <= ceiling)
    for window in _WINDOWS:
        inside = np.abs(logs) <= window
        last = not (on_rise & ~inside).any()
        if not last and np.sum(on_rise & inside) < _ENOUGH:
            continue
        # Outside the window, a member says only whether it passed.
        clipped = np.where(on_rise & ~inside, 0, np.clip(margin, floor, ceiling))
        side = np.where(on_rise & inside, 0, np.where(margin >= 0, 1, -1))
        clipped[~inside & (not last)] = 0
        line, side = _rise(logs, clipped, side, (floor, ceiling), borrowed_slope)
        rise = line.weights[1] / np.sqrt(line.covariance[1, 1]) if line else 0
        if line and rise >= (_LEAST_RISE if last else _CLEAR_RISE):
            at, slope = _slide(logs, clipped, side, line, borrowed_slope)
            at = np.exp(crossing + at)
            return Implied(np.where(side > 0, 0, at), np.where(side < 0, np.inf, at), slope)
        if last:
            break
    return None


def _regress(
    terms: list[Column], clipped: Column, side: Int[np.ndarray, " N"], borrowed_slope: float | None
) -> Regression | None:
    """The margin on a constant and the terms. `side` is 1 above `clipped`, −1 below, or 0."""
    design = np.column_stack([np.ones(len(side)), *terms])
    if borrowed_slope:  # It enters as one more observation, which says nothing of the intercept.
        design = np.vstack([design, np.eye(design.shape[1])[1] * _BORROWED / borrowed_slope])
        clipped, side = np.append(clipped, _BORROWED), np.append(side, 0)
    if np.sum(side == 0) <= design.shape[1]:
        return None
    low, high = np.where(side < 0, -np.inf, clipped), np.where(side > 0, np.inf, clipped)
    return regress(design, low, high)


def _rise(
    logs: Column,
    clipped: Column,
    side: Int[np.ndarray, " N"],
    ends: tuple[float, float],
    borrowed_slope: float | None,
) -> tuple[Regression | None, Int[np.ndarray, " N"]]:
    """The line, and `side` with those members as bounds that it puts far out on a plateau."""
    side = side.copy()
    while line := _regress([logs], clipped, side, borrowed_slope):
        fitted = line.weights[0] + line.weights[1] * logs
        past = fitted / np.where(clipped >= 0, max(ends[1], 1e-9), ends[0])
        if past[side == 0].max() < _PAST_THE_RISE:
            break
        farthest = np.where(side == 0, past, -np.inf).argmax()
        side[farthest] = 1 if clipped[farthest] >= 0 else -1
    return line, side


def _slide(
    logs: Column,
    clipped: Column,
    side: Int[np.ndarray, " N"],
    line: Regression,
    borrowed_slope: float | None,
) -> tuple[Column, float]:
    """Each member's log threshold, and the response's slope at the level."""
    near, root = np.sum(side == 0), -line.weights[0] / line.weights[1]
    weights, covariance = np.append(line.weights, 0), np.pad(line.covariance, (0, 1))
    freedom, members = near + bool(borrowed_slope) - 2.0, np.linalg.inv(line.covariance)[0, 0]
    square = np.clip(logs, logs[side == 0].min(), logs[side == 0].max()) ** 2
    if near >= _ENOUGH and (curve := _regress([logs, square], clipped, side, borrowed_slope)):
        # The bend is shrunk towards a usual one unless it is clearly larger. Members that lie close
        # together then keep the precision of a line.
        unbiased = curve.covariance * near / (freedom - 1)
        bend, doubt = curve.weights[2], unbiased[2]
        by_chance = stdtrit(freedom - 1, _SURE) ** 2 * doubt[2]
        usual = (_USUAL_BEND * line.weights[1]) ** 2 + max(bend**2 - by_chance, 0)
        shrunk = curve.weights - doubt * bend / (doubt[2] + usual)
        # Without a crossing, as on a plateau, the line stands.
        if (rise := shrunk[1] ** 2 - 4 * shrunk[0] * shrunk[2]) > 0 and shrunk[1] > 0:
            weights, root = shrunk, -2 * shrunk[0] / (shrunk[1] + np.sqrt(rise))
            covariance = unbiased - np.outer(doubt, doubt) / (doubt[2] + usual)
            freedom -= usual / (doubt[2] + usual)
            members = np.linalg.inv(unbiased)[0, 0]
    slope = float(weights[1] + 2 * weights[2] * root)
    # The response was fitted to these very members, and is uncertain. Their scatter is widened by
    # both, so that an interval over them allows for it.
    gradient = root ** np.arange(3)
    widening = np.sqrt(gradient @ covariance @ gradient * members * (near - 1) / freedom)
    residuals = clipped - weights[0] - weights[1] * logs - weights[2] * square
    return np.clip(root - widening * residuals / slope, -99, 99), slope


def falls_again(values: Column, passed: Bool[np.ndarray, " N"]) -> float:
    """The value from which members fail again, well above a stretch that passed. Or infinity."""
    distinct, which = np.unique(values, return_inverse=True)
    # Passes less failures below each value. The best stretch is the largest gain in that.
    tally = np.append(0, np.cumsum(np.bincount(which, np.where(passed, 1, -1))))
    gain = tally - np.minimum.accumulate(tally)
    end = len(gain) - 1 - int(np.argmax(gain[::-1]))
    if end == len(distinct) or not gain[end]:
        return np.inf
    start = int(np.argmin(tally[:end]))
    beyond = distinct[end:][distinct[end:] >= _APART * distinct[start]]
    return float(beyond[0]) if len(beyond) else np.inf
