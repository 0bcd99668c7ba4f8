import numpy as np
import pytest
from scipy import stats

from emergence_jax.errors import UsageError
from emergence_jax.theory.power_law import fit_power_law, local_slopes


def test_one_line_equals_ordinary_regression():
    x = np.array([10, 14, 20, 28, 40, 56])
    y = 3 * x**2.2 * np.exp(np.random.default_rng(0).normal(0, 0.1, 6))
    fit, line = fit_power_law(x, y), stats.linregress(np.log(x), np.log(y))
    half = stats.t.ppf(0.975, 4) * line.stderr
    assert (fit.ci_low, fit.ci_high) == pytest.approx((line.slope - half, line.slope + half))
    assert fit.prefactor == pytest.approx(np.exp(line.intercept))


def test_seeds_give_the_t_interval_of_their_own_slopes():
    x, slopes = np.array([12, 17, 24]), np.array([2.1, 2.3, 2.2, 2.6])
    y = np.array([[1], [5], [2], [9]]) * x ** slopes[:, None]
    fit = fit_power_law(np.tile(x, 4), y.ravel(), seeds=np.repeat(list("abcd"), 3))
    expected = stats.t.interval(0.95, 3, slopes.mean(), stats.sem(slopes))
    assert (fit.ci_low, fit.ci_high) == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(12, 17, 24), (12, 17, 24, 34)])
@pytest.mark.parametrize(
    ("noise", "seed_offset", "seed_slope"),
    [(0, 0, 0), (0.01, 0, 0), (0.03, 0, 0), (0.1, 0, 0), (0.03, 0.1, 0), (0.03, 0.05, 0.15)],
)
def test_interval_holds_the_truth_in_90_to_99_percent(sizes, noise, seed_offset, seed_slope):
    """Three seeds, and brackets on a fixed geometric grid with cells 12% wide."""
    rng, cell = np.random.default_rng(0), np.log(1.12)
    x, seed = np.tile(sizes, 3), np.repeat(range(3), len(sizes))
    held = []
    for _ in range(600):
        truth = rng.uniform(2, 2.6)
        y = rng.uniform(0, 1) + (truth + rng.normal(0, seed_slope, 3)[seed]) * np.log(x)
        y += rng.normal(0, seed_offset, 3)[seed] + rng.normal(0, noise, len(x))
        low = np.floor(y / cell) * cell
        fit = fit_power_law(x, np.exp(low), np.exp(low + cell), seeds=seed)
        held.append(fit.ci_low <= truth <= fit.ci_high)
    assert 0.90 <= np.mean(held) <= 0.99


def test_two_points_have_no_interval():
    fit = fit_power_law([2, 4], [3, 12])
    assert (fit.exponent, fit.ci_low, fit.ci_high) == (pytest.approx(2), None, None)


def test_local_slopes_show_a_bend():
    slopes = local_slopes([4, 1, 2], [16, 1, 2])
    assert [(s.x_low, s.x_high) for s in slopes] == [(1, 2), (2, 4)]
    assert [s.fit.exponent for s in slopes] == pytest.approx([1, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 0]), "index 1"),
        (([1, np.nan], [1, 2]), "index 1"),
        (([3, 3], [1, 2]), "two different"),
        (([1, 2], [1, 2, 3]), "same length"),
        (([1, 2], [2, 2], [1, 3]), "index 0"),
    ],
)
def test_bad_values(arguments, message):
    with pytest.raises(UsageError, match=message):
        fit_power_law(*arguments)
