"""A new task: a + b mod p. With weight decay the models grok, and without it they only memorise.

python examples/modular_addition.py
python examples/modular_addition.py law    # the share of all pairs that is needed, against p
emergence sweep --config examples/modular_addition.py --config.seeds=0..7
"""

import sys
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emergence_jax import Batch, Predictor, Task, run_sweep, setting


@dataclass(frozen=True)
class ModularAddition(Task):
    p: int = setting(23, at_least=2)
    train_share: float = setting(0.7, above=0, below=1)

    @property
    def vocab_size(self) -> int:
        return self.p

    @property
    def max_length(self) -> int:
        return 2

    def build(self, seed: int) -> dict[str, np.ndarray]:
        pairs = np.random.default_rng(seed).permutation(
            np.indices((self.p, self.p)).reshape(2, -1).T
        )
        train, test = np.split(pairs, [round(self.train_share * len(pairs))])
        return {"train": train, "test": test}

    def batch(self, data: Any, key: jax.Array, size: int) -> Batch:
        pairs = jax.random.choice(key, data["train"], (size,))
        return Batch(tokens=pairs, targets=pairs.sum(1, keepdims=True) % self.p)

    def evaluate(self, data: Any, model: Predictor, key: jax.Array) -> dict[str, jax.Array]:
        def accuracy(pairs: jax.Array) -> jax.Array:
            return (model(pairs, last=1)[:, 0].argmax(-1) == pairs.sum(1) % self.p).mean()

        return {f"{name}_accuracy": accuracy(pairs) for name, pairs in data.items()}


def get_config() -> dict[str, Any]:
    return {
        "seeds": [0, 1],
        "task": {"kind": ModularAddition},
        "model": {"layers": 1, "width": 48, "bias": False, "init_std": None},
        "optimizer": {"learning_rate": 1e-2, "cooldown": 0.3, "weight_decay": [0.0, 1.0]},
        "train": {
            "steps": 2000,
            "batch_size": 128,
            "eval_every": 50,
            "stop": {"metric": "test_accuracy", "target": 0.98},
        },
    }


# A task and a question. The tool chooses all the rest.
LAW = {
    "task": {"kind": ModularAddition, "p": [13, 17, 23]},
    "threshold": {"of": "task.train_share", "metric": "test_accuracy", "level": 0.9},
    "fit": {"against": ("task.p",)},
}

if __name__ == "__main__" and sys.argv[1:] == ["law"]:
    print(run_sweep(LAW, "runs/modular_addition-law").summary["finding"])
elif __name__ == "__main__":
    run = run_sweep(get_config(), "runs/modular_addition")
    print(run.members[["seed", "optimizer.weight_decay", "status", "step", "test_accuracy"]])
