"""The examples, run as their docstrings say, and the public names that they rest on."""

import re
import runpy
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import emergence_jax
from emergence_jax import Run, load_weights
from emergence_jax.config import source
from emergence_jax.config.sweep import resolve

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run(name):
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_modular_addition_groks_with_weight_decay_only(run_example):
    run_example("modular_addition.py")
    run = Run("runs/modular_addition")
    assert (run.curves("train_accuracy").max() > 0.99).all()
    by_decay = run.members.groupby("optimizer.weight_decay")["test_accuracy"]
    assert by_decay.max()[0.0] < 0.9 < by_decay.min()[1.0]
    assert run.summary["finished"]


def test_a_new_model_trains_and_its_weights_load(run_example):
    run_example("gru.py")
    run = Run("runs/gru")
    assert run.members["train_accuracy"].min() > 0.9
    weights = load_weights(run.path, run.members["member"][0])
    assert np.shape(weights["block_0"]["cell"]["hr"]["kernel"]) == (32, 32)


def test_a_new_grammar_gives_its_own_sentences(run_example):
    lines = run_example("new_grammar.py").splitlines()
    assert len(lines) == 10
    assert all(re.search(r" (is|has|verb\S+) <end>$", line) for line in lines), lines


def test_coverage_of_words(run_example):
    assert run_example("word_coverage.py").splitlines() == [
        "item 0: k-cutoff 2, implied answer Polish",
        "item 1: k-cutoff 1, implied answer peso",
        "item 2: k-cutoff 0, implied answer None",
    ]


@pytest.mark.parametrize(
    ("question", "varies"),
    [("size", "task.m"), ("width", "model.width"), ("onset", "task.train_size")],
)
def test_each_question_about_the_hierarchy_gives_members_that_differ_in_its_size(question, varies):
    path = EXAMPLES / "hierarchy.py"
    settings = runpy.run_path(str(path))["QUESTIONS"][question]
    points = resolve(source.read(str(path)), settings, "float32").points
    members = [point.preview()[0] for point in points]
    assert len({attrgetter(varies)(member) for member in members}) >= 3


def test_examples_import_public_names_only():
    imports = [
        line
        for path in EXAMPLES.glob("*.py")
        for line in re.findall(r"(?:from|import) (emergence_jax\S*)", path.read_text())
    ]
    assert set(imports) == {"emergence_jax", "emergence_jax.theory.coverage"}
    assert all(callable(getattr(emergence_jax, name)) for name in emergence_jax.__all__)
