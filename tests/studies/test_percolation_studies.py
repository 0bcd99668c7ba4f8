"""The chains and reports of the percolation studies. Models are planted curves with known laws."""

import itertools
import json
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

from emergence_jax.analysis.presets import LAWS
from emergence_jax.cli import main
from emergence_jax.errors import UsageError
from emergence_jax.report import onset_scaling, percolation_threshold
from emergence_jax.settings import with_values
from emergence_jax.store.folder import ChainRecord
from emergence_jax.store.run import Run
from emergence_jax.studies import onset_scaling as onset_study
from emergence_jax.studies.percolation_threshold import PercolationThreshold
from emergence_jax.studies.study import Position
from emergence_jax.sweep.chains import Notebook
from emergence_jax.tasks.language import predictors
from emergence_jax.tasks.language.chances import score_pairs
from emergence_jax.tasks.language.graph import GraphSettings
from emergence_jax.tasks.language.task import LanguageTask
from emergence_jax.tasks.language.vocabulary import FIRST_ENTITY, Role
from emergence_jax.theory.percolation import propagation_support

GRAPH = GraphSettings(entities=60, properties=60, classes=2, density=0.1)
TASK = LanguageTask(grammar="pairs", mix=(1, 0, 0), marks=False, graph=GRAPH)
STEPS = np.unique(np.geomspace(1, 1000, 40).astype(int))


class PlantedRun(Run):
    """Runs the real chains, but each member's AUC at `STEPS` is `auc(member)`."""

    members = pd.DataFrame(columns=["member"])

    def __init__(self, study, axes, auc, seeds=(0, 1)):
        self.header, self._chains, frames = {"axes": list(axes), "cases": {}}, [], []
        metric = getattr(study, "metric", "pairs/auc")
        self.header |= {"cases": {"": {"metric": metric}}, "config": {}}
        for seed, *values in itertools.product(seeds, *axes.values()):
            labels, record = dict(zip(axes, values, strict=True)), ChainRecord(0)
            chain = with_values(study, labels).chain(Position(seed, seeds, axes), Notebook(record))
            results = []
            for member, _ in next(chain):
                curve = pd.DataFrame({metric: auc(member)}, index=STEPS)
                results.append(SimpleNamespace(member=member, status="done", metrics=curve))
                long = curve.reset_index(names="step").melt("step", var_name="metric")
                frames.append(long.assign(member=member.id))
            with pytest.raises(StopIteration):
                chain.send(results)
            self._chains.append(({"chain": len(self._chains), "seed": seed} | labels, record))
        self.metrics = pd.concat(frames)


def rise(x):
    """From 0.5 to 1, through 0.75 at x = 1."""
    return 0.5 + 0.5 * x**2 / (1 + x**2)


def draw_all(report):
    figures = [part.draw() for part in report.parts if part.draw]
    assert len(figures) >= 3
    assert all(panel.lines for figure in figures for panel in figure.axes)


def test_the_graph_is_scored_as_a_model_would_be():
    study = PercolationThreshold(task=TASK, orders=(1,))
    scores = PlantedRun(study, {}, lambda member: 0.5, seeds=[0]).table("scores")
    world, first = TASK.build(0), TASK.vocabulary.tokens(Role.DESCRIPTOR).start
    for n in (1, np.inf):
        logits = np.zeros((TASK.vocab_size, 1, TASK.vocab_size), np.float32)
        support = propagation_support(TASK.type_graph(0).seen, n).toarray()
        logits[FIRST_ENTITY : FIRST_ENTITY + 60, 0, first : first + 60] = support

        def score(logits):
            return score_pairs((None,), TASK.vocab_size, world, lambda x, last: logits[x[:, 0]])

        expected = float(jax.jit(score)(logits)["pairs/auc"])
        own, rewired = scores[f"graph_{n:g}"]
        assert own == pytest.approx(expected)
        assert own > 0.65
        assert rewired == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("law", LAWS)
def test_the_report_names_the_planted_law(law):
    a, b = LAWS[law]

    def auc(member):
        graph = member.task.graph
        needed = 5 * graph.entities**a * graph.properties**b * 1.05**member.data_seed
        return 0.5 if graph.rewired else rise(graph.density / needed)

    axes = {"entities": [20, 80], "properties": [20, 80], "density": [0.05, 0.1, 0.2, 0.4]}
    axes = {f"task.graph.{name}": values for name, values in axes.items()}
    study = PercolationThreshold(task=TASK, orders=(), control=law == "1/N")
    report = percolation_threshold.build(PlantedRun(study, axes, auc))
    exponents = {fit["name"]: fit["exponent"] for fit in report.fits}
    assert [exponents["model_N"], exponents["model_M"]] == pytest.approx([a, b], abs=0.02)
    assert f"{law} fits the models best" in report.text()
    assert "closest to model" not in report.text()
    if study.control:
        assert report.findings["chance"][0]["control"]["value"] == 0.5
        draw_all(report)


