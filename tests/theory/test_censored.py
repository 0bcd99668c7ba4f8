import numpy as np
import pytest

from emergence_jax.theory.censored import fit_censored
from emergence_jax.theory.power_law import fit_power_law


def planted(seeds):
    x, seed = (a.ravel() for a in np.meshgrid([1.0, 2, 4, 8, 16], range(seeds)))
    return x, 3 * x**0.8 * np.random.default_rng(0).lognormal(0, 0.3, len(x)), seed


def test_without_bounds_it_is_the_plain_power_law():
    x, y, seed = planted(5)
    (law,) = fit_censored([x], y, [None] * len(x), seed).laws
    twin = fit_power_law(x, y, seeds=seed)
    for name in ("exponent", "ci_low", "ci_high", "prefactor"):
        assert getattr(law, name) == pytest.approx(getattr(twin, name))


def test_bounds_do_not_flatten_the_slope():
    x, y, seed = planted(60)
    censored = ["left" if value < 4 else "right" if value > 16 else None for value in y]
    clipped = np.clip(y, 4, 16)
    fit = fit_censored([x], clipped, censored, seed)
    assert fit.laws[0].ci_low < 0.8 < fit.laws[0].ci_high < fit.laws[0].ci_low + 0.2
    assert fit.scatter == pytest.approx(0.3, abs=0.04)
    assert fit_power_law(x, clipped).exponent < 0.6


def test_bounds_alone_fix_no_slope():
    assert (
        fit_censored([[1, 1, 2, 2]], [3, 4, 9, 9], [None, None, "right", "right"], [0, 1] * 2)
        is None
    )
    assert fit_censored([], [9], ["right"], [0]) is None
    assert fit_censored([[1, 4]], [1, 2], [None, None], [0, 0]).laws[0].ci_low is None
