"""Cross-entropy straight from the two factors of the logits. N tokens, V vocabulary."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from emergence_jax.models import folded
from emergence_jax.training.parts import in_parts

_CHUNK_LOGITS = 2**20  # So many stay in a CPU's cache between the passes over them.

Gradients = tuple[Float[Array, "N D"], Float[Array, "V D"]]


@jax.custom_vjp
def cross_entropy(
    features: Float[Array, "N D"],
    table: Float[Array, "V D"],
    targets: Int[Array, " N"],
    weights: Float[Array, " N"],
) -> Float[Array, ""]:
    """The weighted sum of the targets' negative log-likelihoods under `features @ table.T`.

    The gradient is made in the same pass, so the logits are exponentiated once and never kept.
    """
    return _value_and_gradients(features, table, targets, weights)[0]


def _value_and_gradients(
    features: Float[Array, "N D"],
    table: Float[Array, "V D"],
    targets: Int[Array, " N"],
    weights: Float[Array, " N"],
) -> tuple[Float[Array, ""], Gradients]:
    chunks = -(-len(features) * len(table) // _CHUNK_LOGITS)
    if chunks == 1:
        return _at_once(features, table, targets, weights)
    in_chunks = partial(_in_chunks, chunks)
    return jax.lax.platform_dependent(
        features, table, targets, weights, cpu=in_chunks, default=_at_once
    )


def _in_chunks(
    chunks: int, features: Array, table: Array, targets: Array, weights: Array
) -> tuple[Float[Array, ""], Gradients]:
    def add(by_table: Array, chunk: list[Array]) -> tuple[Array, list[Array]]:
        value, (by_features, own) = _at_once(chunk[0], table, *chunk[1:])
        return by_table + own, [value, by_features]

    parts = [in_parts(rows, chunks) for rows in (features, targets, weights)]
    by_table, each = jax.lax.scan(add, jnp.zeros(table.shape), parts)
    by_features = each[1].reshape(-1, table.shape[1])[: len(features)]
    return each[0].sum(), (by_features, by_table.astype(table.dtype))


def _at_once(
    features: Array, table: Array, targets: Array, weights: Array
) -> tuple[Float[Array, ""], Gradients]:
    logits = jnp.matmul(features, table.T, preferred_element_type=jnp.float32)
    top = folded.greatest(logits)
    unnormalised = jnp.exp(logits - top)
    total = folded.total(unnormalised)
    chosen = jnp.take_along_axis(logits, targets[:, None], axis=-1, mode="clip")
    value = weights @ (jnp.log(total) + top - chosen)[:, 0]
    is_target = jnp.arange(len(table)) == targets[:, None]
    error = ((unnormalised / total - is_target) * weights[:, None]).astype(features.dtype)
    return value, (error @ table, error.T @ features)


def _scale(gradients: Gradients, cotangent: Float[Array, ""]) -> tuple[Array, Array, None, None]:
    by_features, by_table = ((g * cotangent).astype(g.dtype) for g in gradients)
    return by_features, by_table, None, None


cross_entropy.defvjp(_value_and_gradients, _scale)
