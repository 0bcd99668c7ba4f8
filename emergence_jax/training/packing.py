"""A tree of weights as two flat vectors: those that decay, and those that do not.

The optimizer is then a few large kernels instead of a hundred tiny ones, which are slow to
compile and to launch, and sharding a member's state means splitting a vector.
"""

import itertools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jaxtyping import Float

Layout = dict[str, list[int]]  # The shape of each weight, by its path.

_MULTIPLE = 256  # Lengths are padded, so that any power of two of devices divides them.


class Packed(NamedTuple):
    matrices: Float[Array, " P"]
    vectors: Float[Array, " Q"]  # Biases and the gains of norms.


def layout_of(params: Any) -> Layout:
    return {path: list(leaf.shape) for path, leaf in sorted(flatten_dict(params, sep="/").items())}


def pack(params: Any) -> Packed:
    leaves = flatten_dict(params, sep="/")

    def vector(paths: list[str]) -> Array:
        parts = [leaves[path].ravel() for path in paths]
        return jnp.concatenate([*parts, jnp.zeros(_MULTIPLE - sum(map(len, parts)) % _MULTIPLE)])

    return Packed(*map(vector, _groups(layout_of(params))))


def unpack(packed: Packed, layout: Layout) -> Any:
    leaves = {}
    for vector, paths in zip(packed, _groups(layout), strict=True):
        ends = list(itertools.accumulate(math.prod(layout[path]) for path in paths))
        for path, part in zip(paths, jnp.split(vector, ends), strict=False):
            leaves[path] = part.reshape(layout[path])
    return unflatten_dict(leaves, sep="/")


def _groups(layout: Layout) -> tuple[list[str], list[str]]:
    return [p for p in layout if len(layout[p]) > 1], [p for p in layout if len(layout[p]) <= 1]
