"""k-coverage of examples whose tokens are words: what is covered, why, and what to label next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.files.examples import Examples
from emergence_jax.theory.coverage.chains import find_chain
from emergence_jax.theory.coverage.graph import SubstitutionGraph
from emergence_jax.theory.coverage.limits import IndexSet
from emergence_jax.theory.coverage.partitions import first_of, group_ids
from emergence_jax.theory.coverage.suggest import plans

Words = tuple[str, ...]


@dataclass(frozen=True)
class Substitution:
    """One link of a chain: `before` becomes `after` by a swap at `index_set`."""

    index_set: IndexSet
    before: Words
    after: Words
    evidence: list[tuple[int, int]]
    """For each common context, the training examples that show the old and the new fragment."""


@dataclass(frozen=True)
class Explanation:
    """A chain of k-equivalent substitutions from a test input to the training example `source`.

    An uncovered input has k = 0, no chain and no source.
    """

    k: int
    chain: list[Substitution]
    source: int | None


@dataclass(frozen=True)
class Suggestion:
    """Inputs to label together.

    They cover at least `covers` more test items if their answers are `needed` (empty: any answers).
    `chance` estimates how likely that is. An exploration promises nothing, and has no chance.
    """

    kind: str
    inputs: list[Words]
    covers: int
    chance: float | None
    needed: Words


class Analysis:
    """The k-coverage of `test` by `train`, for k = 1 … `max_k`. Test answers play no part."""

    def __init__(
        self,
        train: Examples,
        test: Examples,
        *,
        max_k: int = 8,
        index_sets: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.train, self.test = train, test
        if len(train.columns) != len(test.columns) or not train.columns or "" in train.answers:
            raise UsageError("All inputs need the same length, and training inputs need answers.")
        # Sorted, so that no result depends on the order of the rows.
        self._words = [sorted(set(column)) for column in train.columns]
        self._answers = sorted(set(train.answers))
        inputs, test_inputs = (
            np.stack(list(map(_encode, examples.columns, self._words)), axis=1)
            for examples in (train, test)
        )
        answers = _encode(train.answers, self._answers)
        self._check_one_answer_each(inputs, answers)
        self._graph = SubstitutionGraph(inputs, answers, max_k, index_sets)
        self._inputs, self._known = test_inputs, np.all(test_inputs >= 0, axis=1)
        self._coverage = self._graph.coverage(test_inputs)

    @property
    def cutoff(self) -> np.ndarray:
        """Each test item's k-cutoff, 0 where it is not covered."""
        return self._coverage.cutoff

    def implied(self, k: int | None = None) -> list[str | None]:
        """The answer that k-coverage implies for each test item; by default at its own cutoff."""
        words = [*self._answers, None]
        return [words[answer] for answer in self._at(self._coverage.answer, k).tolist()]

    def conflict(self, k: int | None = None) -> np.ndarray:
        """Whether each test item connects to training inputs with different answers."""
        return self._at(self._coverage.conflict, k)

    def explain(self, item: int, k: int | None = None) -> Explanation:
        """Traces the test item with this index to its implied answer; by default at its cutoff."""
        if not 0 <= item < len(self.test):
            raise UsageError(f"There is no test item {item}. Choose 0 to {len(self.test) - 1}.")
        k = int(self.cutoff[item]) if k is None else self._checked(k)
        if not 1 <= k <= self.cutoff[item]:
            return Explanation(0, [], None)
        graph, now, chain = self._graph, self._inputs[[item]], []
        swaps, source = find_chain(graph, now[0], k, self._coverage.answer[k - 1, item])
        for evidence, old, new in swaps:
            before, now = now, evidence.swapped(now, np.array([new]))
            rows = (graph.rows[shown].tolist() for shown in evidence.witnesses(old, new))
            ends = self._spell(before[0]), self._spell(now[0])
            chain.append(Substitution(evidence.index_set, *ends, list(zip(*rows, strict=True))))
        return Explanation(k, chain, int(graph.rows[source]))

    def next_k(self) -> int:
        """The least k ≥ 2 that leaves out a test item of known tokens. At k = 1, luck links."""
        lowest = int(self.cutoff[self._known].min(initial=self._graph.max_k))
        return min(max(lowest + 1, 2), self._graph.max_k)

    def suggest(self, count: int = 10, k: int | None = None) -> list[Suggestion]:
        """At most `count` new inputs in all, the most promising for k-coverage first.

        Test inputs are never suggested: training on them would spoil the test.
        """
        k = self.next_k() if k is None else self._checked(k)
        found = []
        for plan in plans(self._graph, self._inputs[self._known], k):
            if len(plan.inputs) <= count:
                count -= len(plan.inputs)
                needed = tuple(self._answers[answer] for answer in plan.needed)
                inputs = list(map(self._spell, plan.inputs))
                found.append(Suggestion(plan.kind, inputs, plan.covers, plan.chance, needed))
            if count <= 0 or (plan.kind == "explore" and count < k):
                break
        return found

    def _at(self, table: np.ndarray, k: int | None) -> np.ndarray:
        if k is not None:
            return table[self._checked(k) - 1]
        return table[np.maximum(self.cutoff, 1) - 1, np.arange(len(self.test))]

    def _checked(self, k: int) -> int:
        if not 1 <= k <= self._graph.max_k:
            raise UsageError(f"k is {k}. Choose 1 to {self._graph.max_k}, or raise the largest k.")
        return k

    def _spell(self, ranks: np.ndarray) -> Words:
        return tuple(words[rank] for words, rank in zip(self._words, ranks, strict=True))

    def _check_one_answer_each(self, inputs: np.ndarray, answers: np.ndarray) -> None:
        same = group_ids(*inputs.T)
        first, train = first_of(same)[same], self.train
        for row in np.flatnonzero(answers != answers[first])[:1]:
            raise UsageError(
                f"{train.table.path if train.table else 'Training'}: row "
                f"{train.row_number(first[row])} and row {train.row_number(row)} give the input "
                f"{' '.join(train[row])!r} two answers, {train.answers[first[row]]!r} and "
                f"{train.answers[row]!r}. Keep one of them, or name the answer's column with "
                f"--answer if it is not {train.answer_name!r}."
            )


def _encode(cells: Sequence[str], words: Sequence[str]) -> np.ndarray:
    """Each cell's place among the words, or −1."""
    place = {word: i for i, word in enumerate(words)}
    return np.array([place.get(cell, -1) for cell in cells], np.int64)
