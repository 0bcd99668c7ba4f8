"""A user's training and test files, read once and turned into tokens."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from emergence_jax.files.examples import Examples, read_examples
from emergence_jax.files.tables import log
from emergence_jax.theory.lookalikes import first_lookalikes, starts_with_units

# Fills a shorter input from the left, so that every answer follows the last position.
PAD = "<pad>"
UNKNOWN = -1  # The answer of a test row that has none.


class Files(NamedTuple):
    """The arguments of `read_examples`."""

    train: Path
    test: Path
    inputs: tuple[str, ...] | None
    answer: str | None
    header: str


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Examples
    test: Examples

    @property
    def length(self) -> int:
        """Of the longest input."""
        return max(len(self.train.columns), len(self.test.columns))

    @cached_property
    def words(self) -> list[str]:
        """Sorted, and shared by all columns. Those of the test file alone are never trained."""
        parts = self.train, self.test
        words = _words_of(self.train) | _words_of(self.test)
        if any(len(part.columns) < self.length or "" in part.columns[-1] for part in parts):
            words.add(PAD)
        return sorted(words)

    @cached_property
    def train_tokens(self) -> Int[np.ndarray, "N length+1"]:
        return self._tokens(self.train)

    @cached_property
    def test_tokens(self) -> Int[np.ndarray, "M length+1"]:
        return self._tokens(self.test)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of the examples alone, so that saving a file in another format changes no member."""
        return {"train": _fingerprint(self.train), "test": _fingerprint(self.test)}

    @cached_property
    def input_ids(self) -> tuple[Int[np.ndarray, " N"], Int[np.ndarray, " M"]]:
        """For each training and each test row, the first training row with its input, or -1."""
        return np.array(self.train.find(self.train)), np.array(self.train.find(self.test))

    @property
    def overlap(self) -> int:
        """How many test rows have the input of a row in the training file."""
        return int((self.input_ids[1] >= 0).sum())

    def notes(self) -> Iterator[str]:
        """What is allowed, but is often a slip."""
        if alike := first_lookalikes(self.words):
            yield f"{alike[0]!r} and {alike[1]!r} count as two tokens."
        for side, rows in (("Training", self.train), ("Test", self.test)):
            if starts_with_units(rows.columns):
                yield f"{side} row {rows.row_number(0)} alone has no numbers. Is it data?"
        if self.overlap:
            yield (
                f"Test rows whose input is in the training file: {self.overlap:,} of "
                f"{len(self.test):,}. A model that trains on one is not scored on it."
            )
        if unseen := _words_of(self.test) - _words_of(self.train):
            yield f"Test tokens that no training row has: {len(unseen):,}, such as {min(unseen)!r}."

    def encode(self, cells: Sequence[str | None]) -> Int[np.ndarray, " N"]:
        """Each cell's token, and `UNKNOWN` for an empty one."""
        return self._index.get_indexer(pd.Index(cells, object)).astype(np.int32)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.words, object)

    def _tokens(self, examples: Examples) -> Int[np.ndarray, "rows length+1"]:
        """Each row's input, then its answer."""
        inputs = np.stack([self.encode(column) for column in examples.columns], axis=1)
        filled = inputs != UNKNOWN
        at_the_end = np.arange(self.length) >= self.length - filled.sum(1, keepdims=True)
        padded = np.full(at_the_end.shape, self.encode([PAD])[0])
        padded[at_the_end] = inputs[filled]
        return np.column_stack([padded, self.encode(examples.answers)])


_READ: dict[Files, tuple[list[object], Dataset]] = {}


def read_dataset(files: Files, refresh: bool = False) -> Dataset:
    """Only `refresh` looks at the files again, so an edit cannot reach a run that is training."""
    if refresh or files not in _READ:
        stamps = [_stamp(files.train), _stamp(files.test)]
        if files not in _READ or _READ[files][0] != stamps:
            dataset = Dataset(*read_examples(**files._asdict()))
            _READ[files] = stamps, dataset
            for note in dataset.notes():
                log.warning("note: %s", note)
    return _READ[files][1]


def _words_of(examples: Examples) -> set[str]:
    return set().union(*examples.columns, examples.answers) - {""}


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:  # The reader says what is wrong.
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fingerprint(examples: Examples) -> str:
    text = json.dumps([list(column) for column in (*examples.columns, examples.answers)])
    return hashlib.sha256(text.encode()).hexdigest()
