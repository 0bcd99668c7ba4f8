"""Members on the devices. A *pack* is as many as one call of the program takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array

from emergence_jax.sweep import devices
from emergence_jax.sweep.checkpoints import Arrays
from emergence_jax.sweep.program import Program, Shape, States, Values, stack_values
from emergence_jax.training.member import Member, build
from emergence_jax.training.task import Data, Metrics


@dataclass
class Pack:
    """Slots past the members repeat the first one, and their results are dropped."""

    members: Sequence[Member]
    values: Values
    data: Data
    states: States
    seen: Metrics = field(default_factory=dict)  # In the latest updates.

    @classmethod
    def place(
        cls,
        program: Program,
        shape: Shape,
        members: Sequence[Member],
        data: Sequence[Data],
        states: Arrays,
    ) -> "Pack":
        slots = [*range(len(members)), *[0] * (shape.width - len(members))]

        def put(array: np.ndarray, name: str = "") -> Array:
            return devices.put(array[slots], program.state_sharding(name, array))

        def put_data(room: jax.ShapeDtypeStruct, *own: np.ndarray) -> Array:
            return put(np.stack([_padded(array, room.shape) for array in own]))

        return cls(
            members,
            jax.tree.map(put, stack_values(members)),
            jax.tree.map(put_data, jax.tree.unflatten(shape.structure, shape.data), *data),
            {name: put(array, name) for name, array in states.items()},
        )

    def train(self, compiled: Any, span: Array) -> None:
        self.states, self.seen = compiled(self.states, self.data, self.values, span)

    def evaluate(self, compiled: Any) -> Metrics:
        """A task's own metric keeps its name, unless that is `loss`."""
        loss = {"loss": self.seen["loss"]} if self.seen else {}
        return self.seen | compiled(self.states, self.data, self.values) | loss

    def fetch(self, arrays: Any) -> Any:
        return jax.tree.map(lambda x: x[: len(self.members)], devices.get(arrays))


def build_data(members: Sequence[Member]) -> list[Data]:
    """Each member's arrays. Where the task allows it, zeros pad them to the largest of each."""
    built = [jax.tree.map(np.asarray, build(member)) for member in members]
    if not members[0].task.allows_padding:
        return [jax.tree.map(lambda array: _padded(array, array.shape), data) for data in built]
    largest = jax.tree.map(lambda *own: np.max([a.shape for a in own], axis=0), *built)
    return [jax.tree.map(_padded, data, largest) for data in built]


def _padded(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    gaps = [(0, goal - size) for size, goal in zip(array.shape, shape, strict=True)]
    padded = np.pad(array, gaps) if any(gap for _, gap in gaps) else array
    return padded.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
