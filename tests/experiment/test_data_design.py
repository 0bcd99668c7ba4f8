import numpy as np
import pytest
from experiment.rehearsal import at_the_end, rehearsed

from emergence_jax.errors import UsageError
from emergence_jax.report.publish import build
from emergence_jax.tasks.composition.designed import DesignedTask
from emergence_jax.tasks.composition.task import CompositionTask


def rows(examples):
    return set(map(tuple, examples.tolist()))


def test_chosen_sets_nest_within_the_pool_and_avoid_the_test_set():
    plain, chosen = CompositionTask(n=10).splits(0), DesignedTask(n=10, design_k=2).splits(0)
    large, small = rows(chosen.train(200)), rows(chosen.train(120))
    assert (len(small), len(large)) == (120, 200)
    assert small < large < rows(plain.train(plain.max_train_size))
    assert large != rows(plain.train(200))
    assert not large & rows(plain.test)
    assert np.array_equal(chosen.in_domain_test(chosen.train(5)), plain.test)
    assert np.array_equal(DesignedTask(n=10).splits(0).train(200), plain.train(200))


def test_the_balanced_rule_shows_the_entries_that_seeking_evidence_leaves_out():
    def in_domain(rule):
        splits = DesignedTask(n=16, design_k=4, design_rule=rule).splits(0)
        return splits.tables.in_domain(splits.test, splits.train(800)).mean()

    assert in_domain("evidence") < 0.8 < 0.9 < in_domain("balanced")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"zipf": 1.0}, "zipf"), ({"n": 200}, "limited"), ({"structure": "t = f(x1, x2)"}, "bridge")],
)
def test_refuses_what_it_cannot_design_for(settings, message):
    with pytest.raises(UsageError, match=message):
        DesignedTask(**settings).check()


def test_reports_the_ratio_of_the_two_orders():
    def curves(member):
        needed = {0: 150, 2: 120}[member.task.design_k]
        odds = 1.5 * (member.task.train_size / needed) ** 8
        return at_the_end(member, id_accuracy=odds / (1 + odds))

    run = rehearsed("data_design:smoke", "search.start=135", curves, measured=["predictions"])
    compared = [row for row in build(run).findings["comparisons"] if isinstance(row["over"], dict)]
    ratios = {row["source"]: row["ratio"] for row in compared}
    assert ratios["model"] == pytest.approx(120 / 150, rel=0.01)
    passed = run.measured("predictions").query("source == 'true_coverage_k2' and score >= 0.6")
    sizes = passed.groupby("task.design_k")["value"].min()
    assert ratios["true_coverage_k2"] == pytest.approx(sizes[2] / sizes[0], rel=0.05)
