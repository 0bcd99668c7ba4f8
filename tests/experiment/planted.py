"""A config whose task scores by a rule, so that every threshold is known.

All of its settings are traced, so the tests that use it share one compilation.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from emergence_jax import Batch, Task, setting

EXPONENT, BEST_RATE, TICK = 2.2, 0.3, 1e-5
# Each metric's value at the threshold.
LEVELS = {
    "accuracy": 0.9,
    "percent": 90,
    "lossless": 0.9,
    "error": 1,
    "percent_wrong": 10,
    "log_likelihood": -1,
    "reward": 3,
    "overfitted": 1,
}


@dataclass(frozen=True)
class Planted(Task):
    """A model needs n^exponent examples after `ripe` steps, and in proportion more before.

    It also needs more as `rate` leaves its best.
    """

    n: int = setting(10, traced=True)
    train_size: int = setting(100, traced=True, at_least=1)
    exponent: float = setting(EXPONENT, traced=True)
    ripe: float = setting(1.0, traced=True)
    rate: float = setting(BEST_RATE, traced=True)
    bend: float = setting(0.0, traced=True)
    fails_from: float = setting(1e9, traced=True)  # Times the threshold.
    steepness: float = setting(8.0, traced=True)
    noise: float = setting(0.03, traced=True)
    blank: float = setting(0.0, traced=True)  # The share of members whose metrics are NaN.

    vocab_size, max_length, allows_padding = 2, 1, True

    def build(self, seed):
        return {"train": np.zeros((1, 1), np.int32)}

    def batch(self, data, key, size):
        return Batch(jnp.zeros((size, 1), int), jnp.zeros((size, 1), int))

    def evaluate(self, data, model, key):
        # Biases start at 0, and Lion moves them by its rate at each step.
        leaves = jax.tree.leaves_with_path(model.params)
        biases = jnp.concatenate([x.ravel() for path, x in leaves if "bias" in str(path)])
        step = jnp.round(abs(biases).max() / TICK)
        needed = self.exponent * jnp.log(self.n) + self.bend * jnp.log(self.n / 20) ** 2
        past = jnp.log(self.train_size) - needed - jnp.abs(self.rate - BEST_RATE)
        past += jnp.log(jnp.minimum((step + 1e-6) / self.ripe, 1))
        past += self.noise * jax.random.normal(key)
        accuracy = jax.nn.sigmoid(jnp.log(9) + self.steepness * past)
        accuracy *= past < jnp.log(self.fails_from)
        error = jnp.exp(-self.steepness / 2 * past)
        scores = {
            "accuracy": accuracy,
            "percent": 100 * accuracy,
            "lossless": accuracy,
            "error": jnp.minimum(error, 1e9),
            "percent_wrong": jnp.minimum(10 * error, 100),
            "log_likelihood": -jnp.minimum(error, 50),
            "reward": 3 + 7 * jnp.tanh(past),
            "overfitted": jnp.where(step > 0, jnp.minimum(error, 50), 1.2),  # Failures rise.
            "above_chance": 0.5 + accuracy / 2,
        }
        blank = jax.random.uniform(jax.random.fold_in(key, 1)) < self.blank
        scores = {name: jnp.where(blank, jnp.nan, score) for name, score in scores.items()}
        return scores | {"fitted": jnp.minimum(step / 4, 1)}

    def predict(self, metric, seed):
        return {"square": float(self.train_size >= self.n**2)} if metric == "accuracy" else {}

    def measure_saves(self, trained):
        return [{"step": step} for step, _ in trained.models()]


def get_config():
    return {
        "study": "scaling",
        "seeds": [0],
        "task": {"kind": Planted, "n": [10, 20, 40]},
        "model": {"kind": "mlp", "layers": 1, "width": 4},
        "optimizer": {"kind": "lion", "learning_rate": TICK},
        "train": {"steps": 1, "batch_size": 1},
        "threshold": {
            "of": "task.train_size",
            "metric": "accuracy",
            "level": 0.9,
            "between": (30, 30_000),
        },
        "search": {"check_model": "none", "predictor_seeds": 1},
        "fit": {"against": ("task.n",)},
    }
