"""The running mean of the weights, and the rate that needs no end."""

from functools import partial

import jax
import numpy as np
import pytest
import tiny

from emergence_jax import load_weights
from emergence_jax.sweep.footprint import footprint
from emergence_jax.training import member as pure
from emergence_jax.training.optimizer import AdamW

RENEWED_IN_THREE = (
    "optimizer.learning_rate=0.01 optimizer.weight_decay=33.333333 optimizer.warmup_steps=0"
)


@pytest.mark.parametrize(
    ("kind", "average", "horizon"),
    [
        ("muon", "auto", lambda t: max(t / 10, 1)),
        (f"adamw {RENEWED_IN_THREE}", "auto", lambda t: min(max(t / 10, 1), 1.8)),
        ("sgd", "4", lambda t: min(t, 4)),
    ],
)
def test_the_mean_follows_the_weights_and_leaves_training_alone(kind, average, horizon):
    (plain,) = tiny.members(f"seeds=0 optimizer.kind={kind}")
    (member,) = tiny.members(f"seeds=0 optimizer.kind={kind} train.average={average}")
    data, step = pure.build(member), jax.jit(partial(pure.step, member))
    state = pure.init(member)
    expected = np.array(state.weights.matrices)
    for t in range(1, 31):
        state, _ = step(state, data, t - 1)
        expected += (np.array(state.weights.matrices) - expected) / horizon(t)
    np.testing.assert_allclose(state.average.matrices, expected, atol=1e-6)
    assert np.abs(expected - state.weights.matrices).max() > 1e-5
    assert member.id != plain.id
    weights = sum(vector.nbytes for vector in state.weights)
    assert footprint(member).state - footprint(plain).state == weights


def test_the_mean_is_scored_saved_and_resumed_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setattr("emergence_jax.report.publish.html", lambda *_: "")
    settings = "seeds=0 train.average=auto optimizer.schedule=inverse_sqrt"
    tiny.trained(tmp_path / "resumed", f"{settings} train.steps=60")
    resumed, whole = (tiny.trained(tmp_path / name, settings) for name in ("resumed", "whole"))
    tiny.assert_same_metrics(resumed, whole)
    (row,) = whole.members.itertuples()
    saved = jax.tree.leaves(load_weights(whole.path, row.member))
    assert row.weight_norm == pytest.approx(np.sqrt(sum((w**2).sum() for w in saved)), rel=1e-6)
    plain = tiny.trained(tmp_path / "plain", "seeds=0").members
    assert row.loss == plain["loss"][0] and row.weight_norm != plain["weight_norm"][0]


def test_the_rate_halves_with_each_fourfold_of_the_steps_past_a_thousand():
    optimizer = AdamW(learning_rate=0.1, schedule="inverse_sqrt")
    rates = [float(optimizer.rate(step - 1, 10**6)) for step in (500, 1000, 4000, 16_000)]
    assert rates == pytest.approx([0.1, 0.1, 0.05, 0.025])
    assert optimizer.constant
