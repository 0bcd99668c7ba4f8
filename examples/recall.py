"""Recall of a random table from draws with replacement. The threshold is known by arithmetic.

After N draws, a given entry of S has been shown with the chance 1 − e^(−N/S).

python examples/recall.py
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emergence_jax import Batch, Predictor, Task, run_sweep, setting

KEYS, LABELS, LEVEL = 32, 8, 0.9


@dataclass(frozen=True)
class Recall(Task):
    """Each of `entries` pairs of tokens has a random label."""

    entries: int = setting(256, at_least=1, at_most=KEYS**2, traced=True)
    train_size: int = setting(256, at_least=1, traced=True)
    vocab_size, max_length = KEYS, 2
    allows_padding = True

    def build(self, seed: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(seed)
        table = np.c_[
            *np.divmod(rng.permutation(KEYS**2), KEYS), rng.integers(LABELS, size=KEYS**2)
        ]
        return {"table": table, "shown": rng.integers(self.entries, size=self.train_size)}

    def batch(self, data: Any, key: jax.Array, size: int) -> Batch:
        rows = data["table"][data["shown"][jax.random.randint(key, (size,), 0, self.train_size)]]
        return Batch(tokens=rows[:, :2], targets=rows[:, 2:])

    def evaluate(self, data: Any, model: Predictor, key: jax.Array) -> dict[str, jax.Array]:
        right = model(data["table"][:, :2], last=1)[:, 0].argmax(-1) == data["table"][:, 2]
        return {"accuracy": right.mean(where=np.arange(KEYS**2) < self.entries)}


def get_config() -> dict[str, Any]:
    return {
        "task": {"kind": Recall, "entries": [128, 256, 512]},
        "threshold": {"of": "task.train_size", "metric": "accuracy", "level": LEVEL},
        "fit": {"against": ("task.entries",)},
    }


if __name__ == "__main__":
    summary = run_sweep(get_config(), "runs/recall").summary
    print(summary["finding"])
    for size in summary["thresholds"]:
        # An entry that was never shown is guessed right one time in LABELS.
        expected = size["task.entries"] * math.log((1 - 1 / LABELS) / (1 - LEVEL))
        print(f"{size['task.entries']} entries: {size['value']:.0f} draws, against {expected:.0f}")
