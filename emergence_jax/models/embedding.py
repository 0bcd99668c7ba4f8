"""Looking up rows of a table, with a gradient that avoids the slow scatter."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

_FEW_ROWS = 256  # With more, a CPU scatters faster than it multiplies by one-hot rows.

Saved = tuple[Float[Array, "V D"], Int[Array, "*N"]]


@jax.custom_vjp
def rows_of(table: Float[Array, "V D"], index: Int[Array, "*N"]) -> Float[Array, "*N D"]:
    return jnp.take(table, index, axis=0, mode="clip")


def _forward(table: Array, index: Array) -> tuple[Array, Saved]:
    return rows_of(table, index), (table, index)


def _backward(saved: Saved, cotangent: Float[Array, "*N D"]) -> tuple[Array, None]:
    table, index = saved[0], jnp.ravel(saved[1]).clip(0, len(saved[0]) - 1)
    cotangent = cotangent.reshape(len(index), -1)

    def by_product() -> Float[Array, "V D"]:
        return (jnp.arange(len(table))[:, None] == index).astype(cotangent.dtype) @ cotangent

    def by_scatter() -> Float[Array, "V D"]:
        return jnp.zeros_like(table).at[index].add(cotangent)

    if len(table) <= _FEW_ROWS:
        return by_product(), None
    return jax.lax.platform_dependent(cpu=by_scatter, default=by_product), None


rows_of.defvjp(_forward, _backward)
