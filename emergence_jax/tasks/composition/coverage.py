"""The k-coverage of one seed's in-domain test items, as the training set grows."""

from functools import lru_cache

import numpy as np

from emergence_jax.tasks.composition.splits import Splits
from emergence_jax.tasks.composition.tables import Examples
from emergence_jax.theory.coverage import Coverage, k_coverage, within_limit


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


@lru_cache(maxsize=4096)
def coverage_scores(splits: Splits, size: int, max_k: int, largest: int) -> dict[str, float]:
    """The share of the in-domain test items that `size` examples cover, at each k.

    `true_coverage_k2` leaves out the fragments that agreed by chance, and `coverage_k2` does not.
    """
    train, scores = splits.train(size), {}
    test, index_sets = splits.in_domain_test(train), index_sets_for(splits, largest)
    for name, true_only in (("true_coverage", True), ("coverage", False)):
        cutoff = cover(splits, train, test, max_k, index_sets, true_only).cutoff
        for k in range(1, max_k + 1):
            scores[f"{name}_k{k}"] = float(np.sum(cutoff >= k) / max(len(test), 1))
    return scores
