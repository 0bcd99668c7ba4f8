"""A run goes on from its tables, and trains only what a new question lacks."""

import copy

import pytest
import tiny
from experiment.planted import EXPONENT
from experiment.rehearsal import at_the_end, rehearsed
from experiment.searches import ONSET, PLANTED, planted, values

from emergence_jax import Run
from emergence_jax.experiment.propose import propose

ONE, TRUTH = "task.n=10 search.predictor_seeds=0", 10**EXPONENT


def test_the_same_tables_give_the_same_requests():
    settings, rounds = "task.n=10 search.check_model=all", []

    def twice(point, tables):
        before = copy.deepcopy(tables)
        (fresh,) = tiny.resolved(settings, PLANTED).points  # It has seen no earlier round.
        rounds.append(propose(point, tables))
        assert rounds[-1] == propose(point, tables) == propose(fresh, before)
        assert tables.requests.equals(before.requests) and tables.metrics.equals(before.metrics)

    def curves(member):
        return at_the_end(member, accuracy=member.task.train_size > 200)

    rehearsed(PLANTED, settings, curves, each_round=twice)
    assert list(map(len, rounds)) == [6, 6, 6, 2, 0]


@pytest.fixture
def go_on(tmp_path, monkeypatch):
    """Runs in one folder. Gives the summary, and the step from which each member was trained."""
    starts = {}

    def see(step, members, packs):
        starts.update({member.id: starts.get(member.id, step) for member in members})

    tiny.watch(monkeypatch, see)

    def run(settings):
        starts.clear()
        return planted(tmp_path, settings), dict(starts)

    return run


def test_a_wider_range_trains_new_members_and_checks_them_again(go_on, tmp_path):
    summary, first = go_on(f"{ONE} search.check_model=all threshold.between=(10,50)")
    assert values(summary, "flags") == ["not reached"]
    summary, second = go_on(f"{ONE} search.check_model=all threshold.between=(10,500)")
    assert values(summary) == pytest.approx([TRUTH], rel=0.05)
    assert not first.keys() & second.keys()
    assert set(Run(tmp_path).members["member"]) == first.keys() | second.keys()
    checked_at = Run(tmp_path).table("model_checks")["value"].tolist()
    assert checked_at == pytest.approx([0.85 * TRUTH] * 2, rel=0.05)


def test_a_new_size_trains_at_that_size_alone(go_on, tmp_path):
    before, _ = go_on(ONE)
    after, trained = go_on(f"{ONE} task.n=10,20")
    assert trained.keys() == set(Run(tmp_path).members.query("`task.n` == 20")["member"])
    assert values(after) == pytest.approx([*values(before), 20**EXPONENT], rel=0.05)
    assert go_on(f"{ONE} task.n=10,20") == (after, {})


def test_another_level_starts_from_the_members_that_there_are(go_on):
    _, first = go_on(ONE)
    summary, second = go_on(f"{ONE} threshold.level=0.1")
    assert values(summary) == pytest.approx([TRUTH * 81 ** (-1 / 8)], rel=0.05)
    assert 0 < len(second) < len(first) and not first.keys() & second.keys()


def test_more_steps_go_on_from_the_saved_members(go_on):
    summary, first = go_on(f"{ONE} task.ripe=8 train.steps=4")
    assert values(summary) == pytest.approx([2 * TRUTH], rel=0.05)
    summary, second = go_on(f"{ONE} task.ripe=8 train.steps=8")
    assert values(summary) == pytest.approx([TRUTH], rel=0.05)
    assert {second[member] for member in first} == {4}


def test_saved_models_skip_a_step_that_was_asked_for_too_late(tmp_path):
    settings = f"{ONSET} task.n=6 seeds=0 measure=(saves,)"
    planted(tmp_path, f"{settings} train.steps=6 train.keep_steps=(4,)")
    planted(tmp_path, f"{settings} train.steps=10 train.keep_steps=(2,4,8,20)")
    assert Run(tmp_path).table("saves")["step"].tolist() == [4, 8, 10]
