"""The k-coverage of one seed's in-domain test items, as the training set grows."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emergence_jax.tasks.composition.splits import Splits
from emergence_jax.tasks.composition.tables import Examples
from emergence_jax.theory.coverage import Coverage, k_coverage, within_limit

LEAST_IN_DOMAIN = 0.25  # Of the test set. A handful of items could reach a level by luck.


def index_sets_for(splits: Splits, largest: int) -> list[tuple[int, ...]] | None:
    """None for all index sets, or the named ones if all would be too many at this size."""
    structure, n = splits.tables.structure, splits.tables.n
    return None if within_limit([n] * structure.length, largest, None) else structure.index_sets()


def cover(
    splits: Splits,
    train: Examples,
    test: Examples,
    max_k: int,
    index_sets: list[tuple[int, ...]] | None = None,
    true_only: bool = False,
) -> Coverage:
    """With `true_only`, fragments that agreed by chance are not equivalent."""
    length = splits.tables.structure.length
    return k_coverage(
        train[:, :length],
        train[:, -1],
        test[:, :length],
        max_k=max_k,
        index_sets=index_sets,
        true_state=splits.tables.true_state if true_only else None,
    )


def enough_items(splits: Splits, in_domain: float) -> bool:
    return in_domain >= max(LEAST_IN_DOMAIN * len(splits.test), 1)


class Score(NamedTuple):
    """Coverage at one k, scored as the models are: on the test items that are in-domain."""

    source: str  # "true coverage" leaves out the fragments that agreed by chance.
    k: int
    covered: float
    predicted: float  # `covered`, or NaN where too few items are in-domain.

    @property
    def name(self) -> str:
        return f"{self.source.replace(' ', '_')}_k{self.k}"


@lru_cache(maxsize=4096)
def coverage_scores(splits: Splits, size: int, max_k: int, largest: int) -> list[Score]:
    """True coverage and coverage at each k, after training on `size` examples."""
    train, scores = splits.train(size), []
    test, index_sets = splits.in_domain_test(train), index_sets_for(splits, largest)
    for source in ("true coverage", "coverage"):
        found = cover(splits, train, test, max_k, index_sets, source == "true coverage")
        for k in range(1, max_k + 1):
            covered = float(np.sum(found.cutoff >= k) / max(len(test), 1))
            predicted = covered if enough_items(splits, len(test)) else math.nan
            scores.append(Score(source, k, covered, predicted))
    return scores
