"""Running the planted config by the command, and reading its summary.json."""

import json
from pathlib import Path

import pytest
import tiny

PLANTED = str(Path(__file__).with_name("planted.py"))
# The onset is then at step n.
ONSET = (
    "threshold.of=step threshold.between=none task.exponent=1 task.ripe=1000 task.train_size=1000 "
    "task.n=6,12,24 train.steps=36 train.eval_every=2 seeds=0..2 search.predictor_seeds=0"
)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def planted(folder, settings=""):
    assert tiny.sweep(folder, settings, config=PLANTED) == 0
    return summary_of(folder)


def fit_of(summary, name="model"):
    (fit,) = (fit for fit in summary["fits"] if fit["name"] == name)
    return fit


def values(summary, key="threshold"):
    return [size[key] for size in summary["thresholds"]]


def assert_finds(fit, exponent, within=0.1):
    assert fit["exponent"] == pytest.approx(exponent, abs=within / 2)
    assert 0 < fit["ci_high"] - fit["exponent"] < within
