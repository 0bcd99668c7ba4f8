"""A new model: a stack of GRUs, on the 2-Hop task. It suits any task whose rows are not packed.

python examples/gru.py
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from emergence_jax import Architecture, run_sweep


@dataclass(frozen=True)
class Gru(Architecture):
    def block(self, name: str, dtype: Any) -> nn.Module:
        return GruBlock(self.width, name=name)


class GruBlock(nn.Module):
    width: int

    def setup(self) -> None:
        self.cell = nn.GRUCell(self.width)

    def __call__(self, x: jax.Array, segments: Any, last: int, train: bool) -> jax.Array:
        state, stream = self.start(len(x), x.shape[1]), []
        for position in range(x.shape[1]):
            written, state = self.step(x[:, position], position, state)
            stream.append(written)
        return jnp.stack(stream[-last:], axis=1)

    def start(self, rows: int, total: int) -> jax.Array:
        return jnp.zeros((rows, self.width))

    def step(self, x: jax.Array, position: Any, state: jax.Array) -> tuple[jax.Array, jax.Array]:
        state, output = self.cell(state, x)
        return x + output, state


if __name__ == "__main__":
    settings = {"model.kind": Gru, "model.width": 32, "train.steps": 600}
    run = run_sweep("two_hop:smoke", "runs/gru", settings)
    print(run.members[["seed", "train_accuracy", "id_accuracy"]])
