"""Whether hidden states cluster by a label. N items, T positions, D width."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from emergence_jax.theory.coverage.partitions import group_ids
from emergence_jax.training.items import LEFT_OUT

PICTURED_GROUPS, PICTURED_POINTS = 7, 30


def iicg(
    states: Float[Array, "N D"], groups: Int[Array, " N"], prefixes: Int[Array, " N"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The intra-inter cosine gap, and the number of pairs within groups that it rests on.

    IICG is the mean cosine over pairs in one group, less that over pairs in different groups. Two
    items with the same prefix have the same state, so they are no pair. `groups` and `prefixes`
    are a position's rows of `distinct`. Cosines within a set sum to the squared length of the sum
    of its unit vectors, so the cost is N·D and not N²·D.
    """
    kept = (groups != LEFT_OUT).astype(jnp.float32)
    # With a last feature of 1, the same sums count the pairs.
    vectors = jnp.concatenate([unit(states), jnp.ones((len(states), 1))], axis=1) * kept[:, None]

    def over_pairs(sums: Float[Array, "sets D+1"]) -> Float[Array, "2"]:
        return jnp.stack([jnp.square(sums[:, :-1]).sum(), jnp.square(sums[:, -1]).sum()])

    itself, everyone = over_pairs(vectors), over_pairs(vectors.sum(0, keepdims=True))
    group, prefix = (
        over_pairs(jax.ops.segment_sum(vectors, ids, len(ids))) for ids in (groups, prefixes)
    )
    intra, inter = group - itself, everyone - group - prefix + itself
    gap = intra[0] / intra[1] - inter[0] / inter[1]
    return jnp.where((intra[1] > 0) & (inter[1] > 0), gap, jnp.nan), intra[1] / 2


def unit(states: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
    return states / jnp.maximum(jnp.linalg.norm(states, axis=-1, keepdims=True), 1e-30)


def prefix_ids(tokens: Int[np.ndarray, "N T"]) -> Int[np.ndarray, "T N"]:
    """At each position, ids below N that are equal for items that agree up to there."""
    return np.stack([group_ids(*tokens.T[: t + 1]) for t in range(tokens.shape[1])])


def distinct(
    labels: Int[np.ndarray, " N"], prefixes: Int[np.ndarray, "T N"]
) -> Int[np.ndarray, "T N"]:
    """At each position, ids below N for the labels. Only a group's first item of a prefix stays."""
    ids = np.unique(labels, return_inverse=True)[1]
    groups = np.full(prefixes.shape, LEFT_OUT)
    for row, own in zip(groups, prefixes, strict=True):
        first = np.unique(own * len(ids) + ids, return_index=True)[1]
        row[first] = ids[first]
    return np.where(labels == LEFT_OUT, LEFT_OUT, groups)


def picture(
    states: Float[np.ndarray, "N D"], groups: Int[np.ndarray, " N"]
) -> tuple[Int[np.ndarray, " shown"], Float[np.ndarray, "shown 2"]]:
    """Items of the largest groups, and their places on their first two principal components.

    The projection is not told the groups, so it cannot invent clusters.
    """
    largest = np.argsort(-np.bincount(groups[groups != LEFT_OUT]), kind="stable")[:PICTURED_GROUPS]
    shown = np.array([i for g in largest for i in np.flatnonzero(groups == g)[:PICTURED_POINTS]])
    if min(len(shown), states.shape[1]) < 2 or not np.isfinite(states).all():
        return np.zeros(0, int), np.zeros((0, 2))
    left, sizes, _ = np.linalg.svd(states[shown] - states[shown].mean(0), full_matrices=False)
    return shown, left[:, :2] * sizes[:2]
