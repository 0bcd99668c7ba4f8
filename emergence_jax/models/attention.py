"""Causal attention in three forms that give the same numbers. H heads of width d make up D."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

_SHORT_CACHES = (16, 40)

Dropout = Callable[[Array], Array]
Cache = list[tuple[Float[Array, "B H _T d"], Float[Array, "B H _T d"]]]  # Keys and values.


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
    if segments is None:
        visible = jnp.tri(last, total, total - last, dtype=bool)
    else:
        visible = _own_past(segments)[:, None, -last:]
    q = q * (width // heads) ** -0.5
    scores = jnp.einsum("bshd,bthd->bhst", q, k, preferred_element_type=jnp.float32)
    weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    mixed = jnp.einsum("bhst,bthd->bshd", dropout(weights).astype(v.dtype), v)
    return mixed.reshape(rows, last, width)


def _own_past(segments: Int[Array, "B T"]) -> Bool[Array, "B T T"]:
    """As a range of places. Comparing segments inside the softmax would stop its vectorisation."""
    places = jnp.arange(segments.shape[1])
    begins = jnp.pad(segments[:, 1:] != segments[:, :-1], ((0, 0), (1, 0)))
    first = jax.lax.cummax(begins * places, axis=1)
    return (first[..., None] <= places) & (places <= places[:, None])


def attend_to_few(
    q: Float[Array, "B D"],
    keys: Sequence[Float[Array, "B D"]],
    values: Sequence[Float[Array, "B D"]],
    heads: int,
    dropout: Dropout | None,
) -> Float[Array, "B D"]:
    """One position attends to a few, each given as its own array.

    A batch of tiny products runs far below a machine's speed. Here every operation is elementwise
    or one tall product with the 0/1 matrix that says which head a feature belongs to. Keys and
    values are taken relative to the first, which so needs no products of its own.
    """
    width = q.shape[-1]
    head_of = jnp.asarray(np.repeat(np.eye(heads), width // heads, axis=0), q.dtype)

    def by_feature(weight: Float[Array, "B H"]) -> Float[Array, "B D"]:
        return weight.astype(q.dtype) @ head_of.T

    scores = [jnp.zeros((len(q), heads))] + [
        jnp.matmul(q * (k - keys[0]), head_of, preferred_element_type=jnp.float32) for k in keys[1:]
    ]
    weights = jax.nn.softmax(jnp.stack(scores) * (width // heads) ** -0.5, axis=0)
    mixed = values[0]
    if dropout is not None:  # The weights then do not add up to one.
        weights = dropout(weights)
        mixed = mixed * by_feature(weights.sum(0))
    for weight, value in zip(weights[1:], values[1:], strict=True):
        mixed = mixed + by_feature(weight) * (value - values[0])
    return mixed


def empty_cache(rows: int, heads: int, total: int, d: int, dtype: DTypeLike) -> Cache:
    """One cache of full length, after shorter copies of its start.

    A CPU's time goes into reading the cache, and slicing would copy it at every step. So a CPU
    reads the shortest copy that holds all positions so far.
    """
    sizes = [size for size in _SHORT_CACHES if size < total] + [total]
    return [(empty, empty) for empty in (jnp.zeros((rows, heads, n, d), dtype) for n in sizes)]


def attend_to_cache(
    q: Float[Array, "B H d"],
    k: Float[Array, "B H d"],
    v: Float[Array, "B H d"],
    position: Int[Array, ""],
    cache: Cache,
) -> tuple[Float[Array, "B H d"], Cache]:
    """One position joins a cache that is filled up to it, and attends to that."""
    # A write past a short copy's end spoils its last place, but it is never read again.
    put = partial(jax.lax.dynamic_update_index_in_dim, index=position, axis=2)
    cache = [(put(keys, k), put(values, v)) for keys, values in cache]

    def read(keys: Array, values: Array) -> Float[Array, "B H d"]:
        scores = jnp.einsum("bhd,bhtd->bht", q, keys, preferred_element_type=jnp.float32)
        visible = jnp.arange(keys.shape[2]) <= position
        weights = jax.nn.softmax(jnp.where(visible, scores * q.shape[-1] ** -0.5, -jnp.inf))
        return jnp.einsum("bht,bhtd->bhd", weights.astype(values.dtype), values)

    reads = [partial(read, *copy) for copy in cache]
    too_short = (position >= np.array([keys.shape[2] for keys, _ in cache])).sum()
    shortest = partial(jax.lax.switch, too_short, reads)
    return jax.lax.platform_dependent(cpu=shortest, default=reads[-1]), cache
