"""Thresholds from graded scores, and whether their intervals hold a planted exponent."""

import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.intervals import SCENARIOS, search, simulate
from emergence_jax.analysis import thresholds
from emergence_jax.theory.response import falls_again, implied_thresholds, margins


def test_members_on_a_logistic_rise_all_imply_its_threshold():
    values = np.geomspace(500, 2000, 15)
    margin = margins(expit(logit(0.95) + 9 * np.log(values / 1000)), 0.95)
    low, high, slope = implied_thresholds(values, margin)
    assert slope == pytest.approx(9, rel=1e-3)
    assert low[low == high] == pytest.approx(1000, rel=1e-3)
    assert (low < 1001).all()
    assert (high > 999).all()


def test_scores_of_all_or_nothing_imply_no_more_than_a_bracket():
    values = np.geomspace(500, 2000, 8)
    assert implied_thresholds(values, margins(np.where(values > 900, 1, 0.1), 0.95)) is None


@pytest.mark.parametrize(
    ("outcomes", "fall"), [("..xxxx..", 64), ("...xxxxx", np.inf), ("........", np.inf)]
)
def test_failures_above_a_stretch_that_passed(outcomes, fall):
    assert falls_again(2.0 ** np.arange(8), np.array(list(outcomes)) == "x") == fall


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "skewed, with a ceiling",
        "range ends below it",
        "best of 3, tied at small sizes",
        "onsets, a bound at the low end",
        "onsets, a bound at the high end",
        "onsets, some wide brackets",
    ],
)
def test_the_interval_holds_the_truth_in_90_to_99_percent(name):
    assert 0.9 <= simulate(SCENARIOS[name], 200)["holds the truth"] <= 0.99


def test_members_too_close_to_show_a_slope_borrow_one_and_keep_their_own_threshold():
    values = 1000 * np.exp([-0.02, -0.01, 0.0, 0.01, 0.02, 0.03])
    margin = 12 * np.log(values / 1000) + np.array([0.3, -0.5, 0.4, -0.3, 0.2, -0.1])
    assert implied_thresholds(values, margin) is None
    for borrowed in (8, 12, 18):
        low, high, _ = implied_thresholds(values, margin, borrowed)
        assert np.median(low[low == high]) == pytest.approx(1000, rel=0.03)
    assert implied_thresholds(values, np.where(margin > 0, 9.0, -9.0), 12) is None


@pytest.mark.parametrize(
    "name",
    [
        "error in percent, exponential",
        "accuracy in percent",
        "loss with a floor",
        "log-likelihood",
        "linear in the setting",
        "saturating",
    ],
)
def test_a_curved_response_does_not_shift_the_threshold(name):
    rng = np.random.default_rng(0)
    tried = [search(SCENARIOS[name], 20, 2000, rng) for _ in range(40)]
    value, low, high = np.transpose([thresholds.typical(thresholds.searched(x)) for x in tried])
    assert np.mean(value) == pytest.approx(2000, rel=0.015)
    assert np.mean((low <= 2000) & (high >= 2000)) >= 0.8  # 3 standard errors below 93%.
    assert np.median(high / low) < 1.15


@pytest.mark.parametrize(
    ("among", "level", "falls", "score", "margin"),
    [
        ([0.1, 1.0000001], 0.5, False, 0.75, np.log(3)),
        ([10, 99], 50, False, 75, np.log(3)),
        ([0.5, 80], 6, True, 2, np.log(3)),
        ([20, 4000], 100, False, 300, np.log(3)),
        ([-9, -0.5], -3, False, -1, np.log(3)),
        ([-9, -0.5], -1, True, -3, np.log(3)),
        ([-7, 4], 1, False, 3, 0.5),
        ([-7, 4], 0, True, -3.5, 1),
    ],
)
def test_a_score_has_one_margin_whatever_comes_with_it(among, level, falls, score, margin):
    for others in ([], [-1e6, 1e6, np.nan], among):
        found = margins([score, level, *others], level, falls, among)
        assert found[:2] == pytest.approx([margin, 0], abs=1e-5)
    worst, best, diverged = margins([-1e6, 1e6, np.nan], level, falls, among)
    assert (worst > 0, best > 0, diverged) == (falls, not falls, -np.inf)


def test_percentages_are_on_the_scale_of_shares():
    shares = np.array([0.2, 0.9, 0.97])
    assert margins(100 * shares, 95) == pytest.approx(margins(shares, 0.95))


@pytest.mark.parametrize(("level", "falls"), [(1, False), (100, False), (0, True), (0, False)])
def test_a_level_at_the_end_of_the_scale_can_be_reached(level, falls):
    short = level + (0.1 if falls else -0.1)
    assert list(margins([level, short], level, falls) >= 0) == [True, False]
    assert margins([level], level, falls) >= 0
