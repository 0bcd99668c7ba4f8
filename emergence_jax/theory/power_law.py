"""Power laws y = prefactor · Π sizeᵢ^cᵢ, fitted to exact values, brackets and bounds.

An exponent is a slope on log axes. Its interval is the widest that three errors give: the scatter
between seeds, the unknown place of each y within its bracket, and any misfit of the law.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from emergence_jax.errors import UsageError
from emergence_jax.theory.estimate import CONFIDENCE, Estimate
from emergence_jax.theory.misfit import Misfit, find_misfit
from emergence_jax.theory.tobit import LEAST_DEVIATION, Regression, plausible_weights, regress

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int
    from numpy.typing import ArrayLike

_QUANTILE = (1 + CONFIDENCE) / 2
# The least scatter, in widths of a bracket. A fit takes enough to centre the law among all those
# that pass through every bracket. The test of fit takes next to none, so that any of them fits.
_CENTRING, _TESTING = 0.3, 0.01
_SPARE = 4  # Rows beyond one for each weight, with which brackets can show that scatter is small.
_WIDE = 3.0  # The logarithm of a factor of 20.


@dataclass(frozen=True)
class PowerLaw:
    """A fit with the 95% interval of its exponent, which is None where nothing measures noise."""

    exponent: float
    ci_low: float | None
    ci_high: float | None
    prefactor: float
    method: str

    @property
    def estimate(self) -> Estimate:
        """The exponent, with NaN for the ends of a missing interval."""
        return Estimate(*np.array([self.exponent, self.ci_low, self.ci_high], float).tolist())


@dataclass(frozen=True)
class LocalSlope:
    """The power law between two neighbouring sizes."""

    x_low: float
    x_high: float
    fit: PowerLaw


class Fit(NamedTuple):
    laws: list[PowerLaw]  # One exponent for each size. They share the prefactor.
    prefactor: float
    scatter: float  # The deviation of log y around the fit.
    misfit: Misfit | None = None  # None if the law fits its points. See `Misfit.sentence`.


class _Rows(NamedTuple):
    """N observations of K sizes, in logarithms."""

    sizes: Float[np.ndarray, "N K"]
    low: Float[np.ndarray, " N"]
    high: Float[np.ndarray, " N"]
    seed: Int[np.ndarray, " N"]
    point: Int[np.ndarray, " N"]  # Equal for rows of equal sizes.

    @property
    def known(self) -> Bool[np.ndarray, " N"]:
        """The rows that are no bounds."""
        return np.isfinite(self.high - self.low)

    @property
    def design(self) -> Float[np.ndarray, "N 1+K"]:
        return np.column_stack([np.ones(len(self.low)), self.sizes - self.sizes.mean(axis=0)])

    def least_scatter(self, share: float) -> float:
        """That share of the least width at which the brackets fix every exponent."""
        design, width = self.design, self.high - self.low
        widths = np.unique(width[self.known])
        enough = bisect.bisect_left(
            widths, design.shape[1], key=lambda most: np.linalg.matrix_rank(design[width <= most])
        )
        return max(share * widths[: enough + 1].max(initial=0), LEAST_DEVIATION)

    def measured(self, scatter: float) -> Bool[np.ndarray, " N"]:
        """The rows that can show this scatter: no bounds, nor brackets as wide as to act as one."""
        return self.high - self.low < max(_WIDE, 10 * scatter)

    def regress(self) -> Regression | None:
        if not self.known.any():
            return None
        return regress(self.design, self.low, self.high, self.least_scatter(_CENTRING))


def fit_law(
    sizes: Sequence[ArrayLike],
    low: ArrayLike,
    high: ArrayLike | None = None,
    *,
    seeds: ArrayLike | None = None,
    test_fit: bool = True,
) -> Fit | None:
    """Fits y = prefactor · Π sizeᵢ^cᵢ, where each y is known to lie between `low` and `high`.

    Args:
        sizes: A column for each size, with an entry for each observation.
        low: The value itself, a bracket's lower end, or 0 if only an upper bound is known.
        high: The upper end, or infinity if only a lower bound is known. None: all are exact.
        seeds: Observations with one seed belong together. Where two or more seeds each span
            several sizes, the interval is Student's t over seeds. Otherwise t comes from the
            residuals.
        test_fit: Whether to look for a misfit, and widen the intervals to cover one.

    Returns:
        Each size's exponent with its 95% interval. None if the observations that are no bounds
        leave an exponent open, as when a size never varies or two vary only together.

    >>> fit = fit_law([[10, 20, 40, 80]], [100, 400, 1500, 5000], [100, 400, 1700, np.inf])
    >>> round(fit.laws[0].exponent, 1)
    2.0
    """
    rows = _rows(sizes, low, high, seeds)
    if (found := rows.regress()) is None:
        return None
    if not (count := len(sizes)):
        return Fit([], float(np.exp(found.weights[0])), found.deviation)
    design, total, bounds = rows.design, len(rows.low), int(np.sum(~rows.known))

    # Each seed gets an offset of its own, where the seeds still fix every exponent then.
    within = np.column_stack([u - _group_means(u, rows.seed) for u in rows.sizes.T])
    spans = np.bincount(np.unique(np.stack([rows.seed, rows.point]), axis=1)[0]) > 1
    by_seed = spans.sum() > 1 and np.linalg.matrix_rank(within, tol=1e-9) == count
    centred = within if by_seed else design[:, 1:]
    weights = np.linalg.pinv(centred)  # An exponent is this weighted sum of the expected y.
    shift = weights @ found.residuals * (not bounds)  # 0 unless seeds lack some sizes.
    exponents, residuals = found.weights[1:] + shift, found.residuals - design[:, 1:] @ shift
    offsets = _group_means(residuals, rows.seed) * by_seed

    if by_seed:
        # The cluster-robust variance CR2: with no cell missing, that of the seeds' mean slope.
        pull = np.linalg.pinv((centred.T * found.information) @ centred) @ centred.T
        influence = found.influence[:, 1:].T if bounds else pull * residuals
        errors = np.array([np.bincount(rows.seed, each) for each in influence])
        shares = np.array([np.bincount(rows.seed, w**2) / (w @ w) for w in weights])
        variances = np.sum(errors**2 / np.maximum(1 - shares, 1e-9), axis=1)
        freedom = int(spans.sum()) - 1 if (shares < 1 - 1e-9).all() else 0
        method = f"t interval over {spans.sum()} seeds"
    else:
        variances, freedom = _residual_variances(rows, found)
        variances = variances[1:]
        method = f"t interval on the residuals of {total} points"
    if bounds:
        method += f", with {bounds} of {total} values censored"
    if (rows.high > rows.low)[rows.known].any():
        method += ", no narrower than the brackets allow"
    halves = _half_widths(rows, found, _student(variances, freedom))

    misfit, fitted = None, design @ found.weights
    if test_fit and ((fitted < rows.low) | (fitted > rows.high)).any():
        ends, spent = (rows.low - offsets, rows.high - offsets), by_seed * (len(spans) - 1)
        misfit = find_misfit(design, *ends, rows.point, rows.least_scatter(_TESTING), spent)
    if misfit:
        # Repeats do not average a misfit away, so each point counts as one observation.
        misses = np.bincount(rows.point, residuals - offsets) / np.bincount(rows.point)
        left = len(misses) - count - 1
        leverage = np.array([np.sum(np.bincount(rows.point, w) ** 2) for w in weights])
        between = _student(leverage * (misses @ misses) / left, left)
        halves = np.maximum(np.maximum(halves, between), misfit.drift)
        method += ", widened for the misfit"

    prefactor, laws = float(np.exp(found.weights[0] - rows.sizes.mean(axis=0) @ exponents)), []
    for exponent, half in zip(exponents.tolist(), halves.tolist(), strict=True):
        if freedom:
            laws.append(PowerLaw(exponent, exponent - half, exponent + half, prefactor, method))
        else:
            why = "two points" if total == 2 else "too few points"
            laws.append(PowerLaw(exponent, None, None, prefactor, f"{why}, so no interval"))
    return Fit(laws, prefactor, found.deviation, misfit)


def typical_value(low: ArrayLike, high: ArrayLike) -> Estimate:
    """The geometric mean of independent observations, with its interval. NaN if all are bounds.

    Args:
        low, high: The bracket of each observation, as in `fit_law`.

    Example:
        >>> round(typical_value([2, 8], [2, 8]).value)
        4
    """
    rows = _rows([], low, high, None)
    if (found := rows.regress()) is None:
        return Estimate(np.nan, np.nan, np.nan)
    half = _half_widths(rows, found, _student(*_residual_variances(rows, found))).item()
    return Estimate(*np.exp(found.weights[0] + np.array([0, -half, half])).tolist())


def fit_power_law(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None = None, *, seeds: ArrayLike | None = None
) -> PowerLaw:
    """`fit_law` for one size and no bounds.

    Args:
        x: The sizes, of which at least two must differ.
        low: Each y, or with `high` the lower end of its bracket.
        high: The upper ends.
        seeds: As in `fit_law`.

    Returns:
        The exponent with its 95% interval, and the prefactor.

    >>> round(fit_power_law([10, 20, 40], [100, 410, 1600]).exponent, 2)
    2.0
    """
    sizes, lows, highs, seed = _observations(x, low, high, seeds)
    if (fit := fit_law([sizes], lows, highs, seeds=seed)) is None:
        raise UsageError("A power law needs at least two different values of x. Add another size.")
    return fit.laws[0]


def local_slopes(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None = None, *, seeds: ArrayLike | None = None
) -> list[LocalSlope]:
    """`fit_power_law`, with the same arguments, between each two neighbouring sizes.

    Returns:
        The slopes from the smallest size up. A trend in them shows that the curve bends.

    >>> [round(slope.fit.exponent, 2) for slope in local_slopes([1, 2, 4], [1, 2, 8])]
    [1.0, 2.0]
    """
    sizes, lows, highs, seed = _observations(x, low, high, seeds)
    fit_power_law(sizes, lows, highs)  # It refuses a single size.
    slopes = []
    for small, large in itertools.pairwise(np.unique(sizes).tolist()):
        at = (sizes == small) | (sizes == large)
        fit = fit_power_law(sizes[at], lows[at], highs[at], seeds=seed[at])
        slopes.append(LocalSlope(small, large, fit))
    return slopes


def _columns(
    sizes: Sequence[ArrayLike], low: ArrayLike, high: ArrayLike | None, seeds: ArrayLike | None
) -> list[np.ndarray]:
    lows = np.asarray(low, float)
    highs = lows if high is None else np.asarray(high, float)
    names = np.zeros(lows.shape) if seeds is None else np.asarray(seeds)
    columns = [*(np.asarray(size, float) for size in sizes), lows, highs, names]
    if lows.ndim != 1 or any(column.shape != lows.shape for column in columns):
        raise UsageError("x, low, high and seeds must be flat lists of the same length.")
    return columns


def _observations(
    x: ArrayLike, low: ArrayLike, high: ArrayLike | None, seeds: ArrayLike | None
) -> list[np.ndarray]:
    columns = _columns([x], low, high, seeds)
    for name, values in zip("xyy", columns, strict=False):
        _check_positive(name, values)
    return columns


def _rows(
    sizes: Sequence[ArrayLike], low: ArrayLike, high: ArrayLike | None, seeds: ArrayLike | None
) -> _Rows:
    *columns, lows, highs, names = _columns(sizes, low, high, seeds)
    above, below = highs == np.inf, lows == 0
    for column in columns:
        _check_positive("x", column)
    _check_positive("y", np.where(below & (highs > 0), 1, lows))
    _check_positive("y", np.where(above, 1, highs))
    if (lows > highs).any():
        i = np.argmax(lows > highs)
        raise UsageError(f"The bracket at index {i} runs from {lows[i]:g} down to {highs[i]:g}.")
    kept = ~(above & below)  # From 0 to infinity says nothing.
    with np.errstate(divide="ignore"):
        start, end = np.log([lows[kept], highs[kept]])
    logs = np.log(np.reshape(columns, (len(columns), len(lows))).T[kept])
    seed = np.unique(names[kept], return_inverse=True)[1]
    point = np.unique(logs, axis=0, return_inverse=True)[1].ravel() if columns else 0 * seed
    return _Rows(logs, start, end, seed, point)


def _check_positive(name: str, values: Float[np.ndarray, " N"]) -> None:
    bad = ~(np.isfinite(values) & (values > 0))
    if bad.any():
        raise UsageError(
            f"{name} is {values[bad.argmax()]:g} at index {bad.argmax()}. A power law needs "
            "finite, positive values."
        )


def _student(variances: Float[np.ndarray, " K"], freedom: int) -> Float[np.ndarray, " K"]:
    """Half-widths, which are NaN without a degree of freedom."""
    return special.stdtrit(freedom, _QUANTILE) * np.sqrt(variances)


def _residual_variances(rows: _Rows, found: Regression) -> tuple[Float[np.ndarray, " 1+K"], int]:
    """The weights' variances from the scatter that was seen, and their degrees of freedom."""
    measured = rows.measured(found.deviation)
    freedom = max(int(measured.sum()) - len(found.weights), 0)
    # The fitted deviation holds the least that was assumed too, and this share takes that out.
    seen = found.residuals @ found.residuals + LEAST_DEVIATION**2
    share = seen / found.deviation**2 / found.information.sum()
    variances = np.diag(found.covariance) * share * measured.sum() / max(freedom, 1)
    low, high, design = rows.low[measured], rows.high[measured], rows.design[measured]
    if 0 < freedom < _SPARE and (low < high).any():
        # A line may pass through so few brackets by luck. How their middles scatter counts too.
        pull, middles = np.linalg.pinv(design), (low + high) / 2
        misses = middles - design @ pull @ middles
        variances = np.maximum(variances, np.sum(pull**2, axis=1) * (misses @ misses) / freedom)
    return variances, freedom


def _group_means(
    values: Float[np.ndarray, " N"], group: Int[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    return (np.bincount(group, values) / np.bincount(group))[group]


def _half_widths(
    rows: _Rows, found: Regression, scatter: Float[np.ndarray, " K"]
) -> Float[np.ndarray, " K"]:
    """Those of the last K weights, from their `scatter` or from where in its bracket each y lies.

    Seeds that fall in the same bracket show no scatter, yet share the second error. The wider of
    the two counts, not their sum: where seeds do scatter, that holds the rounding too.
    """
    if (small := rows.least_scatter(_CENTRING)) == LEAST_DEVIATION:
        return scatter
    drawn, chance = plausible_weights(rows.design, rows.low, rows.high, found, small)
    distance = np.abs(drawn - found.weights)[:, -len(scatter) :]
    rounding = np.quantile(distance, CONFIDENCE, axis=0, weights=chance, method="inverted_cdf")
    # If enough rows show that the scatter is small, the sample has allowed for it already.
    spare = rows.measured(found.deviation).sum() - len(found.weights)
    return (
        rounding if found.deviation < small and spare >= _SPARE else np.maximum(scatter, rounding)
    )
