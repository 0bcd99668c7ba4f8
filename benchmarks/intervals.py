"""How often the exponent's 95% interval holds the truth, in simulated searches.

    python -m benchmarks.intervals --trials 1000

No model is trained. A member's score is a noisy function of its distance from a planted threshold.
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from emergence_jax.analysis import thresholds
from emergence_jax.theory.response import margins
from emergence_jax.theory.search import FIRST_REACH, next_round

EXPONENT, LEVEL, SIZES = 2.2, 0.95, (18, 23, 29, 36)
_TEST_ITEMS = 1000

# The mean score, from the logarithm of the value over the threshold, and the size.
Response = Callable[[np.ndarray, int], np.ndarray]


def logistic(distance: np.ndarray, n: int) -> np.ndarray:
    """It sharpens with n, as that of 2-Hop does."""
    return expit(logit(LEVEL) + n / 2 * distance)


def skewed(distance: np.ndarray, n: int) -> np.ndarray:
    """A Weibull rise from chance to a ceiling of 0.99."""
    chance = 1 / n
    at_level = -np.log1p(-(LEVEL - chance) / (0.99 - chance))
    return chance - (0.99 - chance) * np.expm1(-at_level * np.exp(n / 6 * distance))


def probit(distance: np.ndarray, n: int) -> np.ndarray:
    return ndtr(ndtri(LEVEL) + n / 4 * distance)


def jump(distance: np.ndarray, n: int) -> np.ndarray:
    """All or nothing, so that a score says no more than pass or fail."""
    return np.where(distance >= 0, 1, 1 / n)


class Scenario(NamedTuple):
    response: Response
    scatter: float = 0.04  # Of the logarithm of a member's own threshold.
    highest: float = 50_000  # Where the range ends.
    # For each tuned value, how far its log threshold lies above the best one's, at each size.
    handicaps: tuple[tuple[float, ...], ...] = ((0, 0, 0, 0),)
    rounds: int = 3
    probes: int = 6
    guess_error: float | None = None  # Of the logarithm of `search.start`. None: there is no guess.


SCENARIOS = {
    "logistic": Scenario(logistic),
    "2 rounds of 3 from a guess": Scenario(logistic, rounds=2, probes=3, guess_error=0.08),
    "probit": Scenario(probit),
    "skewed, with a ceiling": Scenario(skewed),
    "all or nothing": Scenario(jump),
    "all or nothing, widely scattered": Scenario(jump, scatter=0.25),
    "range ends at the largest threshold": Scenario(logistic, highest=2 * SIZES[-1] ** EXPONENT),
    "range ends below it": Scenario(logistic, highest=1.5 * SIZES[-1] ** EXPONENT),
    "best of 3, tied at small sizes": Scenario(
        logistic, handicaps=((0, 0, 0.1, 0.3), (0, 0, 0, 0), (0, 0.02, 0.2, 0.4))
    ),
    "best of 3, which changes": Scenario(
        logistic, handicaps=((0, 0, 0.1, 0.3), (0.1, 0.01, 0, 0.05), (0.3, 0.2, 0.02, 0))
    ),
}


def search(scenario: Scenario, n: int, truth: float, rng: np.random.Generator) -> pd.DataFrame:
    """The members of one size, from rounds like those of the study `scaling`."""
    between = 100 * rng.uniform(1, 3), scenario.highest
    values, margin, done = np.zeros(0), np.zeros(0), 1
    following = np.geomspace(*between, scenario.probes)
    if scenario.guess_error:
        guess = truth * rng.lognormal(0, scenario.guess_error)
        following = np.geomspace(guess / FIRST_REACH, guess * FIRST_REACH, scenario.probes)
    while True:
        distance = np.log(following / truth) + rng.normal(0, scenario.scatter, scenario.probes)
        scores = rng.binomial(_TEST_ITEMS, scenario.response(distance, n)) / _TEST_ITEMS
        values, margin = np.append(values, following), np.append(margin, margins(scores, LEVEL))
        found = next_round(values, margin, between, scenario.probes, done != scenario.rounds)
        if found is None:
            break
        following, done = found.values, done + found.narrows
    seeds = rng.integers(2**31, size=len(values))
    probes = {"value": values, "margin": margin, "member_seed": seeds, "search": seeds[0]}
    return pd.DataFrame(probes)


def trial(scenario: Scenario, rng: np.random.Generator) -> dict[str, Any]:
    tried = {
        (n, number): search(scenario, n, 2 * n**EXPONENT * np.exp(handicap), rng)
        for number, handicaps in enumerate(scenario.handicaps)
        for n, handicap in zip(SIZES, handicaps, strict=True)
    }
    found = zip(tried, thresholds.searched_sizes(list(tried.values())), strict=True)
    rows = pd.concat(size.assign(n=n, tuned=number) for (n, number), size in found)
    tuned = len(scenario.handicaps) > 1
    fit = thresholds.fit_frontier(rows, ["n"], ["tuned"]) if tuned else thresholds.fit(rows, ["n"])
    assert fit
    best = thresholds.frontier(rows, ["n"], ["tuned"]) if tuned else rows
    return asdict(fit.laws[0]) | {"bends": thresholds.bend(best, ["n"], "n") is not None}


def simulate(scenario: Scenario, trials: int, seed: int = 0) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    laws = pd.DataFrame(trial(scenario, rng) for _ in range(trials))
    low, high = laws["ci_low"].astype(float), laws["ci_high"].astype(float)
    return {
        "holds the truth": ((low <= EXPONENT) & (high >= EXPONENT)).mean(),
        "median half-width": (high - low).median() / 2,
        "bias": laws["exponent"].mean() - EXPONENT,
        "false bends": laws["bends"].mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name, scenario in SCENARIOS.items():
        found = simulate(scenario, arguments.trials, arguments.seed)
        figures = ", ".join(f"{key} {value:.3f}" for key, value in found.items())
        print(f"{name}: {figures}", flush=True)
