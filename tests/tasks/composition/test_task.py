import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emergence_jax.tasks.composition.coverage import cover, index_sets_for
from emergence_jax.tasks.composition.task import CompositionTask


def task_with(chain_of_thought):
    return CompositionTask("3-hop", 5, 80, test_size=64, chain_of_thought=chain_of_thought)


@pytest.mark.parametrize(
    ("chain_of_thought", "middle", "scored"),
    [("none", "", 1), ("bridges", "{4} {5} ", 3), ("filler", "_ _ ", 1)],
)
def test_batches_hold_training_examples_and_score_no_input(chain_of_thought, middle, scored):
    task = task_with(chain_of_thought)
    data = task.build(0)
    batch = jax.jit(task.batch, static_argnums=2)(data, jax.random.key(0), 2000)
    expected = {("{0} {1} {2} {3} -> " + middle + "{6}").format(*e) for e in task.training_set(0)}
    assert set(task.describe(data, batch)) == expected
    assert batch.tokens.shape == (2000, task.max_length)
    assert batch.targets.shape == (2000, scored)


class KnowsTheLastHopOnly:
    """It is right when given the last bridge, but writes every bridge as 0."""

    def __init__(self, tables):
        self.table = jnp.asarray(tables.results[tables.offsets["f3"] :].reshape(5, 5))

    def __call__(self, tokens, last):
        return jax.nn.one_hot(self.table[tokens[:, 5], tokens[:, 3]], 32)[:, None]

    def generate(self, prompts, lengths, key):
        assert (lengths == 4).all()
        return prompts.at[:, 4:6].set(0).at[:, 6].set(self.table[0, prompts[:, 3]])


def test_free_decoding_is_scored_apart_from_true_bridges():
    task = task_with("bridges")
    splits = task.splits(0)
    model = KnowsTheLastHopOnly(splits.tables)
    metrics = task.evaluate(jax.device_put(task.build(0)), model, jax.random.key(0))
    items = splits.in_domain_test(task.training_set(0))
    assert metrics["id_items"] == len(items)
    assert metrics["id_accuracy_forced"] == metrics["ood_accuracy_forced"] == pytest.approx(1)
    lucky = np.mean(model.table[0, items[:, 3]] == items[:, 6])
    assert metrics["id_accuracy"] == pytest.approx(lucky)
    assert lucky < 0.6
    assert metrics["id_loss"] == pytest.approx(np.log(np.e + 31) - 1)  # One logit of 32 is 1.


@pytest.mark.parametrize("structure", ["2-hop", "non-tree"])
def test_true_coverage_is_never_wrong_but_chance_agreements_are(structure):
    splits = CompositionTask(structure, n=10).splits(0)
    train, sets = splits.train(120), index_sets_for(splits, splits.max_train_size)
    test = splits.in_domain_test(train)

    def covered_and_correct(true):
        found = cover(splits, train, test, 1, sets, true)
        right = (found.answer[0] == test[:, -1]) & ~found.conflict[0]
        return np.sum(found.cutoff >= 1), np.sum((found.cutoff >= 1) & right)

    (true, true_correct), (chance, chance_correct) = map(covered_and_correct, (True, False))
    assert 0 < true_correct == true < chance
    assert chance_correct < chance


def test_coverage_predicts_in_domain_accuracy_once_enough_items_are_in_domain():
    few, many = (CompositionTask(n=10, train_size=N).predict("id_accuracy", 0) for N in (5, 300))
    assert np.isnan(list(few.values())).all()
    assert 1 >= many["coverage_k1"] > many["coverage_k4"] >= many["true_coverage_k4"]
    assert not CompositionTask(n=10, train_size=300).predict("ood_accuracy", 0)
