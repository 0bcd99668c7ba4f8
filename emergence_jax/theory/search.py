"""The search for the least size that passes, on a fixed geometric grid."""

import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence

Outcomes = Mapping[int, bool]  # Whether each size that was tried passed.


def geometric_grid(ratio: float, largest: int) -> list[int]:
    """The rounded powers of `ratio` below `largest`, and `largest`."""
    powers = (round(ratio**i) for i in itertools.count())
    return [*dict.fromkeys(itertools.takewhile(lambda size: size < largest, powers)), largest]


def bracket(outcomes: Outcomes) -> tuple[int | None, int | None]:
    """(low, high): all sizes tried up to low failed, and all from high on passed.

    Outcomes that are not monotone lie between the two, so they widen the bracket. An end is None
    while no size is known for it.
    """
    sizes = sorted(outcomes)
    failed = list(itertools.takewhile(lambda size: not outcomes[size], sizes))
    passed = list(itertools.takewhile(lambda size: outcomes[size], reversed(sizes)))
    return failed[-1] if failed else None, passed[-1] if passed else None


def next_sizes(grid: Sequence[int], outcomes: Outcomes, guess: float, count: int = 1) -> list[int]:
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


def search(grid: Sequence[int], passes: Callable[[int], bool], guess: float) -> Outcomes:
    outcomes: dict[int, bool] = {}
    while sizes := next_sizes(grid, outcomes, guess):
        outcomes |= {size: passes(size) for size in sizes}
    return outcomes
