"""What k-coverage says of a table's test rows, given some of its training rows."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from emergence_jax.files.examples import Examples
from emergence_jax.tasks.table.dataset import Dataset
from emergence_jax.theory.coverage import Analysis
from emergence_jax.theory.coverage.limits import parse_index_set


class Implied(NamedTuple):
    """Answers are tokens, and `UNKNOWN` where a row is not covered."""

    cutoff: Int[np.ndarray, " M"]
    answer: Int[np.ndarray, " M"]  # At the row's own cutoff.
    right_by_k: list[int]  # How many held-out rows k-coverage answers rightly, for k = 1, 2, …


def training_rows(dataset: Dataset, size: int, seed: int) -> Int[np.ndarray, " size"]:
    """In a random order. For one seed, a larger training set contains every smaller one."""
    return np.random.default_rng([seed, 0]).permutation(len(dataset.train))[:size]


def largest_size(dataset: Dataset, seed: int) -> int:
    """The most training rows with which some test input is still held out."""
    train, test = dataset.input_ids
    if (test < 0).any():
        return len(train)
    ids, first_drawn = np.unique(train[training_rows(dataset, len(train), seed)], return_index=True)
    return int(first_drawn[np.isin(ids, test)].max())


def set_apart(dataset: Dataset, size: int, seed: int) -> Bool[np.ndarray, " M"]:
    """The test rows whose input is among these training rows, whatever their answers."""
    train, test = dataset.input_ids
    return np.isin(test, train[training_rows(dataset, size, seed)])


def subset(examples: Examples, rows: Int[np.ndarray, " size"]) -> Examples:
    """These rows, in the file's order. Messages about them still give their numbers in it."""
    kept = np.sort(rows).tolist()
    *columns, answers = (
        [cells[i] for i in kept] for cells in (*examples.columns, examples.answers)
    )
    table = examples.table
    if table is not None:
        table = replace(table, columns=[], row_numbers=[table.row_numbers[i] for i in kept])
    return replace(examples, columns=columns, answers=answers, table=table)


def implied(dataset: Dataset, size: int, seed: int, max_k: int, index_sets: str | None) -> Implied:
    whole = size == len(dataset.train)  # Then all seeds share one analysis.
    return _implied(dataset, size, 0 if whole else seed, max_k, index_sets)


@lru_cache(maxsize=256)
def _implied(dataset: Dataset, size: int, seed: int, max_k: int, index_sets: str | None) -> Implied:
    train = subset(dataset.train, training_rows(dataset, size, seed))
    positions = (
        [parse_index_set(text, train.names) for text in index_sets.split()] if index_sets else None
    )
    analysis = Analysis(train, dataset.test, max_k=max_k, index_sets=positions)
    answers = np.array(dataset.test.answers, object)
    by_k = (np.array(analysis.implied(k), object) for k in range(1, max_k + 1))
    right_by_k = [int((given == answers)[~analysis.set_apart].sum()) for given in by_k]
    return Implied(analysis.cutoff, dataset.encode(analysis.implied()), right_by_k)
