"""Cross-entropy straight from the two factors of the logits. N tokens, V vocabulary."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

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
    logits = jnp.matmul(features, table.T, preferred_element_type=jnp.float32)
    top = logits.max(-1, keepdims=True)
    unnormalised = jnp.exp(logits - top)
    total = unnormalised.sum(-1, keepdims=True)
    chosen = jnp.take_along_axis(logits, targets[:, None], axis=-1, mode="clip")
    value = weights @ (jnp.log(total) + top - chosen)[:, 0]
    is_target = jnp.arange(len(table)) == targets[:, None]
    error = ((unnormalised / total - is_target) * weights[:, None]).astype(features.dtype)
    return value, (error @ table, error.T @ features)


def _scale(gradients: Gradients, cotangent: Float[Array, ""]) -> tuple[Array, Array, None, None]:
    by_features, by_table = ((g * cotangent).astype(g.dtype) for g in gradients)
    return by_features, by_table, None, None


cross_entropy.defvjp(_value_and_gradients, _scale)
