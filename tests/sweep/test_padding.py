"""A task that reads the shapes of its own arrays gets the same result in a sweep as alone."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest

from emergence_jax import Batch, Task, run_sweep, setting
from emergence_jax.sweep import planning
from emergence_jax.training import member


@dataclass(frozen=True)
class Successor(Task):
    """No row holds the token 0, so any 0 is padding."""

    n: int = setting(4, traced=True)
    vocab_size, max_length = 9, 1

    def build(self, seed):
        return {"train": np.arange(1, self.n + seed + 1)}

    def batch(self, data, key, size):
        tokens = jax.random.choice(key, data["train"], (size, 1))
        return Batch(tokens, tokens + 1)

    def evaluate(self, data, model, key):
        drawn = self.batch(data, key, 64).tokens
        return {"rows": float(len(data["train"])), "padding": (drawn == 0).mean()}


@dataclass(frozen=True)
class Padded(Successor):
    allows_padding = True


def sweep(folder, kind, **settings):
    config = {
        "task": {"kind": kind, "n": [2, 5]},
        "model": {"kind": "mlp", "layers": 1, "width": 4},
        "train": {"steps": 4, "batch_size": 8, "precision": "float32"},
    }
    return run_sweep(config, folder, settings)


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("emergence_jax.report.publish.html", lambda *_: "")


@pytest.mark.parametrize("accelerator", [False, True])
def test_a_task_never_sees_padding(tmp_path, monkeypatch, accelerator):
    monkeypatch.setattr(planning, "for_accelerator", lambda: accelerator)
    sweep(tmp_path / "larger", Successor, **{"task.n": 6})  # An accelerator would reuse its shape.
    members = sweep(tmp_path / "sweep", Successor, seeds=[0, 1]).members
    assert members["rows"].tolist() == (members["task.n"] + members["seed"]).tolist()
    assert not members["padding"].any()
    alone = sweep(tmp_path / "alone", Successor, **{"task.n": 2}).members
    assert members["loss"][0] == pytest.approx(alone["loss"][0], rel=1e-6)


def test_a_task_that_allows_padding_is_traced_once(tmp_path, monkeypatch):
    traces, step = [], member.step
    monkeypatch.setattr(member, "step", lambda *args: traces.append(1) or step(*args))
    assert sweep(tmp_path, Padded).members["rows"].tolist() == [5, 5]
    assert len(traces) == 1
