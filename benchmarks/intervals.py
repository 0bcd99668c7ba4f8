"""How often 95% intervals hold the truth, in simulated searches and onsets.

    python -m benchmarks.intervals --trials 1000

No model is trained. A member's score is a noisy function of its distance from a planted threshold,
and an onset is known only to lie between two evaluations.
"""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from benchmarks import settling
from emergence_jax.analysis import thresholds
from emergence_jax.theory.response import margins
from emergence_jax.theory.search import FIRST_REACH, next_round

EXPONENT, LEVEL, SIZES = 2.2, 0.95, (18, 23, 29, 36)
_ONSET_SIZES, _TEST_ITEMS = (5, 10, 20, 40), 1000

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


class Metric(NamedTuple):
    """A score that is no share, from a member's value over its own threshold."""

    score: Callable[[np.ndarray], np.ndarray]
    falls: bool = False
    noise: float = 0  # Added to each score.


class Scenario(NamedTuple):
    response: Response | Metric
    scatter: float = 0.04  # Of the logarithm of a member's own threshold.
    highest: float = 50_000  # Where the range ends.
    # For each tuned value, how far its log threshold lies above the best one's, at each size.
    handicaps: tuple[tuple[float, ...], ...] = ((0, 0, 0, 0),)
    rounds: int = 3
    probes: int = 6
    guess_error: float | None = None  # Of the logarithm of `search.start`. None: there is no guess.


class Onsets(NamedTuple):
    """Evaluations at multiples of a step, which is given as a share of the smallest onset."""

    every: tuple[float, float]  # The step is drawn between these.
    cut: bool = False  # Whether training ends somewhere between the two largest onsets.
    wide: float = 0  # The share of brackets whose lower end is 1e-6 of what it could be.
    scatter: float = 0.04
    seeds: int = 3
    paired: bool = True  # Whether the same seeds serve at each size.


SCENARIOS: dict[str, Scenario | Onsets] = {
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
    "error in percent, exponential": Scenario(Metric(lambda x: 100 * 0.05**x, falls=True)),
    "accuracy in percent": Scenario(Metric(lambda x: 100 - 90 * (1 / 9) ** x, noise=0.3)),
    "loss with a floor": Scenario(Metric(lambda x: 1.7 + 0.1 / x, falls=True, noise=0.002)),
    "log-likelihood": Scenario(Metric(lambda x: -0.5 - 0.2 / x**2, noise=0.005)),
    "linear in the setting": Scenario(Metric(lambda x: 30 * x - 20, noise=0.5)),
    "saturating": Scenario(Metric(lambda x: 7 * np.tanh(1.5 * x), noise=0.02)),
    "onsets on a fine grid": Onsets((0.05, 0.2)),
    "onsets on a coarse grid": Onsets((0.4, 0.9)),
    "onsets, a bound at the low end": Onsets((1, 2)),
    "onsets, a bound at the low end, 25% scatter": Onsets((1, 2), scatter=0.25),
    "onsets, a bound at the high end": Onsets((0.4, 0.9), cut=True),
    "onsets, bounds at both ends, unpaired": Onsets((1, 2), cut=True, paired=False),
    "onsets, some wide brackets": Onsets((0.2, 0.6), wide=0.25, scatter=0.1),
}


def search(scenario: Scenario, n: int, truth: float, rng: np.random.Generator) -> pd.DataFrame:
    """The members of one size, from rounds like those of the study `scaling`."""
    between = 100 * rng.uniform(1, 3), scenario.highest
    values, scores, done, response = np.zeros(0), np.zeros(0), 1, scenario.response
    following = np.geomspace(*between, scenario.probes)
    if scenario.guess_error:
        guess = truth * rng.lognormal(0, scenario.guess_error)
        following = np.geomspace(guess / FIRST_REACH, guess * FIRST_REACH, scenario.probes)
    while True:
        distance = np.log(following / truth) + rng.normal(0, scenario.scatter, scenario.probes)
        if isinstance(response, Metric):
            level, falls = response.score(np.ones(1)).item(), response.falls
            new = rng.normal(response.score(np.exp(distance)), response.noise)
        else:
            level, falls = LEVEL, False
            new = rng.binomial(_TEST_ITEMS, response(distance, n)) / _TEST_ITEMS
        values, scores = np.append(values, following), np.append(scores, new)
        margin = margins(scores, level, falls)
        found = next_round(values, margin, between, scenario.probes, done != scenario.rounds)
        if found is None:
            break
        following, done = found.values, done + found.narrows
    seeds = rng.integers(2**31, size=len(values))
    probes = {"value": values, "margin": margin, "member_seed": seeds, "search": seeds[0]}
    return pd.DataFrame(probes)


