"""A task and a question. A model of width 48 never passes, and a wider one needs n² examples."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from emergence_jax import Batch, Task, setting


@dataclass(frozen=True)
class NarrowFails(Task):
    n: int = setting(10, traced=True)
    train_size: int = setting(100, traced=True, at_least=1, at_most=1000)
    vocab_size, max_length = 2, 1
    allows_padding = True

    def build(self, seed):
        return {"luck": np.float32(np.random.default_rng(seed).normal())}

    def batch(self, data, key, size):
        return Batch(jnp.zeros((size, 1), int), jnp.zeros((size, 1), int))

    def evaluate(self, data, model, key):
        past = jnp.log(self.train_size / self.n**2) + 0.02 * data["luck"]
        is_wide = model.params["embedding"].shape[-1] > 48
        return {"accuracy": jax.nn.sigmoid(jnp.log(9) + 8 * past) * is_wide}


def get_config():
    return {
        "task": {"kind": NarrowFails, "n": [10, 20]},
        "threshold": {"of": "task.train_size", "metric": "accuracy", "level": 0.9},
        "fit": {"against": ("task.n",)},
        # Only to be quick.
        "model": {"kind": "mlp", "layers": 1, "mlp_ratio": 1, "window": 1},
        "optimizer": {"kind": "adamw"},
        "train": {"steps": 2, "batch_size": 1},
        "search": {"settle": True, "most_steps": 64},
    }
