"""Grouping and joining millions of integers in NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int

BATCH = 1 << 21  # elements in one temporary array


def group_ids(*columns: Int[np.ndarray, " N"]) -> Int[np.ndarray, " N"]:
    """Numbers the distinct rows of non-negative columns 0, 1, … in their sorted order."""
    code, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if span * size >= 1 << 62:
            code, span = _ranks(code, span), len(code)
        code, span = code * size + column, span * size
    return _ranks(code, span)


def _ranks(code: Int[np.ndarray, " N"], span: int) -> Int[np.ndarray, " N"]:
    if span > 16 * len(code):
        return np.unique(code, return_inverse=True)[1]
    present = np.zeros(span, bool)
    present[code] = True
    return np.cumsum(present)[code] - 1


def first_of(ids: Int[np.ndarray, " N"]) -> Int[np.ndarray, " G"]:
    """The first place of each of the ids 0, 1, …"""
    first = np.full(ids.max(initial=-1) + 1, len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    return first


def lookup(table: Int[np.ndarray, "T L"], rows: Int[np.ndarray, "N L"]) -> Int[np.ndarray, " N"]:
    """The first place of each row in the table, or −1."""
    ids = group_ids(*np.concatenate([table, rows]).T)
    place = first_of(ids)[ids[len(table) :]]
    return np.where(place < len(table), place, -1)


def matches(
    keys: Int[np.ndarray, " K"], wanted: Int[np.ndarray, " N"]
) -> tuple[Int[np.ndarray, " P"], Int[np.ndarray, " P"]]:
    """All i and j with `keys[i] == wanted[j]`."""
    order = np.argsort(keys, kind="stable")
    start, stop = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    j = np.repeat(np.arange(len(wanted)), stop - start)
    return order[np.arange(len(j)) + (stop - np.cumsum(stop - start))[j]], j


def batches(cost: Int[np.ndarray, " N"] | Sequence[int]) -> Iterator[slice]:
    """Runs of consecutive items that cost about `BATCH` together."""
    total, start = np.cumsum(cost), 0
    while start < len(total):
        stop = int(np.searchsorted(total, total[start] + BATCH, side="right"))
        yield slice(start, stop)
        start = stop


def join(root: Int[np.ndarray, " V"], u: Int[np.ndarray, " E"], v: Int[np.ndarray, " E"]) -> None:
    """Adds edges to a graph kept as `root`, the least vertex of each vertex's component.

    This is union-find by hooking and pointer jumping, on all edges at once. Unlike
    `scipy.sparse.csgraph` it is incremental, and it needs no adjacency matrix.
    """
    rounds = []
    while (apart := np.flatnonzero((u := root[u]) != (v := root[v]))).size:
        u, v = u[apart], v[apart]
        u, v = np.minimum(u, v), np.maximum(u, v)
        np.minimum.at(root, v, u)
        rounds.append(hooked := v)
        while hooked.size:
            parent = root[hooked]
            root[hooked] = grandparent = root[parent]
            hooked = hooked[grandparent != parent]
    for hooked in reversed(rounds[:-1]):
        root[hooked] = root[root[hooked]]
    if rounds:
        root[:] = root[root]
