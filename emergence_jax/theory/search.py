"""Searches for the least value that passes: by bisection on a grid, or in a few wide rounds."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from emergence_jax.theory.power_law import typical_value
from emergence_jax.theory.response import Column, falls_again, implied_thresholds

Range = tuple[float, float]

FIRST_REACH = 1.15  # A first round with a guess spans this factor on either side of it.
_REACH = 1.0  # A round around the threshold aims at margins up to this.
# A shallow response would spread that round so far that it curves. So it spans no more than this
# logarithm on either side, or this many times the scatter of the members' thresholds.
_STRAIGHT, _SCATTERS = 0.25, 3
_LEAST_STRIDE = 1.5
_PEAK = 0.5  # A margin this far above that of the largest value may lie beside a pass.


class Round(NamedTuple):
    values: Column
    narrows: bool  # False while it still moves outwards to find the threshold.


def bisection(grid: Sequence[float], passes: Callable[[float], bool], guess: float) -> float:
    """The least value of a rising grid that passes, or its last if none does.

    From the guess it walks outwards, at most a factor of 2 at a time since large values may be
    slow to try, and then bisects.

    >>> bisection(range(1, 1000), lambda value: value >= 37, guess=500)
    37
    """
    low, high = -1, len(grid)  # The places of a failure and of a pass.
    place, stride = min(bisect.bisect_left(grid, guess), high - 1), 1
    while high - low > 1:
        low, high = (low, place) if passes(grid[place]) else (place, high)
        if high == len(grid):
            place = min(low + stride, bisect.bisect_left(grid, 2 * grid[low]), high - 1)
        elif low < 0:
            place = max(high - stride, bisect.bisect_right(grid, grid[high] / 2) - 1, 0)
        else:
            place = (low + high) // 2
        stride *= 2
    return grid[min(high, len(grid) - 1)]


def next_round(
    values: Column, margin: Column, between: Range, count: int, may_narrow: bool = True
) -> Round | None:
    """Where `count` more members say most about the threshold, after a first round.

    None if the threshold lies outside `between`. `margin` is as in `response.margins`. Without
    `may_narrow`, it is also None once the threshold is known to lie among the values.
    """
    rising = values < falls_again(values, margin >= 0)
    values, margin = values[rising], margin[rising]
    least, most = values.min(), values.max()
    outwards = max(most / least, _LEAST_STRIDE) ** (np.arange(1, count + 1) / count)
    down = Round(np.maximum(least / outwards, between[0]), False) if least > between[0] else None
    up = Round(np.minimum(most * outwards, between[1]), False) if most < between[1] else None
    if (margin >= 0).all():
        return down
    if (margin < 0).all():
        if up or not may_narrow:
            return up
        # A response that falls again may pass only between two of the values so far.
        best = values[margin.argmax()]
        if margin.max() <= margin[values == most].max() + _PEAK:
            return None
        low, high = values[values < best].max(initial=least), values[values > best].min()
    elif implied := implied_thresholds(values, margin):
        if not may_narrow:
            return None
        centre = np.clip(typical_value(implied.low, implied.high).value, least, most)
        scatter = np.log(implied.low[implied.low == implied.high]).std()
        reach = np.exp(min(_REACH / implied.slope, max(_STRAIGHT, _SCATTERS * scatter)))
        return Round(np.clip(np.geomspace(centre / reach, centre * reach, count), *between), True)
    else:
        low, high = bracket_of(values, margin >= 0)
        if not may_narrow:  # One stray outcome at an end leaves the bracket open there.
            return (down if low == 0 else None) or (up if high == np.inf and rising.all() else None)
        low, high = max(low, least), min(high, most)
    return Round(np.geomspace(low, high, count + 2)[1:-1], True)


def bracket_of(values: Column, passed: Bool[np.ndarray, " N"]) -> Range:
    """All values up to the first end failed, and all from the second on passed.

    Outcomes that are not monotone lie between the two. An unknown end is 0 or infinity.
    """
    first_pass, last_failure = values[passed].min(initial=np.inf), values[~passed].max(initial=0)
    low = values[values < first_pass].max(initial=0)
    return float(low), float(values[values > last_failure].min(initial=np.inf))
