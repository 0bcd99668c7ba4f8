"""Draws the roles of sentences whose lengths are given, every word at once.

A *node* is a symbol with the number of words it must yield. The inside probabilities give the exact
distribution of how a node splits. Each word walks from the root down to its own leaf. Words under
one node read the same random number there, so together they walk one tree, and no stack is needed.
"""

from dataclasses import dataclass
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from emergence_jax.language.grammar import START, Grammar
from emergence_jax.language.vocabulary import NO_ROLE

_WIDTH_BITS = 5  # A node is named by (its first column << _WIDTH_BITS) + log2(its columns).


@dataclass(frozen=True)
class _Splits:
    """One alias table a node, end to end. The first columns are the roles, which stay put."""

    roots: Int[np.ndarray, " words"]  # The start symbol's node, by length.
    thresholds: UInt32[np.ndarray, " columns"]  # Below it, a column takes its first outcome.
    left_words: Int[np.ndarray, "columns 2"]
    children: Int[np.ndarray, "columns 2 2"]


def derive(
    grammar: Grammar,
    lengths: Int[Array, " S"],
    offsets: Int[np.ndarray, " S"],
    bits: UInt32[Array, "2 S"],
) -> Int[Array, " S"]:
    """The role at each position of a stream of sentences, and `NO_ROLE` between them.

    For each position, `lengths` holds its sentence's words and `offsets` its place among them.
    """
    splits = _splits(grammar)
    thresholds, left_words, children, random = (
        jnp.ravel(table) for table in (splits.thresholds, splits.left_words, splits.children, bits)
    )
    size = len(offsets)
    position = jnp.arange(size)
    Walk = tuple[Int[Array, " S"], Int[Array, " S"], UInt32[Array, " S"]]

    def descend(walk: Walk) -> Walk:
        node, first, drawn = walk
        columns = 1 << (node & (2**_WIDTH_BITS - 1))
        column = (node >> _WIDTH_BITS) + (drawn.astype(jnp.int32) & (columns - 1))
        outcome = 2 * column + (drawn >= lookup(thresholds, column))
        middle = first + lookup(left_words, outcome)
        right = position >= middle
        # No two right children start at one position, and no two left children end at one.
        drawn = lookup(random, jnp.where(right, middle, size + middle - 1))
        return lookup(children, 2 * outcome + right), jnp.where(right, middle, first), drawn

    def unfinished(walk: Walk) -> Bool[Array, ""]:
        return (walk[0] >> _WIDTH_BITS).max() > NO_ROLE

    inside = offsets < lengths
    first = jnp.where(inside, position - offsets, position)
    walk = (lookup(splits.roots, jnp.where(inside, lengths, 0)), first, lookup(random, first))
    if grammar.longest <= 2:
        walk = descend(descend(walk))
    else:
        walk = jax.lax.while_loop(unfinished, descend, walk)
    return walk[0] >> _WIDTH_BITS


def lookup(table: Array | np.ndarray, index: Array | np.ndarray) -> Array:
    """`table[index]` for indices known to lie in range, without the wrapping of negative ones."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@lru_cache(maxsize=32)
def _splits(grammar: Grammar) -> _Splits:
    inside = grammar.inside
    names = np.zeros(inside.shape, np.int32)
    fixed = np.arange(NO_ROLE + 1) << _WIDTH_BITS
    thresholds = [np.zeros(len(fixed))]
    outcomes = [np.stack([np.stack([np.ones_like(fixed), fixed, fixed], -1)] * 2, 1)]
    columns = len(fixed)
    for n, symbol in np.argwhere(inside.T):  # Short nodes first: children are named by then.
        if n == 1:
            roles = np.flatnonzero(grammar.leaves[symbol])
            if len(roles) == 1:
                names[symbol, n] = fixed[roles[0]]
                continue
            weights = grammar.leaves[symbol, roles]
            options = np.stack([np.ones_like(roles), fixed[roles], fixed[roles]], -1)
        else:
            left, right = grammar.pairs.T
            table = grammar.branches[symbol, :, None] * inside[left, 1:n]
            table = table * inside[right, n - 1 : 0 : -1]
            pair, k = np.nonzero(table)
            weights, k = table[pair, k], k + 1
            options = np.stack([k, names[left[pair], k], names[right[pair], n - k]], -1)
        threshold, choices = _alias_table(weights)
        names[symbol, n] = (columns << _WIDTH_BITS) + len(threshold).bit_length() - 1
        columns += len(threshold)
        thresholds.append(threshold)
        outcomes.append(options[choices])
    names[START, 0] = fixed[NO_ROLE]
    table = np.concatenate(outcomes).astype(np.int32)
    scaled = np.minimum(np.concatenate(thresholds) * 2.0**32, 2.0**32 - 1).astype(np.uint32)
    return _Splits(names[START], scaled, table[..., 0], table[..., 1:])


def _alias_table(
    weights: Float[np.ndarray, " K"],
) -> tuple[Float[np.ndarray, " columns"], Int[np.ndarray, "columns 2"]]:
    """Walker's alias method, with a power of two of columns so that low bits can pick one."""
    columns = 1 << (len(weights) - 1).bit_length()
    mass = (weights * (columns / weights.sum())).tolist() + [0.0] * (columns - len(weights))
    choices = [[min(i, len(weights) - 1)] * 2 for i in range(columns)]
    light = [i for i in range(columns) if mass[i] < 1]
    heavy = [i for i in range(columns) if mass[i] >= 1]
    while light and heavy:
        poor, rich = light.pop(), heavy.pop()
        choices[poor][1] = rich
        mass[rich] -= 1 - mass[poor]
        (light if mass[rich] < 1 else heavy).append(rich)
    return np.array(mass), np.array(choices)
