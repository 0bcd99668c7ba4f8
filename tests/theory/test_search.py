import numpy as np
import pytest

from emergence_jax.theory.search import bisection, bracket_of, next_round

GRID = np.unique(np.geomspace(1, 5000, 76).round()).tolist()


def bisected(threshold, guess):
    tried = []
    return bisection(GRID, lambda size: tried.append(size) or size >= threshold, guess), tried


def test_any_threshold_ends_between_two_neighbours_of_the_grid():
    for threshold, guess in np.exp(np.random.default_rng(0).uniform(0.1, np.log(5000), (200, 2))):
        high, tried = bisected(threshold, guess)
        low = GRID[GRID.index(high) - 1]
        assert low < threshold <= high and {low, high} <= set(tried)
        # It walks there by factors of up to 2, in strides that first have to grow.
        assert len(tried) <= 1.5 * abs(np.log2(threshold / guess)) + 7


def test_a_good_guess_needs_two_probes():
    assert len(bisected(1000, guess=1000)[1]) == 2


@pytest.mark.parametrize(("threshold", "ends"), [(1e9, (5000, np.inf)), (0, (0, 1))])
def test_a_threshold_outside_the_grid_has_an_open_end(threshold, ends):
    tried = np.array(bisected(threshold, guess=100)[1])
    assert bracket_of(tried, tried >= threshold) == ends


def test_outcomes_that_are_not_monotone_widen_the_bracket():
    passed = np.array([False, True, False, True, True])
    assert bracket_of(np.array([10.0, 20, 30, 40, 50]), passed) == (10, 40)


@pytest.mark.parametrize(
    ("outcomes", "direction"), [("+-++", -1), ("--+-", 1), ("-+-+", 0), ("--++", 0)]
)
def test_the_last_round_is_followed_by_another_only_beyond_an_open_end(outcomes, direction):
    values = np.array([90.0, 96, 104, 110])
    margin = np.array([np.inf if outcome == "+" else -np.inf for outcome in outcomes])
    found = next_round(values, margin, (1, 1000), 3, may_narrow=False)
    sides = set() if found is None else {int(x > 110) - int(x < 90) for x in found.values}
    assert sides == {direction} - {0}
    assert next_round(values, margin, (90, 110), 3, may_narrow=False) is None
