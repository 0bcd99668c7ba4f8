"""Standard layers, with gradients written out where a CPU runs the derived ones slowly."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_EPSILON = 1e-5
_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


class LayerNorm(nn.Module):
    """Flax's, in float32."""

    use_bias: bool

    @nn.compact
    def __call__(self, x: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
        width = x.shape[-1]
        y = _standardised(x.astype(jnp.float32)) * self.param("scale", nn.initializers.ones, width)
        return y + self.param("bias", nn.initializers.zeros, width) if self.use_bias else y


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
    return jax.lax.platform_dependent(
        x,
        cpu=lambda x: x @ jnp.full((x.shape[-1], 1), 1 / x.shape[-1], x.dtype),
        default=lambda x: x.mean(-1, keepdims=True),
    )


@jax.custom_vjp
def tanh_gelu(x: Float[Array, "*N"]) -> Float[Array, "*N"]:
    return _tanh_gelu(x)[0]


def _tanh_gelu(x: Array) -> tuple[Array, tuple[Array, Array]]:
    tanh = jnp.tanh(x * (_LINEAR + _CUBIC * x * x))
    return x * (0.5 + 0.5 * tanh), (x, tanh)


def _tanh_gelu_back(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array]:
    x, tanh = saved
    slope = x * (1 - tanh) * (_LINEAR + 3 * _CUBIC * x * x)
    return (cotangent * (0.5 + 0.5 * tanh) * (1 + slope),)


tanh_gelu.defvjp(_tanh_gelu, _tanh_gelu_back)


def exact_gelu(x: Float[Array, "*N"]) -> Float[Array, "*N"]:
    """JAX's own uses erfc, which costs several times as much on a CPU."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


def narrowing_product(
    x: Float[Array, "N W"], kernel: Float[Array, "W D"], *_: Any, **__: Any
) -> Float[Array, "N D"]:
    """The `dot_general` of a dense layer with more inputs than outputs."""
    return _narrowing_product(x, kernel)


@jax.custom_vjp
def _narrowing_product(x: Float[Array, "N W"], kernel: Float[Array, "W D"]) -> Float[Array, "N D"]:
    return x @ kernel


def _narrowing_back(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """A CPU is faster when the narrow factor is the transposed one. The barrier keeps it so."""
    x, kernel = saved
    by_kernel = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.optimization_barrier(cotangent.T @ x).T, default=lambda: x.T @ cotangent
    )
    return cotangent @ kernel.T, by_kernel


_narrowing_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _narrowing_back)
