"""Activations and products. A CPU is short of arithmetic, an accelerator of bandwidth."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from emergence_jax.ops.forms import Hardware, Operation

_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


@Operation
def stream_dtype(products: DTypeLike) -> DTypeLike:
    """The precision of the residual stream, given that of the products."""
    return jnp.float32


@stream_dtype.on(Hardware.ACCELERATOR)
def _as_the_products(products: DTypeLike) -> DTypeLike:
    return products


@Operation
def gelu(x: Float[Array, "*N"], approximate: bool) -> Float[Array, "*N"]:
    return jax.nn.gelu(x, approximate)


@gelu.on(Hardware.CPU)
def _gelu_with_little_arithmetic(x: Array, approximate: bool) -> Array:
    # JAX's exact one uses erfc, which costs several times as much as erf.
    return _tanh_gelu(x) if approximate else x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


@gelu.on(Hardware.ACCELERATOR)
@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _gelu_recomputed(x: Array, approximate: bool) -> Array:
    """The gradient reads the input again, and nothing else is stored."""
    if approximate:  # XLA knows this very formula, and has cuBLAS apply it to the product.
        return jax.nn.gelu(x)
    return _gelu_with_little_arithmetic(x.astype(jnp.float32), approximate).astype(x.dtype)


def _recomputed_back(approximate: bool, x: Array, cotangent: Array) -> tuple[Array]:
    """By gelu(x) = x + gelu(−x), which leaves the compiler nothing to keep from the forward pass.

    `jax.checkpoint` would do so too, but it stores the sum of the layer's product and its bias.
    """
    g = cotangent.astype(jnp.float32)
    _, back = jax.vjp(lambda x: _gelu_with_little_arithmetic(x, approximate), -x.astype(g.dtype))
    return ((g - back(g)[0]).astype(x.dtype),)


_gelu_recomputed.defvjp(lambda x, how: (_gelu_recomputed(x, how), x), _recomputed_back)


@jax.custom_vjp
def _tanh_gelu(x: Float[Array, "*N"]) -> Float[Array, "*N"]:
    return _tanh_gelu_forth(x)[0]


def _tanh_gelu_forth(x: Array) -> tuple[Array, tuple[Array, Array]]:
    tanh = jnp.tanh(x * (_LINEAR + _CUBIC * x * x))
    return x * (0.5 + 0.5 * tanh), (x, tanh)


def _tanh_gelu_back(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array]:
    x, tanh = saved
    slope = x * (1 - tanh) * (_LINEAR + 3 * _CUBIC * x * x)
    return (cotangent * (0.5 + 0.5 * tanh) * (1 + slope),)


_tanh_gelu.defvjp(_tanh_gelu_forth, _tanh_gelu_back)


@Operation
def narrowing_product(x: Float[Array, "N W"], kernel: Float[Array, "W D"]) -> Float[Array, "N D"]:
    """The product of a dense layer with more inputs than outputs."""
    return x @ kernel


@narrowing_product.on(Hardware.CPU)
@jax.custom_vjp
def _narrow_factor_transposed(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _narrowing_back(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved  # The barrier keeps the compiler from transposing the wide factor instead.
    return cotangent @ kernel.T, jax.lax.optimization_barrier(cotangent.T @ x).T


_narrow_factor_transposed.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _narrowing_back)
