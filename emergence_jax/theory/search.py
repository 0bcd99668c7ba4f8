"""Searches for the least value that passes: by bisection on a grid, or in a few wide rounds."""

import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from emergence_jax.theory.power_law import typical_value
from emergence_jax.theory.response import Column, falls_again, implied_thresholds

Outcomes = Mapping[float, bool]  # Whether each size that was tried passed.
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


def geometric_grid(ratio: float, largest: int) -> list[int]:
    """The rounded powers of `ratio` below `largest`, and `largest`."""
    powers = (round(ratio**i) for i in itertools.count())
    return [*dict.fromkeys(itertools.takewhile(lambda size: size < largest, powers)), largest]


def bracket(outcomes: Outcomes) -> tuple[float | None, float | None]:
    """(low, high): all sizes tried up to low failed, and all from high on passed.

    Outcomes that are not monotone lie between the two, so they widen the bracket. An end is None
    while no size is known for it.
    """
    sizes = sorted(outcomes)
    failed = list(itertools.takewhile(lambda size: not outcomes[size], sizes))
    passed = list(itertools.takewhile(lambda size: outcomes[size], reversed(sizes)))
    return failed[-1] if failed else None, passed[-1] if passed else None


def next_sizes(
    grid: Sequence[float], outcomes: Outcomes, guess: float, count: int = 1
) -> list[float]:
    """Up to `count` sizes to try next, or none once the bracket is as tight as the grid allows.

    It starts at the guess, walks outwards in strides that double, and then bisects.
    """
    start, last = min(bisect.bisect_left(grid, guess), len(grid) - 1), len(grid) - 1
    tried = sorted(map(grid.index, outcomes))
    low, high = bracket(outcomes)
    if not tried:
        picks = [start + i - count // 2 for i in range(count)]
    elif high is None:
        picks = [tried[-1] + max(tried[-1] - start, 1) * (i + 1) for i in range(count)]
    elif low is None:
        picks = [tried[0] - max(start - tried[0], 1) * (i + 1) for i in range(count)]
    else:
        free = [i for i in range(grid.index(low), grid.index(high)) if i not in tried]
        picks = [free[(i + 1) * len(free) // (count + 1)] for i in range(count) if free]
    return [grid[i] for i in sorted({min(max(i, 0), last) for i in picks} - set(tried))]


def search(grid: Sequence[float], passes: Callable[[float], bool], guess: float) -> Outcomes:
    outcomes: dict[float, bool] = {}
    while sizes := next_sizes(grid, outcomes, guess):
        outcomes |= {size: passes(size) for size in sizes}
    return outcomes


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
    """As `bracket`, for values that may repeat, and with 0 and infinity for the unknown ends."""
    first_pass, last_failure = values[passed].min(initial=np.inf), values[~passed].max(initial=0)
    low = values[values < first_pass].max(initial=0)
    return float(low), float(values[values > last_failure].min(initial=np.inf))
