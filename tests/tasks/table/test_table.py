"""The config `table`, from a user's files to its report and back out."""

import csv
import json
from dataclasses import replace
from itertools import product

import jax
import numpy as np
import pytest
import tiny
from scipy.special import log_softmax

from emergence_jax import UsageError, load_model, sample
from emergence_jax.cli import main
from emergence_jax.files.examples import Examples, read_examples
from emergence_jax.settings import identity
from emergence_jax.tasks.table import task as table
from emergence_jax.tasks.table.task import TableTask
from emergence_jax.theory.coverage import Analysis

# Look-alikes, and what pandas or a spreadsheet would take for something else.
PEOPLE = ["007", "7", "7.0", "NA", "=1+1", "Zoë Q", "a,b", "True", "@x", "null"]


def write(path, rows, header=("person", "question", "answer"), encoding="utf-8", **form):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **form).writerows([header, *rows] if header else rows)
    return str(path)


def facts():
    """People of one of three countries answer alike. Gives the training and the test rows."""
    rows = [(p, f"q{q}", f"a{i % 3}{q}") for (i, p), q in product(enumerate(PEOPLE), range(8))]
    order = np.random.default_rng(0).permutation(len(rows))
    return [rows[i] for i in order[:44]], [rows[i] for i in order[44:]]


def task_of(folder, train, test, **settings):
    task = TableTask(write(folder / "a.csv", train), write(folder / "b.csv", test), **settings)
    task.check()
    return task


def flags(task):
    return f"task.train={task.train} task.test={task.test}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, (train, test) = tmp_path_factory.mktemp("table"), facts()
    task = task_of(folder, train, [("stranger", "q0", "a00"), (*test[0][:2], ""), *test[1:]])
    settings = f"{flags(task)} task.train_size=30,44 task.max_k=3"
    return task, settings, tiny.trained(folder / "run", settings, config="table:smoke")


def test_every_metric_follows_from_the_exported_files(trained, tmp_path):
    _, _, run = trained
    assert len(run.members) == 4 and run.members["train_accuracy"].min() > 0.9
    for member in run.members.to_dict("records"):
        out = tmp_path / member["member"]
        assert main(["export", str(run.path), "--member", out.name, "--out", str(out)]) == 0
        train, test = read_examples(out / "train.csv", out / "test.csv")
        assert len(train) == member["task.train_size"] == member["epoch_size"]
        words = json.loads((out / "tokens.json").read_bytes())
        tokens = np.array([list(map(words.index, test[i])) for i in range(len(test))])
        logits = np.array(jax.jit(load_model(run, out.name).__call__)(tokens))[:, -1]
        given, truth = np.array(words)[logits.argmax(-1)], np.array(test.answers)
        known, analysis = truth != "", Analysis(train, test, max_k=3)
        losses = -log_softmax(logits, -1)[known, list(map(words.index, truth[known]))]
        expected = {"test_accuracy": (given == truth)[known].mean(), "test_loss": losses.mean()}
        implied = np.array(analysis.implied(), object)
        for k in range(4):
            here = analysis.cutoff == k
            expected[f"cutoff/items/{k}"] = here.sum()
            for name, hits in {
                "accuracy": (given == truth)[here & known],
                "coverage": (implied == truth)[here & known],
                "agreement": (given == implied)[here & (k > 0)],
            }.items():
                expected[f"cutoff/{name}/{k}"] = hits.mean() if hits.size else np.nan
        recorded = {name: member[name] for name in expected}
        assert recorded == pytest.approx(expected, rel=1e-4, nan_ok=True)
    assert (run.members[[f"cutoff/items/{k}" for k in range(4)]].max() > 0).all()
    assert "'=1+1" in (out / "train.csv").read_text(encoding="utf-8")


