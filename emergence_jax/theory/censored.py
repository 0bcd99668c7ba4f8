"""Power laws through crossings, of which some are known only to lie beyond a bound.

Dropping the members that never cross would flatten the slope, and so would taking their bound for
their value. Here log y is normal around a plane in the log sizes, and a bound counts by the chance
of lying beyond it (Tobin, 1958). Without bounds that is least squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_ndtr

from emergence_jax.theory.estimate import jackknife
from emergence_jax.theory.power_law import PowerLaw

_SIDES = {"left": -1, "right": 1}


class CensoredFit(NamedTuple):
    laws: list[PowerLaw]  # One exponent for each size. They share the prefactor.
    prefactor: float
    scatter: float  # The deviation of log y around the fit.


def fit_censored(
    sizes: Sequence[ArrayLike], y: ArrayLike, censored: Sequence[str | None], seeds: ArrayLike
) -> CensoredFit | None:
    """Fits y = prefactor · Π sizeᵢ^cᵢ, or gives None if the exact values do not fix every cᵢ.

    `censored` is as in `transitions.Crossing`. With no sizes, the prefactor is the typical y.
    """
    values = np.asarray(y, float)
    known = np.isfinite(values) & (values > 0)
    design = np.column_stack([np.ones(len(values)), *np.log(np.asarray(sizes, float))])[known]
    target = np.log(values[known])
    side = np.array([_SIDES.get(str(one), 0) for one in censored], int)[known]
    names, seed = np.unique(np.asarray(seeds)[known], return_inverse=True)

    def statistic(kept: np.ndarray) -> np.ndarray:
        rows = np.isin(seed, kept)
        return _solve(design[rows], target[rows], side[rows])

    offset, *slopes, scatter = jackknife(statistic, len(names))
    if np.isnan(offset.value):
        return None
    prefactor, method = float(np.exp(offset.value)), f"jackknife interval over {len(names)} seeds"
    method += f", with {np.count_nonzero(side)} of {len(side)} values censored" * bool(side.any())
    laws = [
        PowerLaw(value, low, high, prefactor, method)
        if np.isfinite(low)
        else PowerLaw(value, None, None, prefactor, "too few seeds for an interval")
        for value, low, high in slopes
    ]
    return CensoredFit(laws, prefactor, scatter.value)


def _solve(
    design: Float[np.ndarray, "N K"], target: Float[np.ndarray, " N"], side: Float[np.ndarray, " N"]
) -> Float[np.ndarray, " K+1"]:
    """The weights, then the deviation."""
    exact, count = side == 0, design.shape[1]
    if exact.sum() < count or np.linalg.matrix_rank(design[exact]) < count:
        return np.full(count + 1, np.nan)
    weights = np.linalg.lstsq(design, target)[0]
    deviation = np.std(target - design @ weights)
    if exact.all():
        return np.append(weights, deviation)

    def cost(guess: np.ndarray) -> float:
        """Convex in weights ÷ deviation and 1 ÷ deviation."""
        z = guess[-1] * target - design @ guess[:-1]
        bounds = log_ndtr(-(side * z)[~exact]).sum()
        return z[exact] @ z[exact] / 2 - exact.sum() * np.log(guess[-1]) - bounds

    start = np.append(weights, 1) / max(deviation, 0.01)
    limits = [(None, None)] * count + [(1e-3, 1e3)]
    best = minimize(cost, start, jac="3-point", bounds=limits, tol=1e-13).x
    return np.append(best[:-1], 1) / best[-1]
