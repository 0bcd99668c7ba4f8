"""Causal attention in three forms that give the same numbers. H heads of width d make up D."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

_CACHE_PREFIXES = (12, 24, 48, 96)

Dropout = Callable[[Array], Array]


def attend(
    q: Float[Array, "B S D"],
    k: Float[Array, "B T D"],
    v: Float[Array, "B T D"],
    heads: int,
    segments: Int[Array, "B T"] | None,
    dropout: Dropout,
) -> Float[Array, "B S D"]:
    """The last S positions attend to what precedes them in their own segment."""
    (rows, last, width), total = q.shape, k.shape[1]
    q, k, v = (x.reshape(rows, -1, heads, width // heads) for x in (q, k, v))
    visible = jnp.tri(last, total, total - last, dtype=bool)
    if segments is not None:
        visible &= segments[:, None, -last:, None] == segments[:, None, None, :]
    scores = jnp.einsum("bshd,bthd->bhst", q, k, preferred_element_type=jnp.float32)
    weights = jax.nn.softmax(jnp.where(visible, scores * (width // heads) ** -0.5, -jnp.inf))
    mixed = jnp.einsum("bhst,bthd->bshd", dropout(weights).astype(v.dtype), v)
    return mixed.reshape(rows, last, width)


def attend_to_few(
    q: Float[Array, "B D"],
    keys: Sequence[Float[Array, "B D"]],
    values: Sequence[Float[Array, "B D"]],
    heads: int,
    dropout: Dropout,
) -> Float[Array, "B D"]:
    """One position attends to a few, each given as its own array.

    A batch of tiny products runs far below a machine's speed. Here every operation is elementwise
    or one tall product with the 0/1 matrix that says which head a feature belongs to.
    """
    width = q.shape[-1]
    head_of = jnp.asarray(np.repeat(np.eye(heads), width // heads, axis=0), q.dtype)
    if len(keys) == 1:
        return values[0] * (dropout(jnp.ones((len(q), heads), q.dtype)) @ head_of.T)
    scores = [jnp.matmul(q * k, head_of, preferred_element_type=jnp.float32) for k in keys]
    weights = dropout(jax.nn.softmax(jnp.stack(scores) * (width // heads) ** -0.5, axis=0))
    terms = [(w.astype(q.dtype) @ head_of.T) * v for w, v in zip(weights, values, strict=True)]
    return sum(terms[1:], terms[0])


def attend_to_cache(
    q: Float[Array, "B H d"],
    keys: Float[Array, "B H T d"],
    values: Float[Array, "B H T d"],
    position: Int[Array, ""],
) -> Float[Array, "B H d"]:
    """One position attends to a cache that is filled up to that position."""
    total = keys.shape[2]

    def within(size: int) -> Float[Array, "B H d"]:
        k, v = keys[:, :, :size], values[:, :, :size]
        scores = jnp.einsum("bhd,bhtd->bht", q, k, preferred_element_type=jnp.float32)
        visible = jnp.arange(size) <= position
        weights = jax.nn.softmax(jnp.where(visible, scores * q.shape[-1] ** -0.5, -jnp.inf))
        return jnp.einsum("bht,bhtd->bhd", weights.astype(v.dtype), v)

    def within_filled() -> Float[Array, "B H d"]:
        """A CPU's time goes into reading the cache, so it reads little more than is filled."""
        sizes = [size for size in _CACHE_PREFIXES if size < total] + [total]
        shortest = (position >= np.array(sizes)).sum()
        return jax.lax.switch(shortest, [partial(within, size) for size in sizes])

    return jax.lax.platform_dependent(cpu=within_filled, default=partial(within, total))
