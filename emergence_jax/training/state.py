"""A member's state, and the named arrays that a checkpoint holds of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Int

from emergence_jax.training.packing import Packed

_ADAMW_NAMES = "updates mean_matrices mean_vectors variance_matrices variance_vectors"


class State(NamedTuple):
    weights: Packed
    optimizer: optax.OptState
    redraws: Int[Array, ""]  # Batches so far that overflowed their rows and were drawn again.
    average: Packed | None = None  # The running mean of the weights. It is scored in their place.


def to_arrays(state: State) -> dict[str, Array]:
    """The names are part of the run folder's format. Orbax takes no empty array and no key."""
    leaves = zip(_names(state), jax.tree.leaves(state), strict=True)
    return {
        name: jax.random.key_data(leaf) if _is_key(leaf) else jnp.asarray(leaf)
        for name, leaf in leaves
        if jnp.size(leaf)
    }


def from_arrays(arrays: Mapping[str, Array], shapes: State) -> State:
    def leaf(name: str, shape: Any) -> Array:
        if not shape.size:
            return jnp.zeros(shape.shape, shape.dtype)
        return jax.random.wrap_key_data(arrays[name]) if _is_key(shape) else arrays[name]

    leaves, structure = jax.tree.flatten(shapes)
    return jax.tree.unflatten(structure, map(leaf, _names(shapes), leaves))


def _names(state: State) -> list[str]:
    def is_flat_adam(node: Any) -> bool:
        return isinstance(node, optax.ScaleByAdamState) and isinstance(node.mu, Packed)

    if any(map(is_flat_adam, jax.tree.leaves(state.optimizer, is_leaf=is_flat_adam))):
        optimizer = _ADAMW_NAMES.split()
    else:
        optimizer = [f"optimizer_{i}" for i in range(len(jax.tree.leaves(state.optimizer)))]
    average = ["average_matrices", "average_vectors"] if state.average else []
    return ["weights_matrices", "weights_vectors", *optimizer, "redraws", *average]


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), jax.dtypes.prng_key)