def searches(scenario: Scenario, rng: np.random.Generator) -> pd.DataFrame:
    tried = {
        (n, number): search(scenario, n, 2 * n**EXPONENT * np.exp(handicap), rng)
        for number, handicaps in enumerate(scenario.handicaps)
        for n, handicap in zip(SIZES, handicaps, strict=True)
    }
    found = zip(tried, thresholds.searched_sizes(list(tried.values())), strict=True)
    return pd.concat(size.assign(n=n, tuned=number) for (n, number), size in found)


def onsets(scenario: Onsets, exponent: float, rng: np.random.Generator) -> pd.DataFrame:
    n = np.repeat(_ONSET_SIZES, scenario.seeds)
    typical = 2 * n**exponent
    every = typical[0] * rng.uniform(*scenario.every)
    low = np.floor(typical * rng.lognormal(0, scenario.scatter, len(n)) / every) * every
    last = rng.uniform(*np.unique(typical)[-2:]) if scenario.cut else np.inf
    end = np.floor(last / every) * every
    low, high = np.minimum(low, end), np.where(low >= end, np.inf, low + every)
    low[(rng.random(len(n)) < scenario.wide) & (high < np.inf)] *= 1e-6
    seed = np.arange(len(n)) % (scenario.seeds if scenario.paired else len(n))
    return pd.DataFrame({"n": n, "seed": seed, "low": low, "high": high, "tuned": 0})


def trial(scenario: Scenario | Onsets, rng: np.random.Generator) -> dict[str, Any]:
    if isinstance(scenario, Onsets):
        # With one exponent, the onsets would always fall at much the same places in the grid.
        exponent = rng.uniform(0.8, 1.6)
        rows = onsets(scenario, exponent, rng)
    else:
        exponent, rows = EXPONENT, searches(scenario, rng)
    tuned = rows["tuned"].any()
    fit = thresholds.fit_frontier(rows, ["n"], ["tuned"]) if tuned else thresholds.fit(rows, ["n"])
    if not fit or fit.laws[0].ci_low is None:  # Too many bounds, so no interval to judge.
        return {}
    best = thresholds.frontier(rows, ["n"], ["tuned"]) if tuned else rows
    law = fit.laws[0].estimate
    each = {2 * n**exponent: thresholds.typical(part) for n, part in best.groupby("n")}
    held = [one.low <= truth <= one.high for truth, one in each.items() if one.low > 0]
    return {
        "holds the truth": law.low <= exponent <= law.high,
        "median half-width": (law.high - law.low) / 2,
        "bias": law.value - exponent,
        "holds a threshold": np.mean(held) if held else np.nan,
        "false bends": thresholds.bend(best, ["n"], "n") is not None,
        "false misfits": fit.misfit is not None,
    }


def simulate(scenario: Scenario | Onsets, trials: int, seed: int = 0) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    found = pd.DataFrame([trial(scenario, rng) for _ in range(trials)]).astype(float)
    width = found["median half-width"]
    return found.mean().to_dict() | {width.name: width.median(), "fitted": width.notna().mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the scenarios")
    arguments = parser.parse_args()
    for name, scenario in (SCENARIOS | settling.LAWS).items():
        if not re.search(arguments.only, name):
            continue
        trials = settling.simulate if name in settling.LAWS else simulate
        found = trials(scenario, arguments.trials, arguments.seed)
        figures = ", ".join(f"{key} {value:.3f}" for key, value in found.items())
        print(f"{name}: {figures}", flush=True)
