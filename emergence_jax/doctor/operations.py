"""How far an operation, in the form that runs here, is from its reference."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emergence_jax.doctor.samples import SAMPLES, normal
from emergence_jax.ops.compiler import compiler_options
from emergence_jax.ops.forms import Hardware, Operation, hardware, tuned_for
from emergence_jax.ops.newton_schulz import orthogonalise

_WIDTH = 48  # The compiler gets the options of a model this wide.


def tolerances(operation: Operation) -> dict[str, float]:
    """The `error` that rounding explains. Each Newton–Schulz step amplifies that of the last."""
    return {"float32": 2e-5, "bfloat16": 0.2 if operation is orthogonalise else 0.03}


def error(operation: Operation, precision: str) -> float:
    """The greatest `distance` of a value or a gradient from the reference's in float32."""
    options = compiler_options(jax.default_backend(), _WIDTH, hardware())
    found = [
        results(function, _rounded(arguments, precision), options)
        for function, *arguments in SAMPLES[operation]
    ]
    return float(np.max(list(map(distance, found, _expected(operation)))))


def results(
    function: Callable[..., Array], arguments: Sequence[Any], options: Mapping[str, Any] = {}
) -> list[np.ndarray]:
    """The value, alone and under differentiation, and the gradients."""

    def traced(*arguments: Any) -> Any:
        value, back = jax.vjp(function, *arguments)
        cotangent = jnp.asarray(normal(7, *value.shape)[0], value.dtype)
        return function(*arguments), value, back(cotangent)

    rounded = any(x.dtype == jnp.bfloat16 for x in jax.tree.leaves(arguments))
    with jax.default_matmul_precision(None if rounded else "highest"):  # As in training.
        arrays = jax.jit(traced, compiler_options=dict(options))(*arguments)
    return [np.asarray(array, np.float32) for array in jax.tree.leaves(arrays)]


def distance(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The greatest difference, as a share of its array's greatest entry. NaN if any is."""
    shares = [
        abs(ours - theirs).max() / max(abs(theirs).max(), 1e-3)
        if ours.shape == theirs.shape
        else np.nan
        for ours, theirs in zip(found, expected, strict=True)
    ]
    return float(np.max(shares))


@cache
def _expected(operation: Operation) -> list[list[np.ndarray]]:
    with tuned_for(Hardware.ANY):
        return [
            results(function, _rounded(arguments, "float32"))
            for function, *arguments in SAMPLES[operation]
        ]


def _rounded(arguments: Sequence[np.ndarray], precision: str) -> list[np.ndarray]:
    """To numbers that both precisions hold exactly."""
    return [x.astype(jnp.bfloat16).astype(jnp.dtype(precision)) for x in arguments]
