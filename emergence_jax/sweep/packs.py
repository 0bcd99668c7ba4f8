"""Members on the devices. A *pack* is as many as one call of the program takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from emergence_jax.sweep import devices
from emergence_jax.sweep.checkpoints import Arrays
from emergence_jax.sweep.program import Program, Values, stack_values
from emergence_jax.training.member import Member, State
from emergence_jax.training.packing import Packed
from emergence_jax.training.task import Data


@dataclass
class Pack:
    """Slots past the members repeat the first one, and their results are dropped."""

    members: Sequence[Member]
    values: Values
    data: Data
    state: State
    number: Array  # Of the next update. It stays on the devices.
    loss: Array | None = None

    @classmethod
    def place(
        cls,
        program: Program,
        members: Sequence[Member],
        width: int,
        data: Sequence[Data],
        saved: Arrays | None,
        step: int,
    ) -> "Pack":
        """Puts members on the devices, with their rows of a checkpoint or as new."""
        slots = [*range(len(members)), *[0] * (width - len(members))]

        def put(rows: Sequence[np.ndarray]) -> Array:
            return devices.put(np.stack([rows[i] for i in slots]), program.by_member)

        values = {path: put(list(column)) for path, column in stack_values(members).items()}
        if saved is None:
            state = program.compiled("init", values)(values)
        else:
            rows = _state(members[0], {name: array[slots] for name, array in saved.items()})
            state = jax.tree.map(lambda x: devices.put(x, program.state_sharding(x)), rows)
        number = devices.put(np.array(step, np.int32), program.everywhere)
        return cls(members, values, jax.tree.map(lambda *rows: put(rows), *data), state, number)

    def fetch(self, arrays: Any) -> Any:
        return jax.tree.map(lambda x: x[: len(self.members)], devices.get(arrays))

    def fetch_state(self) -> Arrays:
        """The names are part of the run folder's format."""
        state = self.fetch(self.state)
        adam = _adam(state.optimizer)
        packed = {"weights": state.weights, "mean": adam.mu, "variance": adam.nu}
        arrays = {f"{k}_{part}": v for k in packed for part, v in packed[k]._asdict().items()}
        return arrays | {"updates": adam.count, "redraws": state.redraws}


def build_data(members: Sequence[Member]) -> list[Data]:
    """Each member's arrays, padded with zeros to the largest of each."""
    built = [jax.tree.map(np.asarray, m.task.build(m.data_seed)) for m in members]
    largest = jax.tree.map(lambda *own: np.max([a.shape for a in own], axis=0), *built)

    def pad(array: np.ndarray, shape: np.ndarray) -> np.ndarray:
        gaps = [(0, goal - size) for size, goal in zip(array.shape, shape, strict=True)]
        padded = np.pad(array, gaps) if any(gap for _, gap in gaps) else array
        return padded.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    return [jax.tree.map(pad, data, largest) for data in built]


def _is_adam(node: Any) -> bool:
    return isinstance(node, optax.ScaleByAdamState)


def _adam(optimizer: optax.OptState) -> Any:
    (adam,) = jax.tree.leaves(optimizer, is_leaf=_is_adam)  # All else in the chain is stateless.
    return adam


def _state(member: Member, arrays: Any) -> State:
    weights, mean, variance = (
        Packed(*(arrays[f"{name}_{part}"] for part in Packed._fields))
        for name in ("weights", "mean", "variance")
    )
    adam = optax.ScaleByAdamState(arrays["updates"], mean, variance)
    empty = jax.eval_shape(member.optimizer.transformation(0.0).init, weights)
    return State(weights, jax.tree.map(lambda _: adam, empty, is_leaf=_is_adam), arrays["redraws"])