def test_the_report_sets_the_model_beside_coverage_at_each_cutoff(trained):
    _, _, run = trained
    rows = run.summary["by_cutoff"]
    for size, members in run.members.groupby("task.train_size"):
        shown = {row["cutoff"]: row for row in rows if row["task.train_size"] == size}
        assert list(shown) == [k for k in range(4) if members[f"cutoff/items/{k}"].any()]
        for k, row in shown.items():
            for column, metric in {"rows": "items", "model": "accuracy"}.items():
                assert row[column] == pytest.approx(members[f"cutoff/{metric}/{k}"].median())
            assert row["coverage"] == (1 if k else 0)
    covered = 1 - members["cutoff/items/0"].median() / 37
    assert f"{covered:.1%} of them are covered (train_size = 44)" in run.summary["finding"]
    assert (run.path / "figures" / "accuracy_by_cutoff.png").exists()


@pytest.mark.parametrize("max_k", [0, 3])
def test_training_rows_among_the_test_rows_change_no_score(max_k, tmp_path):
    train, test = facts()
    leaks = [*train[:9], (*train[9][:2], "a00"), train[0]]
    assert train[9][2] != "a00"
    runs = {}
    for name, rows in {"clean": test, "leaky": leaks + test}.items():
        (tmp_path / name).mkdir()
        task = task_of(tmp_path / name, train, rows, max_k=max_k)
        settings = f"{flags(task)} task.max_k={max_k} train.steps=20"
        run = tiny.trained(tmp_path / name / "run", settings, config="table:smoke")
        runs[name] = run, task.predict("test_accuracy", 0), task.example_sets(0)["test"]
    (clean, *expected), (leaky, *found) = runs.values()
    scores = list(clean.members.filter(regex="^(test_|cutoff/)"))
    np.testing.assert_allclose(leaky.members[scores], clean.members[scores], rtol=1e-5)
    assert found == expected
    assert set(leaky.members) - set(clean.members) == {"test_rows_set_apart"}
    assert (leaky.members["test_rows_set_apart"] == 11).all()
    assert leaky.summary["finding"].startswith(clean.summary["finding"])
    assert "training rows (11) are set apart" in leaky.summary["finding"]


def test_one_file_with_repeats_is_tested_on_the_inputs_that_were_not_drawn(tmp_path):
    rows = facts()[0][:12] * 3
    task = task_of(tmp_path, rows, rows, train_size=10)
    data = task.build(1)
    drawn = {tuple(row) for row in data["train"][:10, :-1]}
    held_out = [tuple(row) not in drawn for row in data["test"][:, :-1]]
    assert list(data["test"][:, -1] >= 0) == list(data["cutoff"] >= 0) == held_out
    assert data["set_apart"] == 3 * len(drawn) > 10

    largest = task.largest("train_size", 1)
    assert replace(task, train_size=largest).build(1)["set_apart"] == 33
    for size in (largest + 1, None):
        with pytest.raises(UsageError, match=r"All 36 rows .* none is left to test on"):
            replace(task, train_size=size).build(1)


def test_a_changed_file_is_noticed(trained, tmp_path, capsys):
    task, settings, run = trained
    train, _ = facts()
    changed = write(tmp_path / "a.csv", [(*train[0][:2], "a00"), *train[1:]])
    assert train[0][2] != "a00"
    assert tiny.sweep(run.path, f"{settings} task.train={changed}", config="table:smoke") == 2
    assert "different run" in capsys.readouterr().err

    task = replace(task, train=changed)
    before = identity(task)
    write(tmp_path / "a.csv", train)
    assert identity(task) == before  # A run that is training keeps what it has read.
    task.check()
    assert identity(task) != before


def test_the_form_of_a_file_changes_no_member(tmp_path):
    train, test = facts()
    plain = task_of(tmp_path, train, test)
    other = TableTask(
        write(tmp_path / "c.txt", train, None, "utf-16", delimiter="\t"),
        write(tmp_path / "d.txt", test, None, "cp1252", delimiter=";"),
        header="none",
    )
    assert identity(other) == identity(plain)
    assert set(PEOPLE) < set(other.token_names)


