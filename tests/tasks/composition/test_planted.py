from collections import Counter

import numpy as np
import pytest

from emergence_jax.errors import UsageError
from emergence_jax.tasks.composition.coverage import cover
from emergence_jax.tasks.composition.planted import PlantedTask
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.training.task import Trained

SHOWN = 5
SIZE = SHOWN * 12**2


def planted(shared):
    return PlantedTask(n=12, p_seen=1.0, train_size=SIZE, test_size=200, shared_contexts=shared)


def evidence_of(task):
    (row,) = task.measure_evidence(Trained(0, 128, 0, lambda: iter(()), showcase=False))
    return row


def inputs(examples):
    return set(map(tuple, examples[:, :3].tolist()))


@pytest.mark.parametrize("shared", [0, 1, 3])
def test_the_true_cutoff_is_the_number_of_shared_contexts_at_one_frequency(shared):
    splits = planted(shared).splits(0)
    train, control = splits.train(SIZE), splits.control(SIZE)
    test = splits.in_domain_test(train)
    assert set(Counter((x1, x2) for x1, x2, _ in inputs(train)).values()) == {SHOWN}
    assert len(test) > 100
    assert set(cover(splits, train, test, 6, true_only=True).cutoff) == {shared}
    assert cover(splits, train, control, 6, true_only=True).cutoff.mean() > shared + 0.5
    assert not inputs(train) & (inputs(splits.test) | inputs(control))


def test_chance_agreements_cover_items_that_have_no_true_evidence():
    evidence = evidence_of(planted(0))
    assert evidence["true cutoff"] == 0 < evidence["cutoff"]


def test_the_guess_is_the_commonest_answer_of_the_context():
    task = planted(0)
    train = task.training_set(0)
    test = task.splits(0).in_domain_test(train)
    right = [np.bincount(train[train[:, 2] == x3, -1]).argmax() == t for *_, x3, _, t in test]
    assert evidence_of(task)["guess"] == pytest.approx(np.mean(right))


def test_the_random_split_of_the_same_seed_is_left_alone():
    plain = CompositionTask(n=12, p_seen=1.0, test_size=200).splits(0)
    test = plain.test.copy()
    assert not np.array_equal(planted(2).splits(0).test, test)
    assert np.array_equal(plain.test, test)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"shared_contexts": 5}, "one of its own"), ({"train_size": 200}, "keep to their side")],
)
def test_refuses_what_cannot_be_planted(settings, message):
    with pytest.raises(UsageError, match=message):
        PlantedTask(**{"n": 6, "train_size": 20} | settings).build(0)
