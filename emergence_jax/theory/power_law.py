"""Power laws y = prefactor · x^exponent, fitted to values or to brackets around them.

The exponent is a least-squares slope on log axes, so it is a weighted sum of the log y. Its error
has two parts, and the interval is built from both: the scatter between seeds, and the rounding of
each y to the middle of its bracket.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from numpy.typing import ArrayLike

_QUANTILE = 0.975


@dataclass(frozen=True)
class PowerLaw:
    """A fit with the 95% interval of its exponent, which is None where nothing measures noise."""

    exponent: float
    ci_low: float | None
    ci_high: float | None
    prefactor: float
    method: str


@dataclass(frozen=True)
class LocalSlope:
    """The power law between two neighbouring sizes."""

    x_low: float
    x_high: float
    fit: PowerLaw


def fit_power_law(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None = None, *, seeds: ArrayLike | None = None
) -> PowerLaw:
    """Fits one entry per observation: y lies in (low, high], or equals `low` without `high`.

    Where two or more seeds each span two sizes, every seed gets its own line. The exponent is the
    mean of their slopes, weighted by the spread of each seed's sizes, and the interval is
    Student's t over seeds. Otherwise there is one line, and t comes from its residuals.
    """
    sizes, lows, highs, seed = _observations(x, low, high, seeds)
    u = np.log(sizes)
    y, width = np.log(lows) / 2 + np.log(highs) / 2, np.log(highs) - np.log(lows)
    size = np.unique(sizes, return_inverse=True)[1]

    spans = np.bincount(np.unique(np.stack([seed, size]), axis=1)[0]) > 1
    by_seed = spans.sum() > 1
    centred = u - _group_means(u, seed) if by_seed else u - u.mean()
    weight = centred / (centred @ centred)
    exponent = float(weight @ y)
    offset = y - exponent * u

    if by_seed:
        # The cluster-robust variance CR2: with no cell missing, that of the seeds' mean slope.
        error, share = (np.bincount(seed, weight * v)[spans] for v in (offset, centred))
        variance, freedom = np.sum(error**2 / (1 - share)), int(spans.sum()) - 1
        method = f"t interval over {freedom + 1} seeds"
    else:
        freedom = len(y) - 2
        variance = np.sum((offset - offset.mean()) ** 2) / max(freedom, 1) * (weight @ weight)
        method = f"t interval on the residuals of {len(y)} points"

    prefactor = float(np.exp(offset.mean()))
    if freedom == 0:
        return PowerLaw(exponent, None, None, prefactor, "two points, so no interval")
    # Whichever is wider, not their sum: where seeds scatter, the scatter holds the rounding too.
    half = max(
        special.stdtrit(freedom, _QUANTILE) * np.sqrt(variance),
        special.ndtri(_QUANTILE) * np.sqrt(_rounding_variance(weight, y, width, size)),
    )
    if width.any():
        method += ", no narrower than the brackets allow"
    return PowerLaw(exponent, exponent - float(half), exponent + float(half), prefactor, method)


def local_slopes(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None = None, *, seeds: ArrayLike | None = None
) -> list[LocalSlope]:
    """The fit between each two neighbouring sizes. A trend in them shows that the curve bends."""
    sizes, lows, highs, seed = _observations(x, low, high, seeds)
    slopes = []
    for small, large in itertools.pairwise(np.unique(sizes).tolist()):
        at = (sizes == small) | (sizes == large)
        fit = fit_power_law(sizes[at], lows[at], highs[at], seeds=seed[at])
        slopes.append(LocalSlope(small, large, fit))
    return slopes


def _observations(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None, seeds: ArrayLike | None
) -> tuple[
    Float[np.ndarray, " N"], Float[np.ndarray, " N"], Float[np.ndarray, " N"], Int[np.ndarray, " N"]
]:
    sizes, lows = np.asarray(x, float), np.asarray(low, float)
    highs = lows if high is None else np.asarray(high, float)
    names = np.zeros(sizes.shape) if seeds is None else np.asarray(seeds)
    if sizes.ndim != 1 or not sizes.shape == lows.shape == highs.shape == names.shape:
        raise UsageError("x, low, high and seeds must be flat lists of the same length.")
    for name, values in (("x", sizes), ("y", lows), ("y", highs)):
        for i in np.flatnonzero(~(np.isfinite(values) & (values > 0)))[:1]:
            raise UsageError(
                f"{name} is {values[i]:g} at index {i}. A power law needs finite, positive values."
            )
    for i in np.flatnonzero(lows > highs)[:1]:
        raise UsageError(f"The bracket at index {i} runs from {lows[i]:g} down to {highs[i]:g}.")
    if len(np.unique(np.log(sizes))) < 2:
        raise UsageError("A power law needs at least two different values of x. Add another size.")
    return sizes, lows, highs, np.unique(names, return_inverse=True)[1]


def _group_means(
    values: Float[np.ndarray, " N"], group: Int[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    return (np.bincount(group, values) / np.bincount(group))[group]


def _rounding_variance(
    weight: Float[np.ndarray, " N"],
    y: Float[np.ndarray, " N"],
    width: Float[np.ndarray, " N"],
    size: Int[np.ndarray, " N"],
) -> float:
    """The exponent's variance from putting each y in the middle of its bracket.

    One such error is uniform over the bracket. Seeds that do not scatter fall in the same cell of
    the grid and share it, so it does not average out. Scatter of deviation σ dithers the grid: in
    cells of width h, the shared part of the variance shrinks about as exp(−(2πσ/h)²).
    """
    if not width.any():
        return 0.0
    error = weight * width / np.sqrt(12)
    independent, shared = error @ error, np.sum(np.bincount(size, error) ** 2)
    repeats = max(len(y) - (size.max() + 1), 1)
    scatter = np.sum((y - _group_means(y, size)) ** 2) / repeats / np.mean(width**2)
    # In units of h², rounded values scatter by σ/√π while σ is small.
    correlation = np.exp(-4 * np.pi**3 * scatter**2)
    return float(independent + correlation * (shared - independent))
