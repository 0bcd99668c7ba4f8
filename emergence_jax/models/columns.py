"""Short rows, held as one array for each position."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

# Rows up to this length are computed position by position. The program grows with its square.
SHORT_ROW = 4

# Up to this many rows, a table's gradient is a product with one-hot rows, and not a scatter.
_ONE_HOT_ROWS = 256


class Column(NamedTuple):
    """The states at one position, one for each row.

    With `tokens` there is one state for each token instead. That holds for as long as the states
    depend on this position's token alone, which at the first position is through all layers.
    """

    states: Float[Array, "R D"]
    tokens: Int[Array, " B"] | None = None

    def map(self, function: Callable[[Array], Array]) -> "Column":
        return self._replace(states=function(self.states))

    def by_row(self) -> Float[Array, "B D"]:
        return self.states if self.tokens is None else rows_of(self.states, self.tokens)


def rows_of(table: Float[Array, "V D"], index: Int[Array, "*N"]) -> Float[Array, "*N D"]:
    if len(table) > _ONE_HOT_ROWS:
        return jnp.asarray(table)[index]
    return _rows_of_few(table, index)


@jax.custom_vjp
def _rows_of_few(table: Float[Array, "V D"], index: Int[Array, "*N"]) -> Float[Array, "*N D"]:
    return jnp.take(table, index, axis=0, mode="clip")


def _forward(table: Array, index: Array) -> tuple[Array, Array]:
    one_hot = jnp.arange(len(table))[:, None] == jnp.ravel(index)
    return _rows_of_few(table, index), one_hot


def _backward(one_hot: Array, cotangent: Array) -> tuple[Array, None]:
    return one_hot.astype(cotangent.dtype) @ cotangent.reshape(one_hot.shape[1], -1), None


_rows_of_few.defvjp(_forward, _backward)
