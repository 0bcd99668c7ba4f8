"""Layer normalisation. A CPU is short of arithmetic, an accelerator of bandwidth."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from emergence_jax.ops.forms import Hardware, Operation

_EPSILON = 1e-5
_ROWS_A_SUM = 512  # XLA stores the terms of a much longer sum, and adds them in another kernel.


@Operation
def layer_norm(
    x: Float[Array, "*N D"], scale: Float[Array, " D"], bias: Float[Array, " D"] | None
) -> Float[Array, "*N D"]:
    """Rows of mean 0 and variance 1, then scaled and shifted. It computes in float32."""
    x = x.astype(jnp.float32)
    centred = x - x.mean(-1, keepdims=True)
    gain = jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + _EPSILON)
    return _affine(centred * gain, scale, bias)


def _affine(y: Array, scale: Array, bias: Array | None) -> Array:
    return y * scale if bias is None else y * scale + bias


@layer_norm.on(Hardware.ACCELERATOR)
@jax.custom_vjp
def _with_nothing_stored(x: Array, scale: Array, bias: Array | None) -> Array:
    """The result and its cotangent have the precision of `x`."""
    return layer_norm.forms[Hardware.ANY](x, scale, bias).astype(x.dtype)


def _back_in_two_passes(
    saved: tuple[Array, Array, Array | None], cotangent: Array
) -> tuple[Array, Array, Array | None]:
    """The first takes four means of each row at once. The second makes all three gradients."""
    x, scale, bias = saved
    count, width = x.size // len(scale), len(scale)
    rows = max(rows for rows in range(1, _ROWS_A_SUM + 1) if count % rows == 0)
    # The barrier keeps the compiler from storing the forward pass's float32 values instead.
    both = jax.lax.optimization_barrier((x, cotangent))
    x, g = (a.reshape(-1, rows, width).astype(jnp.float32) for a in both)
    h = g * scale
    sums = jax.lax.reduce((x, x * x, h, h * x), (0.0,) * 4, partial(jax.tree.map, jnp.add), [2])
    mean, mean_square, mean_h, mean_hx = (total[..., None] / width for total in sums)
    gain = jax.lax.rsqrt(jnp.maximum(mean_square - mean**2, 0) + _EPSILON)
    y = (x - mean) * gain
    by_x = (h - mean_h - y * ((mean_hx - mean * mean_h) * gain)) * gain

    def over_rows(terms: Array) -> Array:
        return jax.lax.optimization_barrier(terms.sum(1)).sum(0).astype(scale.dtype)

    by_bias = None if bias is None else over_rows(g)
    return by_x.astype(cotangent.dtype).reshape(cotangent.shape), over_rows(g * y), by_bias


_with_nothing_stored.defvjp(
    lambda *given: (_with_nothing_stored(*given), given), _back_in_two_passes
)


@layer_norm.on(Hardware.CPU)
def _by_products(x: Array, scale: Array, bias: Array | None) -> Array:
    return _affine(_standardised(x.astype(jnp.float32)), scale, bias)


@jax.custom_vjp
def _standardised(x: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
    return _standardise(x)[0]


def _standardise(x: Array) -> tuple[Array, tuple[Array, Array]]:
    centred = x - _mean(x)
    gain = jax.lax.rsqrt(_mean(centred**2) + _EPSILON)
    y = centred * gain
    return y, (y, gain)


def _standardise_back(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array]:
    y, gain = saved
    return ((cotangent - _mean(cotangent) - y * _mean(cotangent * y)) * gain,)


_standardised.defvjp(_standardise, _standardise_back)


def _mean(x: Float[Array, "*N D"]) -> Float[Array, "*N 1"]:
    """A CPU multiplies short rows by a vector faster than it reduces them."""
    return x @ jnp.full((x.shape[-1], 1), 1 / x.shape[-1], x.dtype)
