"""The product's settling search and analysis, on planted laws. No model is trained.

A member's score is a noisy function of its distance from a threshold that falls with the steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from emergence_jax.analysis.answers import Answer
from emergence_jax.analysis.findings import analyse
from emergence_jax.analysis.tables import Request, Tables, request_table
from emergence_jax.config.source import Source
from emergence_jax.config.sweep import resolve
from emergence_jax.experiment.point import Point
from emergence_jax.experiment.propose import propose

EXPONENT, LEVEL, SIZES = 2.2, 0.95, [32, 45, 64]


class Law(NamedTuple):
    excess: Callable[[np.ndarray, int], np.ndarray]  # Over the limit, in logs, by steps and size.
    loss: Callable[[np.ndarray, int], np.ndarray] = lambda steps, n: 0.05 + 0 * steps
    slope: float = 10.0  # Of the score's logit against the logarithm of the setting.
    scatter: float = 0.04  # Of the logarithm of a member's own threshold.
    most_steps: int = 64_000
    wider: float = 0.0  # What any width above the first takes off the logarithm of the threshold.


def _drop(steps: np.ndarray, n: int) -> np.ndarray:
    return expit(-8 * np.log(steps / (200 * n)))


LAWS = {
    "settles as a power of the steps": Law(lambda steps, n: 0.4 * (steps / (12 * n)) ** -0.5),
    # Until the drop the threshold is flat, and only the training loss shows that more is to come.
    "settles after one late drop": Law(
        lambda steps, n: 0.5 * _drop(steps, n),
        lambda steps, n: 0.05 + 4 * _drop(steps, n) * (steps / 1000) ** -0.5,
    ),
    "never settles": Law(lambda steps, n: 0.15 * np.log(64_000 / steps), most_steps=16_000),
}


def limit(n: int) -> float:
    return 2 * n**EXPONENT


def searched(law: Law, seed: int, sizes: list[int] = SIZES, **settings: object) -> Answer:
    return analyse(tables_of(law, seed, sizes, **settings)).answers[0]


def tables_of(law: Law, seed: int, sizes: list[int], **settings: object) -> Tables:
    """Runs the search of each size to its end."""
    config = {
        "seeds": [seed],
        "task.n": sizes,
        "fit.against": ("task.n",),
        "threshold.level": LEVEL,
        "search.most_steps": law.most_steps,
    }
    config |= {"threshold.of": "task.train_size", "threshold.metric": "id_accuracy"}
    sweep = resolve(Source("planted", "plain", config | settings), {})
    chains = [(point, _requests(law, point)) for point in sweep.points]
    tables = _tables(law, chains)
    tables.axes, tables.cases = sweep.axes, sweep.cases
    return tables


def _requests(law: Law, point: Point) -> dict[str, Request]:
    known: dict[str, Request] = {}
    while requests := propose(point, _tables(law, [(point, known)])):
        for request in requests:
            labels = known[request.member].labels if request.member in known else {}
            known[request.member] = request._replace(labels=labels | request.labels)
    return known


def _tables(law: Law, chains: list[tuple[Point, dict[str, Request]]]) -> Tables:
    frames, states = [pd.DataFrame(columns=["member", "step", "metric", "value"])], {}
    for point, requests in chains:
        for member, last, changes, labels in requests.values():
            n, steps = (
                point.settings["task.n"],
                np.r_[1, 500 << np.arange(int(last / 500).bit_length())],
            )
            rng = np.random.default_rng(labels["member_seed"])
            distance = np.log(changes["task.train_size"] / limit(n)) - law.excess(steps, n)
            distance += rng.normal(0, law.scatter) + rng.normal(0, law.scatter / 4, len(steps))
            distance += law.wider * ("model.width" in changes)
            accuracy = expit(logit(LEVEL) + law.slope * distance) * (steps > 1)
            values = np.r_[accuracy, np.where(steps > 1, law.loss(steps, n), 99)]
            rows = {
                "step": np.tile(steps, 2),
                "metric": np.repeat(["id_accuracy", "loss"], len(steps)),
            }
            frames.append(pd.DataFrame({"member": member, **rows, "value": values}))
            states[member] = last, "done"
    asked = (({"chain": point.id} | point.labels, requests.values()) for point, requests in chains)
    metrics = pd.concat(frames[1:] or frames, ignore_index=True)
    return Tables(requests=request_table(asked, states), metrics=metrics, measurements={})


def simulate(law: Law, trials: int, seed: int = 0) -> dict[str, float]:
    """How often a size is a bound, and how often the others' intervals hold the true limit."""
    sizes, laws = [], []
    for answer in (searched(law, seed + trial) for trial in range(trials)):
        sizes += answer.sizes
        laws += [fit.laws[0].estimate for name, fit in answer.fits.items() if name == "model"]
    table = pd.DataFrame(sizes)
    settled, truth = table[table["settled"]], table["task.n"].map(limit)[table["settled"]]
    return {
        "bounds": 1 - table["settled"].mean(),
        "thresholds hold the limit": truth.between(settled["ci_low"], settled["ci_high"]).mean(),
        "exponents hold the truth": pd.Series([x.low <= EXPONENT <= x.high for x in laws]).mean(),
        "median half-width": pd.Series([x.high - x.value for x in laws]).median(),
    }
