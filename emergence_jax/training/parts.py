"""Rows in equal parts, to take in turn."""

import jax.numpy as jnp
from jax import Array


def in_parts(rows: Array, parts: int) -> Array:
    """Splits the first axis evenly. Padding is zero, so a padding row has no weight."""
    padded = jnp.pad(rows, [(0, -len(rows) % parts)] + [(0, 0)] * (rows.ndim - 1))
    return padded.reshape(parts, -1, *rows.shape[1:])
