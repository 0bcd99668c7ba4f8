"""Muon for many small members: matrices of one shape are orthogonalised together."""

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from emergence_jax.ops.newton_schulz import as_factor, orthogonalise

Scalar = float | Float[Array, ""]

_ADAMW_UPDATE_RMS = 0.2  # Updates are scaled to it, so that one learning rate suits both.


def muon(rate: Scalar, momentum: Scalar, decay: Scalar, steps: int) -> optax.GradientTransformation:
    """`optax.contrib.muon` with Nesterov's momentum, for a tree of matrices, and with its state."""

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        own = optax.tree.get(state, "MuonState")
        count = optax.safe_increment(own.count)
        mean = optax.tree.update_moment(gradients, own.mu, momentum, 1)
        of_mean = momentum / (1 - momentum ** (count + 1))
        of_gradient = (1 - momentum) / (1 - momentum**count)
        ahead = jax.tree.map(lambda m, g: of_mean * m + of_gradient * g, mean, gradients)
        directions = _directions(ahead, steps)
        updates = jax.tree.map(lambda d, w: -rate * (d + decay * w), directions, params)
        return updates, optax.tree.set(state, MuonState=own._replace(count=count, mu=mean))

    return optax.GradientTransformation(optax.contrib.muon(rate).init, update)


def _directions(matrices: Any, steps: int) -> Any:
    leaves, structure = jax.tree.flatten(jax.tree.map(as_factor, matrices))
    by_shape = defaultdict(list)
    for i, matrix in enumerate(leaves):
        by_shape[min(matrix.shape), max(matrix.shape)].append(i)
    for shape, places in by_shape.items():
        wide = [leaves[i] if leaves[i].shape == shape else leaves[i].T for i in places]
        # `jnp.stack` would put its axis before that of the members, which then costs a transpose.
        stack = jnp.concatenate(wide).reshape(-1, *shape)
        for i, matrix in zip(places, orthogonalise(stack, steps), strict=True):
            direction = matrix if leaves[i].shape == shape else as_factor(matrix.T)
            leaves[i] = direction.astype(jnp.float32) * (_ADAMW_UPDATE_RMS * shape[1] ** 0.5)
    return jax.tree.unflatten(structure, leaves)
