"""Sample calls of every operation in `ops/`. The doctor and the tests both run them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from emergence_jax.ops.attention import Dropout, attend, attend_to_few
from emergence_jax.ops.decoding import Cache, attend_to_cache, empty_cache
from emergence_jax.ops.embedding import rows_of
from emergence_jax.ops.folded import argmax
from emergence_jax.ops.forms import Operation
from emergence_jax.ops.layers import gelu, narrowing_product, stream_dtype
from emergence_jax.ops.loss import cross_entropy
from emergence_jax.ops.multisets import same_multiset
from emergence_jax.ops.newton_schulz import as_factor, orthogonalise
from emergence_jax.ops.norm import layer_norm

# A function that calls an operation, and then the arguments to differentiate it by.
Sample = tuple[Any, ...]

SEGMENTS = np.array([[0, 0, 0, 1, 2, 2, 2], [5, 5, 5, 5, 5, 3, 3], [1, 1, 1, 1, 1, 1, 1]])


def normal(*shape: int) -> Float[np.ndarray, "*shape"]:
    """The shape is also the seed."""
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def integers(below: int, *shape: int) -> Any:
    return np.random.default_rng(shape).integers(below, size=shape)


def attending(
    last: int, segments: Int[np.ndarray, "B T"] | None, dropout: Dropout | None
) -> Sample:
    def call(q: Array, k: Array, v: Array) -> Array:
        return attend(q, k, v, 2, None if segments is None else jnp.asarray(segments), dropout)

    return call, normal(3, last, 8), *normal(2, 3, 7, 8)


def attending_to_few(count: int, dropout: Dropout | None) -> Sample:
    def call(q: Array, k: Array, v: Array) -> Array:
        return attend_to_few(q, list(k), list(v), 2, dropout)

    return call, normal(5, 8), *normal(2, count, 5, 8)


def looking_up(rows: int) -> Sample:
    return lambda table: rows_of(table, integers(rows, 9, 40), table.dtype), normal(rows, 6)


def _drop(weights: Array) -> Array:
    return weights * 2 * (normal(*weights.shape) > 0)


def _decode(q: Float[Array, "T B H d"], k: Array, v: Array) -> Float[Array, "T B H d"]:
    def step(cache: Cache, at: tuple[Array, Array, Array, Array]) -> tuple[Cache, Array]:
        return attend_to_cache(*at, cache)[::-1]

    cache = empty_cache(3, 2, len(q), 4, q.dtype)
    return jax.lax.scan(step, cache, (q, k, v, jnp.arange(len(q))))[1]


def _scoring(tokens: int, vocab: int) -> Sample:
    def call(features: Array, table: Array) -> Array:
        weights = jnp.asarray(abs(normal(tokens)) / tokens)
        return cross_entropy(features, table, integers(vocab, tokens), weights)

    return call, normal(tokens, 8), normal(vocab, 8)


def _choosing(vocab: int) -> Sample:
    x = normal(vocab, vocab) / 9 - 9 + np.eye(vocab)
    return lambda x: jnp.take_along_axis(jax.lax.stop_gradient(x), argmax(x)[:, None], 1), x


def _orthogonalising(columns: int, steps: int) -> Sample:
    """Nothing is differentiated through an optimizer."""
    return lambda x: orthogonalise(jax.lax.stop_gradient(x), steps), normal(3, 16, columns)


SAMPLES: dict[Operation, list[Sample]] = {
    attend: [attending(7, SEGMENTS, None), attending(3, SEGMENTS, _drop), attending(3, None, None)],
    attend_to_few: [attending_to_few(n, dropout) for n in (1, 4) for dropout in (None, _drop)],
    attend_to_cache: [(_decode, *normal(3, 45, 3, 2, 4))],
    empty_cache: [(_decode, *normal(3, 5, 3, 2, 4))],
    rows_of: [looking_up(7), looking_up(300)],
    argmax: [_choosing(11), _choosing(303)],
    gelu: [(lambda x, a=a: gelu(x, a), np.linspace(-12, 12, 241)) for a in (True, False)],
    narrowing_product: [(jax.vmap(narrowing_product), normal(2, 9, 16), normal(2, 16, 4))],
    layer_norm: [
        (layer_norm, 3 * normal(2, 3, 12) + 2, *normal(2, 12)),
        (lambda x, scale: layer_norm(x, scale, None), normal(1030, 12), normal(12)),
    ],
    stream_dtype: [(lambda x: x.astype(stream_dtype(x.dtype)), normal(5))],
    cross_entropy: [_scoring(30, 11), _scoring(1101, 1003)],
    same_multiset: [(lambda x: x * same_multiset(*jnp.array(integers(2, 2, 50, 4))), normal(50))],
    as_factor: [(as_factor, normal(3, 5))],
    orthogonalise: [_orthogonalising(16, 5), _orthogonalising(64, 5), _orthogonalising(64, 7)],
}
