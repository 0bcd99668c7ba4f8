"""The Random Hierarchy Model (Cagnetta et al., arXiv 2307.02129), which should need m³ examples.

python examples/hierarchy.py          # N_req against m
python examples/hierarchy.py width    # N_req against the model's width
python examples/hierarchy.py onset    # the step at which it is learned, against m
"""

import sys
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emergence_jax import Batch, Predictor, Task, UsageError, run_sweep, setting

PREDICTED = 3  # classes · m^levels, with m classes and two levels.


@dataclass(frozen=True)
class Hierarchy(Task):
    """Each of m classes has m ways to become two symbols, and so has each of those m symbols."""

    m: int = setting(8, at_least=2, at_most=16, traced=True)
    train_size: int = setting(1000, at_least=1, traced=True)
    vocab_size, max_length = 16, 4
    allows_padding = True  # `batch` draws below `train_size`, so all sizes share a compilation.

    def largest(self, name: str, seed: int) -> int:
        return self.m**4 * 9 // 10  # Some inputs must be left to test on.

    def build(self, seed: int) -> dict[str, np.ndarray]:
        rng, m = np.random.default_rng(seed), self.m
        # The parent of each pair, at each level. Every symbol is the parent of m pairs.
        lower, upper = (rng.permutation(m * m).reshape(m, m) % m for _ in range(2))
        x = rng.permutation(np.indices([m] * 4).reshape(4, -1).T)
        rows = np.c_[x, upper[lower[x[:, 0], x[:, 1]], lower[x[:, 2], x[:, 3]]]]
        if self.train_size >= len(rows):
            raise UsageError(f"task.train_size must be below m⁴ = {len(rows):,}.")
        train, unseen = np.split(rows, [self.train_size])
        return {"train": train, "test": rng.choice(unseen, 512)}

    def batch(self, data: Any, key: jax.Array, size: int) -> Batch:
        rows = data["train"][jax.random.randint(key, (size,), 0, self.train_size)]
        return Batch(tokens=rows[:, :4], targets=rows[:, 4:])

    def evaluate(self, data: Any, model: Predictor, key: jax.Array) -> dict[str, jax.Array]:
        answers = model(data["test"][:, :4], last=1)[:, 0].argmax(-1)
        return {"test_accuracy": (answers == data["test"][:, 4]).mean()}


def get_config() -> dict[str, Any]:
    return {
        "task": {"kind": Hierarchy, "m": [5, 6, 8]},
        # Cagnetta et al. ask for a tenth of the error of chance, which is about this level.
        "threshold": {"of": "task.train_size", "metric": "test_accuracy", "level": 0.9},
        "fit": {"against": ("task.m",)},
    }


# Other questions about the same task. Only settings differ.
QUESTIONS: dict[str, dict[str, Any]] = {
    "size": {},
    "width": {
        "task.m": 6,
        "model.width": [16, 32, 48],
        "fit.against": ("model.width",),
    },
    "onset": {
        "seeds": [0, 1, 2, 3],
        "task.train_size": 700,
        "follow": ("task.train_size ~ task.m^3 at 6",),
        "threshold.of": "step",
        "train.eval_every": 20,
        "train.stop.metric": "test_accuracy",
        "train.stop.target": 0.9,
    },
}

if __name__ == "__main__":
    question = sys.argv[1] if len(sys.argv) > 1 else "size"
    run = run_sweep(get_config(), f"runs/hierarchy-{question}", QUESTIONS[question])
    print(run.summary["finding"])
    if question == "size":
        print(f"The predicted exponent is {PREDICTED}.")
