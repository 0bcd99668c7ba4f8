"""Causal attention. H heads of width d make up D."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from emergence_jax.ops.forms import Hardware, Operation

Dropout = Callable[[Array], Array]


@Operation
def attend(
    q: Float[Array, "B S D"],
    k: Float[Array, "B T D"],
    v: Float[Array, "B T D"],
    heads: int,
    segments: Int[Array, "B T"] | None,
    dropout: Dropout | None,
) -> Float[Array, "B S D"]:
    """The last S positions attend to what precedes them in their own segment."""
    shape, visible = q.shape, _visible(q.shape[1], k.shape[1], segments)
    q, k, v = (x.reshape(len(x), -1, heads, shape[-1] // heads) for x in (q, k, v))
    q = q * q.shape[-1] ** -0.5
    scores = jnp.einsum("bshd,bthd->bhst", q, k, preferred_element_type=jnp.float32)
    weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    weights = weights if dropout is None else dropout(weights)
    return jnp.einsum("bhst,bthd->bshd", weights.astype(v.dtype), v).reshape(shape)


@attend.on(Hardware.ACCELERATOR)
def _with_narrow_scores(
    q: Array, k: Array, v: Array, heads: int, segments: Array | None, dropout: Dropout | None
) -> Array:
    """Scores and weights are stored in the precision of their factors.

    Each factor is transposed once. Without the barriers, the gradient transposes them again.
    """
    shape, visible = q.shape, _visible(q.shape[1], k.shape[1], segments)
    d = shape[-1] // heads
    q, k, v = (x.reshape(len(x), -1, heads, d).swapaxes(1, 2) for x in (q * d**-0.5, k, v))
    q, k, v = jax.lax.optimization_barrier((q, k, v))
    weights = _softmax(q @ k.mT, visible)
    weights = weights if dropout is None else dropout(weights)
    return jax.lax.optimization_barrier(weights @ v).swapaxes(1, 2).reshape(shape)


@jax.custom_vjp
def _softmax(scores: Float[Array, "B H S T"], visible: Bool[Array, "..."]) -> Array:
    """In float32, but its gradient reads only the rounded result. XLA would skip the rounding."""
    masked = jnp.where(visible, scores.astype(jnp.float32), -jnp.inf)
    return jax.lax.optimization_barrier(jax.nn.softmax(masked).astype(scores.dtype))


def _softmax_back(weights: Array, cotangent: Array) -> tuple[Array, None]:
    p, g = weights.astype(jnp.float32), cotangent.astype(jnp.float32)
    return (p * (g - (p * g).sum(-1, keepdims=True))).astype(weights.dtype), None


_softmax.defvjp(lambda scores, visible: (_softmax(scores, visible),) * 2, _softmax_back)


def _visible(last: int, total: int, segments: Int[Array, "B T"] | None) -> Bool[Array, "... S T"]:
    """As a range of places. Comparing segments inside the softmax would stop its vectorisation."""
    if segments is None:
        return jnp.tri(last, total, total - last, dtype=bool)
    places = jnp.arange(total)
    begins = jnp.pad(segments[:, 1:] != segments[:, :-1], ((0, 0), (1, 0)))
    first = jax.lax.cummax(begins * places, axis=1)
    return ((first[..., None] <= places) & (places <= places[:, None]))[:, None, -last:]


@Operation
def attend_to_few(
    q: Float[Array, "B D"],
    keys: Sequence[Float[Array, "B D"]],
    values: Sequence[Float[Array, "B D"]],
    heads: int,
    dropout: Dropout | None,
) -> Float[Array, "B D"]:
    """One position attends to a few, each given as its own array. Dropout sees [T, B, H]."""
    k, v = (jnp.stack(x).reshape(len(x), len(q), heads, -1) for x in (keys, values))
    scores = (q.reshape(k.shape[1:]) * k).sum(-1, jnp.float32) * k.shape[-1] ** -0.5
    weights = jax.nn.softmax(scores, axis=0)
    weights = weights if dropout is None else dropout(weights)
    return (weights[..., None].astype(v.dtype) * v).sum(0).reshape(q.shape)


@attend_to_few.on(Hardware.CPU)
def _by_tall_products(
    q: Array, keys: Sequence[Array], values: Sequence[Array], heads: int, dropout: Dropout | None
) -> Array:
    """Every operation is elementwise, or a product with the 0/1 matrix of each feature's head.

    Keys and values are taken relative to the first, which so needs no products of its own.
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


@attend_to_few.on(Hardware.ACCELERATOR)
def _in_fused_loops(
    q: Array, keys: Sequence[Array], values: Sequence[Array], heads: int, dropout: Dropout | None
) -> Array:
    """Nothing as wide as a key is stacked or stored."""

    def by_head(x: Float[Array, "B D"]) -> Float[Array, "B H d"]:
        return x.reshape(len(x), heads, -1).astype(jnp.float32)

    scores = jnp.stack([(by_head(q) * by_head(k)).sum(-1) for k in keys])
    weights = jax.nn.softmax(scores * (q.shape[-1] // heads) ** -0.5, axis=0)
    weights = weights if dropout is None else dropout(weights)
    terms = [w[..., None] * by_head(v) for w, v in zip(weights, values, strict=True)]
    return sum(terms[1:], terms[0]).reshape(q.shape).astype(q.dtype)
