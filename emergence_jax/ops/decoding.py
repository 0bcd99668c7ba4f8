"""Attention to a cache that fills one position at a time. H heads of width d."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from emergence_jax.ops.forms import Hardware, Operation

_SHORT_COPIES = (16, 40)
_BLOCK = 16

Cache = list[tuple[Float[Array, "B H _T d"], Float[Array, "B H _T d"]]]  # Keys and values.


@jax.custom_batching.custom_vmap
def least_of_all_members(x: Array) -> Array:
    """The least entry of `x`. Under `vmap` it is the least of all members, and so is not batched.

    A loop needs it for its bounds. With a position for each member, `lax.switch` would run every
    branch, and each turn would copy the whole cache to hold back the members that have ended.
    """
    return x.min()


least_of_all_members.def_vmap(lambda _size, _batched, x: (least_of_all_members(x), False))


@Operation
def empty_cache(rows: int, heads: int, total: int, d: int, dtype: DTypeLike) -> Cache:
    """Room for `total` positions, for the same hardware's `attend_to_cache`."""
    return _copies([total], rows, heads, d, dtype)


@Operation
def attend_to_cache(
    q: Float[Array, "B H d"],
    k: Float[Array, "B H d"],
    v: Float[Array, "B H d"],
    position: Int[Array, ""],
    cache: Cache,
) -> tuple[Float[Array, "B H d"], Cache]:
    """One position joins a cache that is filled up to it, and attends to that."""
    cache = _joined(cache, k, v, position)
    return _read(q, position, *cache[-1]), cache


@empty_cache.on(Hardware.CPU)
def _with_short_copies(rows: int, heads: int, total: int, d: int, dtype: DTypeLike) -> Cache:
    """A CPU would copy a slice of the cache at every step, so it keeps copies of the start."""
    return _copies([n for n in _SHORT_COPIES if n < total] + [total], rows, heads, d, dtype)


@attend_to_cache.on(Hardware.CPU)
def _from_the_shortest_copy(
    q: Array, k: Array, v: Array, position: Array, cache: Cache
) -> tuple[Array, Cache]:
    # A write past a short copy's end spoils its last place, but it is never read again.
    cache = _joined(cache, k, v, position)
    too_short = (position >= np.array([keys.shape[2] for keys, _ in cache])).sum()
    reads: list[Callable[[], Array]] = [partial(_read, q, position, *copy) for copy in cache]
    return jax.lax.switch(too_short, reads), cache


@empty_cache.on(Hardware.ACCELERATOR)
def _in_whole_blocks(rows: int, heads: int, total: int, d: int, dtype: DTypeLike) -> Cache:
    return _copies([total + -total % _BLOCK], rows, heads, d, dtype)


@attend_to_cache.on(Hardware.ACCELERATOR)
def _from_the_filled_blocks(
    q: Array, k: Array, v: Array, position: Array, cache: Cache
) -> tuple[Array, Cache]:
    cache = _joined(cache, k, v, position)
    keys, values = cache[0]

    def read(filled: int) -> Array:
        # Products and sums, unlike a matrix product, fuse with the slice and so copy nothing.
        k, v = (x[:, :, :filled].astype(jnp.float32) for x in (keys, values))
        weights = _weights((q[:, :, None] * k).sum(-1), position, q.shape[-1])
        return (weights[..., None] * v).sum(2).astype(values.dtype)

    reads = [partial(read, end) for end in range(_BLOCK, keys.shape[2] + 1, _BLOCK)]
    return jax.lax.switch(position // _BLOCK, reads), cache


def _copies(sizes: list[int], rows: int, heads: int, d: int, dtype: DTypeLike) -> Cache:
    return [(empty, empty) for empty in (jnp.zeros((rows, heads, n, d), dtype) for n in sizes)]


def _joined(cache: Cache, k: Array, v: Array, position: Int[Array, ""]) -> Cache:
    put = partial(jax.lax.dynamic_update_index_in_dim, index=position, axis=2)
    return [(put(keys, k), put(values, v)) for keys, values in cache]


def _read(q: Array, position: Int[Array, ""], keys: Array, values: Array) -> Array:
    scores = jnp.einsum("bhd,bhtd->bht", q, keys, preferred_element_type=jnp.float32)
    weights = _weights(scores, position, q.shape[-1])
    return jnp.einsum("bht,bhtd->bhd", weights.astype(values.dtype), values)


def _weights(scores: Float[Array, "B H T"], position: Int[Array, ""], d: int) -> Array:
    visible = jnp.arange(scores.shape[2]) <= position
    return jax.nn.softmax(jnp.where(visible, scores * d**-0.5, -jnp.inf))