def test_batches_hold_exactly_the_training_set_and_sizes_nest(tmp_path):
    train, test = facts()
    task, shown = task_of(tmp_path, train, test), []
    for size in (5, 20):
        settings = {"task.train": task.train, "task.test": task.test, "task.train_size": size}
        shown.append(set(sample("table:smoke", 400, settings)))
        rows = zip(*replace(task, train_size=size).example_sets(0)["train"].values(), strict=True)
        assert shown[-1] == {
            f"{person} {question} -> {answer}" for person, question, answer in rows
        }
    assert len(shown[0]) == 5 and shown[0] < shown[1]
    small = replace(task, train_size=5)
    assert small.example_sets(0) != small.example_sets(1)


def test_the_command_says_how_it_read_the_files_and_notes_likely_slips(tmp_path, capsys):
    train = write(tmp_path / "a.csv", [("Ann", "city", "Rome"), ("Bo", "city", "rome")])
    test = write(tmp_path / "b.csv", [("Cy", "city", "Rome")])
    files = [f"--config.task.train={train}", f"--config.task.test={test}"]
    assert main(["sample", "--config", "table:smoke", "-n", "1", *files]) == 0
    said = capsys.readouterr().err
    assert "inputs person, question -> answer; rows: 2" in said
    assert "'Rome' and 'rome' count as two tokens" in said
    assert "no training row has: 1, such as 'Cy'" in said


def test_a_shorter_input_is_padded_on_the_left(tmp_path):
    header = ("input", "answer")
    train = write(tmp_path / "a.csv", [("a b", "x"), ("b a c", "y")], header)
    task = TableTask(train, write(tmp_path / "b.csv", [("c a b a", "x"), ("c c", "")], header))
    words = np.array(task.token_names)
    assert words[task.dataset.train_tokens].tolist() == [
        ["<pad>", "<pad>", "a", "b", "x"],
        ["<pad>", "b", "a", "c", "y"],
    ]
    assert task.build(0)["cutoff"].tolist() == [0, 0]


def test_coverage_is_the_predictor_of_test_accuracy(tmp_path):
    train, test = facts()
    task = task_of(tmp_path, train, test, train_size=35, max_k=2)
    *inputs, answers = task.example_sets(3)["train"].values()
    used, asked = Examples.of(zip(*inputs, strict=True), answers), Examples.of(r[:2] for r in test)
    analysis, truth = Analysis(used, asked, max_k=2), np.array([row[2] for row in test])
    expected = {f"coverage_k{k}": np.mean(analysis.implied(k) == truth) for k in (1, 2)}
    assert task.predict("test_accuracy", 3) == expected
    assert 0 < expected["coverage_k2"] < expected["coverage_k1"]
    assert task.largest("train_size", 3) == 44


def test_scoring_in_parts_changes_nothing(trained, monkeypatch):
    task, _, run = trained
    model, rows = load_model(run, run.members["member"][0]), task.dataset.train_tokens
    whole = table._answers_and_losses(model, rows)
    monkeypatch.setattr(table, "_TOKENS_AT_ONCE", 3 * 7)
    np.testing.assert_allclose(table._answers_and_losses(model, rows), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test": None}, "--config.task.test=FILE"),
        ({"test": "missing.csv"}, "missing.csv"),
        ({"train_size": 45}, "is 45, but .* has 44 rows"),
        ({"answer": "anser"}, "Did you mean 'answer'"),
        ({"inputs": ("answer",), "answer": "answer"}, "--config.task.inputs"),
        ({"index_sets": "1,2"}, "--config.task.index_sets"),
    ],
)
def test_a_bad_setting_is_named(settings, message, tmp_path):
    task = replace(task_of(tmp_path, *facts()), **settings)
    with pytest.raises(UsageError, match=message):
        task.check()
        task.build(0)


def test_two_answers_for_an_input_train_only_without_coverage(tmp_path):
    train, test = facts()
    task = task_of(tmp_path, [*train, (*train[1][:2], "other")], test)
    with pytest.raises(UsageError, match=r"row 3 and row 46 .*--config.task.max_k=0"):
        task.build(0)
    assert replace(task, max_k=0).build(0)["epoch_size"] == 45
