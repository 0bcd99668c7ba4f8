"""Brackets and bounds count by their likelihood, and a law that misses its points says so."""

import numpy as np
import pytest
from scipy import optimize, stats

from emergence_jax.theory.power_law import fit_law, typical_value
from emergence_jax.theory.tobit import regress


def test_the_regression_is_the_maximum_of_the_plain_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    y = 1 + 2 * x + rng.normal(0, 0.7, 40)
    low, high = np.floor(y), np.floor(y) + 1
    low[:8], high[8:16] = -np.inf, np.inf
    low[-8:] = high[-8:] = y[-8:]

    def loss(p):
        law = stats.norm(p[0] + p[1] * x, np.exp(p[2]))
        return -np.log(np.where(low == high, law.pdf(y), law.cdf(high) - law.cdf(low))).sum()

    best = optimize.minimize(loss, [1, 2, 0]).x
    found = regress(np.column_stack([np.ones(40), x]), low, high)
    assert [*found.weights, np.log(found.deviation)] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("start", [1e-2, 1e-9, 1e-200])
def test_a_wide_bracket_says_no_more_than_a_bound(start):
    n = np.repeat([3, 9, 27], 2)
    low, high = np.array([start, 8, 60, 80, 640, 700]), np.array([10, 12, 80, 100, 800, 900])
    bound = np.where(low == start, 0, low)
    wide, open_end = (fit_law([n], ends, high).laws[0] for ends in (low, bound))
    assert wide.exponent == pytest.approx(open_end.exponent, abs=0.01)
    assert wide.ci_low < 2 < wide.ci_high < wide.ci_low + 0.7
    assert typical_value([start, 70, 90], [100, 90, 110]).value == pytest.approx(88, abs=3)


@pytest.mark.parametrize("seeds", [2, 3, 20])
@pytest.mark.parametrize("paired", [True, False])
def test_seeds_in_the_same_coarse_brackets_beside_a_bound_hold_the_truth(seeds, paired):
    n = np.tile([50, 100, 200], seeds)
    low = n // 80 * 80.0
    names = np.arange(len(n)) // 3 if paired else None
    fit = fit_law([n], low, low + 80, seeds=names)
    assert 0.3 < fit.laws[0].ci_low < 1 < fit.laws[0].ci_high < 1.7
    assert fit.misfit is None


def members(means, rng, scatter=0.03):
    n = np.repeat([10, 15, 22, 33], 8)
    return n, n**2 * np.exp(np.repeat(means, 8) + rng.normal(0, scatter, len(n)))


def test_sizes_off_the_law_by_more_than_their_members_scatter_count_once_each():
    n, y = members([0.05, -0.1, 0.1, -0.05], np.random.default_rng(0))
    fit = fit_law([n], y)
    line = stats.linregress(np.log(n[::8]), np.log(y).reshape(4, 8).mean(axis=1))
    half = stats.t.ppf(0.975, 2) * line.stderr
    assert fit.laws[0].estimate == pytest.approx(line.slope + np.array([0, -half, half]))
    assert "does not fit" in fit.misfit.sentence


def test_the_interval_of_a_smooth_curve_covers_its_local_exponents():
    x = np.geomspace(1, 100, 60)
    fit = fit_law([x], x ** (1 + 0.05 * np.log(x)))
    assert fit.laws[0].estimate[1:] == pytest.approx((1, 1 + 0.1 * np.log(100)))
    assert "floor" in fit.misfit.sentence
    assert "floor" not in fit_law([x], x ** (1 - 0.05 * np.log(x))).misfit.sentence


def test_a_bound_that_the_law_breaks_is_a_misfit():
    n = np.repeat([10, 15, 22, 33], 3)
    y = n**2 * np.tile([0.97, 1, 1.03], 4) * np.where(n == 33, 2, 1)
    assert fit_law([n], y, np.where(n == 33, np.inf, y)).misfit
    assert not fit_law([n], np.where(n == 33, y / 4, y), np.where(n == 33, np.inf, y)).misfit


@pytest.mark.parametrize("design", ["repeats", "paired seeds", "no repeats"])
def test_true_laws_seldom_raise_the_alarm(design):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(800):
        n, y = members([0] * 4, rng)
        seeds = np.arange(32) % 8 if design == "paired seeds" else None
        if design == "paired seeds":
            y *= rng.lognormal(0, 0.3, 8)[seeds]
        elif design == "no repeats":
            spread = rng.uniform(1, 2, 32)
            n, y = n * spread, y * spread**2
        alarms.append(fit_law([n], y, seeds=seeds).misfit is not None)
    assert np.mean(alarms) <= 0.06


def test_a_law_that_is_exact_but_for_its_digits_fits():
    x = np.repeat(np.arange(1.0, 9), 2)
    assert fit_law([x], np.round(x**1.7, 4)).misfit is None