def test_models_that_never_generalise_give_bounds_and_no_law():
    axes = {"task.graph.properties": [40, 80], "task.graph.density": [0.1, 0.2]}
    run = PlantedRun(PercolationThreshold(task=TASK), axes, lambda member: 0.5, seeds=[0])
    report = percolation_threshold.build(run)
    assert not report.fits
    assert "No scaling law" in report.text()
    assert "up to density 0.2. Move the range up" in report.text()


def test_onsets_follow_the_planted_power_and_the_graph_its_own(monkeypatch):
    def first_seen(task, seed, batch_size, steps):
        edges = task.type_graph(seed).seen.nnz
        first = np.random.default_rng(seed).geometric(1 / edges, edges)
        return np.ceil(first / batch_size)

    def auc(member):
        power = {1e-3: 0.9, 1e-2: 0.3}[member.optimizer.learning_rate]
        return rise(STEPS / (4 * member.task.graph.properties**power * 1.05**member.data_seed))

    monkeypatch.setattr(predictors, "first_seen", first_seen)
    monkeypatch.setattr(onset_study, "replay", predictors.replay.__wrapped__)
    task = with_values(TASK, {"graph.density": 0.5})
    axes = {"task.graph.properties": [40, 160, 640], "optimizer.learning_rate": [1e-3, 1e-2]}
    report = onset_scaling.build(PlantedRun(onset_study.OnsetScaling(task=task), axes, auc))
    steep, flat = (fit for fit in report.fits if fit["name"] == "model")
    assert [steep["exponent"], flat["exponent"]] == pytest.approx([0.9, 0.3], abs=0.01)
    assert [steep["censored"], flat["censored"]] == [2, 0]
    assert [one["exponent"] for one in report.findings["collapses"]] == pytest.approx(
        [0.9, 0.3], abs=0.02
    )
    # One or two batches percolate these graphs, and the square root still shows.
    graph = next(fit for fit in report.fits if fit["name"] == "percolation")
    assert graph["exponent"] == pytest.approx(0.5, abs=0.1)
    assert "the graph alone does not set it" in report.text()
    draw_all(report)


def test_the_authors_metric_has_its_own_onset_and_plateau(monkeypatch):
    def descriptive(member):
        top = {0.95: 0.8, 0.999: 1}[member.optimizer.beta2]
        return top * (2 * rise(STEPS / member.task.graph.properties**0.5) - 1)

    monkeypatch.setattr(onset_study, "replay", lambda *_: (1.0, {0.0: 0.5, 2.0: 1.0}))
    study = onset_study.OnsetScaling(task=TASK, metric="free/descriptive", level=0.3)
    axes = {"task.graph.properties": [40, 160, 640], "optimizer.beta2": [0.95, 0.999]}
    report = onset_scaling.build(PlantedRun(study, axes, descriptive))
    exponents = [fit["exponent"] for fit in report.fits if fit["name"] == "model"]
    assert exponents == pytest.approx([0.5, 0.5], abs=0.02)
    assert "free/descriptive reaches 0.3" in report.finding
    plateaus = [row["free/descriptive"].value for row in report.findings["plateaus"]]
    assert plateaus == pytest.approx([0.8] * 3 + [1] * 3, abs=0.01)


def test_a_task_that_cannot_be_scored_is_refused():
    with pytest.raises(UsageError, match="classes of 2"):
        PercolationThreshold(task=with_values(TASK, {"graph.classes": 1})).check()
    with pytest.raises(UsageError, match="chance"):
        onset_study.OnsetScaling(task=TASK, level=0.3).check()
    with pytest.raises(UsageError, match="unscrambling"):
        onset_study.OnsetScaling(task=TASK, unscramble_level=0.2).check()


def test_the_percolation_config_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr("emergence_jax.report.publish._draw", lambda run, part: str(part.draw()))
    assert main(["sweep", "--config", "percolation:smoke", "--workdir", str(tmp_path)]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))
    assert summary["thresholds"][0]["ratio"] == pytest.approx(1, abs=0.1)
    assert {fit["name"] for fit in summary["fits"]} == {"beta", "gamma", "beta_pairs", "nu"}
    assert len(pd.read_csv(tmp_path / "tables/window.csv")) == 4 * 3 * 9
