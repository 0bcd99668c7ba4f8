"""Theorem 6.1 of Chang et al., under its own assumptions.

The task is 2-Hop, and training is N independent draws from all n³ inputs. The evidence graph G_b
has the fragments (x1, x2) with f1(x1, x2) = b as its vertices, and joins two that training shows
with at least k common values of x3. Once every G_b is connected, k-coverage holds every in-domain
input. The theorem puts that point at N = n^(2.5 − 0.5/k), up to logarithms.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import optimize, stats

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from jaxtyping import Int

_NEVER = np.iinfo(np.int32).max
MAX_N = 800  # the time of each input's first draw takes 4 n³ bytes


def theorem_exponent(k: int) -> float:
    return 2.5 - 0.5 / k


def theorem_logarithm(n: float, k: int) -> float:
    """The factor of `intersection_threshold` that the theorem's exponent leaves out."""
    return math.log(n) ** (0.5 / k)


def intersection_threshold(n: int, k: int) -> float:
    """The proof's N = p n³, with p = (k! · 2 ln n / n)^(0.5/k) / √n.

    That p connects a random k-intersection graph of n vertices and n contexts as n → ∞.
    """
    return (2 * math.factorial(k)) ** (0.5 / k) * theorem_logarithm(n, k) * n ** theorem_exponent(k)


def isolation_threshold(n: int, k: int) -> float:
    """The N at which, with probability one half, no fragment is isolated in its evidence graph.

    Unlike the limit above, this counts that a fragment is shown in a random number d of contexts.
    At small n, the few fragments with a small d are the last to connect.
    """
    d = np.arange(n + 1)

    def excess(p: float) -> float:
        # Each other fragment is a neighbour if it has the same bridge and k of the d contexts.
        alone = (1 - stats.binom.sf(k - 1, d, p) / n) ** (n * n - 1)
        no_peer = (1 - 1 / n) ** (n * n - 1)  # a graph of one vertex is connected
        return n * n * (stats.binom.pmf(d, n, p) @ alone - no_peer) - math.log(2)

    return -(n**3) * math.log1p(-optimize.brentq(excess, 0, 1))


def connection_sizes(n: int, ks: Sequence[int], seed: int) -> list[int]:
    """For each k, the exact number of draws at which the last evidence graph becomes connected."""
    if not max(*ks, 2) <= n <= MAX_N:
        raise UsageError(f"n is {n}. Choose one from {max(*ks, 2)} (the largest k) to {MAX_N}.")
    rng = np.random.default_rng([seed, n])
    bridge = rng.integers(n, size=n * n)
    graphs = [np.flatnonzero(bridge == b) for b in np.unique(bridge)]
    first_draw, drawn = np.full((n * n, n), _NEVER, np.int32), 0
    sizes = dict.fromkeys(ks, 0)
    for k in sorted(sizes):
        for vertices in graphs:
            while (size := connection_time(first_draw[vertices], k, sizes[k])) is None:
                draws = rng.integers(n**3, size=4 * n * n)
                times = np.arange(drawn + 1, (drawn := drawn + len(draws)) + 1, dtype=np.int32)
                np.minimum.at(first_draw.reshape(-1), draws, times)
            sizes[k] = size
    return [sizes[k] for k in ks]


def connection_time(first_draw: Int[np.ndarray, "V C"], k: int, at_least: int = 0) -> int | None:
    """The least N ≥ `at_least` at which one evidence graph is connected, or None if it never is.

    `first_draw` has the draw that first shows each vertex in each context.
    """

    def connected(size: int) -> bool:
        shown = (first_draw <= size).astype(np.float32)
        joined = shown @ shown.T >= k
        reached = frontier = np.arange(len(joined)) == 0
        while frontier.any():
            frontier = joined[frontier].any(axis=0) & ~reached
            reached = reached | frontier
        return bool(reached.all())

    if connected(at_least):
        return at_least
    times = np.sort(first_draw[(first_draw > at_least) & (first_draw < _NEVER)]).tolist()
    if not times or not connected(times[-1]):
        return None
    return times[bisect.bisect_left(times, True, key=connected)]
