import numpy as np
import pytest

from emergence_jax.theory.search import bracket, geometric_grid, next_round, next_sizes, search

GRID = geometric_grid(1.12, 5000)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_any_threshold_ends_between_two_neighbours_of_the_grid(count):
    rng = np.random.default_rng(0)
    for threshold, guess in np.exp(rng.uniform(0.1, np.log(5000), (200, 2))):
        outcomes, rounds = {}, 0
        while sizes := next_sizes(GRID, outcomes, guess, count):
            assert len(sizes) <= count
            outcomes |= {size: size >= threshold for size in sizes}
            rounds += 1
        low, high = bracket(outcomes)
        assert low < threshold <= high == GRID[GRID.index(low) + 1]
        assert rounds <= 2 * np.log2(len(GRID)) + 2


def test_a_good_guess_needs_two_probes():
    assert len(search(GRID, lambda size: size >= 1000, guess=1000)) == 2


def test_a_target_that_is_never_reached_has_no_upper_end():
    assert bracket(search(GRID, lambda size: False, guess=100)) == (5000, None)
    assert bracket(search(GRID, lambda size: True, guess=100)) == (None, 1)


def test_outcomes_that_are_not_monotone_widen_the_bracket():
    assert bracket({10: False, 20: True, 30: False, 40: True, 50: True}) == (10, 40)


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
