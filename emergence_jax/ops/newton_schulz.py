"""Muon's Newton–Schulz steps, on a stack of K matrices with M ≤ N."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from emergence_jax.ops.forms import Hardware, Operation

_A, _B, _C = 3.4445, -4.7750, 2.0315  # Each step maps a singular value s to As + Bs³ + Cs⁵.
_EPSILON = 1e-8
# Rounding in XXᵀ grows by A² a step, so X itself is formed again after so many.
_STEPS_ON_THE_GRAM = 5


@Operation
def as_factor(matrix: Float[Array, "*N"]) -> Float[Array, "*N"]:
    """The matrix in the precision in which `orthogonalise` multiplies."""
    return matrix


@as_factor.on(Hardware.ACCELERATOR)
def _rounded_and_stored(matrix: Array) -> Array:
    """Only the direction matters, so rounding does no harm. A float32 run keeps its precision.

    It is stored flat, so that the compiler cannot move a later transpose onto float32 arrays.
    """
    exact = jax.config.jax_default_matmul_precision == "highest"  # type: ignore[attr-defined]
    flat = matrix.ravel().astype(matrix.dtype if exact else jnp.bfloat16)
    return jax.lax.optimization_barrier(flat).reshape(matrix.shape)


@Operation
def orthogonalise(matrices: Float[Array, "K M N"], steps: int) -> Float[Array, "K M N"]:
    """Moves each matrix's singular values towards 1, and keeps its singular vectors."""
    return _iterated(_normalised(matrices), steps)


@orthogonalise.on(Hardware.ACCELERATOR)
def _in_bfloat16(matrices: Array, steps: int) -> Array:
    x = as_factor(_normalised(matrices.astype(jnp.float32)))
    return _iterated(x, steps).astype(matrices.dtype)


@orthogonalise.on(Hardware.CPU)
def _on_the_gram_matrix(matrices: Array, steps: int) -> Array:
    """Every step multiplies X by a polynomial in XXᵀ. For a wide X, the square factors go first."""
    x = _normalised(matrices)
    if x.shape[2] < 2 * x.shape[1]:
        return _iterated(x, steps)
    for done in range(0, steps, _STEPS_ON_THE_GRAM):
        gram = x @ x.mT
        product = factor = _factor(gram)
        for _ in range(min(steps - done, _STEPS_ON_THE_GRAM) - 1):
            gram = factor @ gram @ factor
            factor = _factor(gram)
            product = factor @ product
        x = product @ x
    return x


def _normalised(x: Float[Array, "K M N"]) -> Float[Array, "K M N"]:
    return x / (jnp.linalg.norm(x, axis=(1, 2), keepdims=True) + _EPSILON)


def _iterated(x: Float[Array, "K M N"], steps: int) -> Float[Array, "K M N"]:
    for _ in range(steps):
        x = _factor(x @ x.mT) @ x
    return x


def _factor(gram: Float[Array, "K M M"]) -> Float[Array, "K M M"]:
    return _A * jnp.eye(gram.shape[1], dtype=gram.dtype) + _B * gram + _C * (gram @ gram)
