"""The stop rule reads a metric's direction from where the metric starts."""

import math

import pytest

from emergence_jax.training.schedule import Stop, Train, verdict


def stops_at(values, **rule):
    train, history = Train(steps=100, stop=Stop(**rule)), []
    for step, value in enumerate(values):
        history.append((step, {} if value is None else {rule["metric"]: value}))
        if verdict(train, history) == "reached":
            return step
    return None


@pytest.mark.parametrize(
    ("metric", "values", "target", "step"),
    [
        ("test_loss", [3, 2, 0.9, 0.5], 1, 2),
        ("error_free", [0.1, 0.5, 0.95], 0.9, 2),
        ("accuracy_gap", [40, 20, 4], 5, 2),
        ("log_likelihood", [-3, -2, -0.5], -1, 2),
        ("score", [math.nan, 0.2, math.inf, 0.9], 0.9, 3),
        ("loss", [None, 0.5], 1, 1),
        ("test_loss", [3, 5, 8], 1, None),
    ],
)
def test_a_member_stops_when_its_metric_comes_to_the_target(metric, values, target, step):
    assert stops_at(values, metric=metric, target=target) == step


def test_a_stated_direction_is_obeyed():
    assert stops_at([0.5, 0.6], metric="accuracy", target=0.4, falls=False) == 0
