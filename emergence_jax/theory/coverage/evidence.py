"""Functional k-equivalence between the fragments at one index set.

Two fragments are k-equivalent when training shows both in at least k common contexts, and they
give the same answer in every common context. We call the number of those contexts the *strength*
of their link.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from emergence_jax.theory.coverage.limits import IndexSet
from emergence_jax.theory.coverage.partitions import batches, first_of, group_ids, join, lookup

if TYPE_CHECKING:
    from jaxtyping import Int, UInt64

    Pairs = Int[np.ndarray, " P"]

TrueState = Callable[[IndexSet, np.ndarray], np.ndarray]


class Evidence:
    """What distinct training inputs say about the fragments at one index set.

    Fragments are numbered in sorted order. Only pairs that agree somewhere are ever looked at,
    which is fewer than the pairs that share a context by about the number of answers.
    """

    def __init__(
        self,
        index_set: IndexSet,
        inputs: Int[np.ndarray, "N L"],
        answers: Int[np.ndarray, " N"],
        true_state: Callable[[Int[np.ndarray, "F I"]], Int[np.ndarray, " F"]] | None = None,
    ) -> None:
        self.index_set = index_set
        self.rest = tuple(p for p in range(inputs.shape[1]) if p not in index_set)
        self.fragment = group_ids(*(inputs[:, p] for p in index_set)).astype(np.int32)
        self.context = group_ids(*(inputs[:, p] for p in self.rest)).astype(np.int32)
        self.fragments = inputs[first_of(self.fragment)][:, index_set]
        outcome = [self.context, answers]
        if true_state is not None:
            state = np.unique(true_state(self.fragments), return_inverse=True)[1]
            outcome.append(state[self.fragment])
        self._outcome = group_ids(*outcome).astype(np.int32)
        alike = np.bincount(self._outcome)
        self.n_pairs = int(alike @ (alike - 1)) // 2
        self._cost = np.bincount(self.fragment, alike[self._outcome]).astype(np.int64)
        self._degree = np.bincount(self.fragment)

    def classes(self, max_k: int) -> Int[np.ndarray, "max_k F"]:
        """Row k − 1 has the least fragment that a chain of k-equivalences ties to each fragment."""
        everyone = np.arange(len(self.fragments), dtype=np.int32)
        root = np.tile(everyone, (max_k, 1))
        for batch, (a, b, strength) in enumerate(self._agreements(everyone)):
            keep = np.flatnonzero(a < b)
            if batch:  # skip the links that can add nothing
                level = np.minimum(strength[keep], max_k) - 1
                keep = keep[root[level, a[keep]] != root[level, b[keep]]]
            keep = keep[self._n_common(a[keep], b[keep]) == strength[keep]]
            for k in range(1, max_k + 1):
                if not (keep := keep[strength[keep] >= k]).size:
                    break
                join(root[k - 1], a[keep], b[keep])
        return root

    def links(self, fragments: Int[np.ndarray, " A"], k: int) -> tuple[Pairs, Pairs, Pairs]:
        """Each given fragment a, each other fragment b k-equivalent to it, and their strength.

        The fragments must be sorted and distinct.
        """
        found = [np.zeros((3, 0), np.int64)]
        for a, b, strength in self._agreements(fragments):
            keep = np.flatnonzero((a != b) & (strength >= k))
            keep = keep[self._n_common(a[keep], b[keep]) == strength[keep]]
            found.append(np.stack([a[keep], b[keep], strength[keep]]))
        a, b, strength = np.concatenate(found, axis=1)
        return a, b, strength

    def compare(self, fragments: Int[np.ndarray, " A"]) -> Iterator[tuple[Pairs, Pairs]]:
        """Batches of counts of agreeing and of common contexts, for pairs that agree somewhere."""
        for a, b, strength in self._agreements(fragments):
            yield strength[a != b], self._n_common(a[a != b], b[a != b])

    def witnesses(self, a: int, b: int) -> tuple[Pairs, Pairs]:
        """The training inputs that show a and b in each of their common contexts."""
        of_a, of_b = np.flatnonzero(self.fragment == a), np.flatnonzero(self.fragment == b)
        _, i, j = np.intersect1d(self.context[of_a], self.context[of_b], return_indices=True)
        return of_a[i], of_b[j]

    def find(self, inputs: Int[np.ndarray, "M L"]) -> Int[np.ndarray, " M"]:
        """The number of each input's fragment, or −1 if training never shows it."""
        return lookup(self.fragments, inputs[:, self.index_set])

    def swapped(
        self, inputs: Int[np.ndarray, "M L"], fragments: Int[np.ndarray, " M"]
    ) -> Int[np.ndarray, "M L"]:
        result = inputs.copy()
        result[:, self.index_set] = self.fragments[fragments]
        return result

    def _agreements(self, fragments: Int[np.ndarray, " A"]) -> Iterator[tuple[Pairs, Pairs, Pairs]]:
        """Batches of pairs, with the number of contexts in which each gives the same answer."""
        shows, shown_by = self._outcomes
        for batch in batches(self._cost[fragments]):
            rows = fragments[batch]
            agree = (shows if len(rows) == len(self.fragments) else shows[rows]) @ shown_by
            yield np.repeat(rows, np.diff(agree.indptr)), agree.indices, agree.data

    def _n_common(self, a: Pairs, b: Pairs) -> Pairs:
        """The number of contexts in which training shows both fragments."""
        common = np.empty(len(a), np.int32)
        if (bits := self._context_bits) is not None:
            for batch in batches(np.full(len(a), bits.shape[1])):
                both = bits.take(a[batch], axis=0) & bits.take(b[batch], axis=0)
                common[batch] = np.einsum("pw->p", np.bitwise_count(both), dtype=np.int32)
        else:
            for batch in batches(self._degree[a] + self._degree[b]):
                both = self._contexts[a[batch]].multiply(self._contexts[b[batch]])
                common[batch] = np.diff(both.indptr)
        return common

    @cached_property
    def _outcomes(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        shows = self._incidence(self._outcome)
        return shows, shows.T.tocsr()

    @cached_property
    def _contexts(self) -> sparse.csr_array:
        return self._incidence(self.context)

    @cached_property
    def _context_bits(self) -> UInt64[np.ndarray, "F W"] | None:
        """Each fragment's contexts as a bit set, unless that is far larger than a list of them."""
        words = int(self.context.max()) // 64 + 1
        if words * len(self.fragments) > 4 * len(self.fragment):
            return None
        bits = np.zeros(len(self.fragments) * words, np.uint64)
        word, bit = np.divmod(self.context, 64)
        np.add.at(bits, self.fragment * words + word, np.uint64(1) << bit.astype(np.uint64))
        return bits.reshape(-1, words)

    def _incidence(self, column: Int[np.ndarray, " N"]) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(column), np.int32), (self.fragment, column)))
