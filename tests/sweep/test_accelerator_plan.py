"""The accelerator's plan and operations, which any device can run."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
import pytest
import tiny

from emergence_jax.ops import forms
from emergence_jax.ops.forms import Hardware, tuned_for
from emergence_jax.report.status import status
from emergence_jax.runner import job, unit
from emergence_jax.store.run import Run
from emergence_jax.sweep import checkpoints, planning, program, trainer, turns
from emergence_jax.sweep.cohort import Workplace
from emergence_jax.sweep.packs import Pack, build_data
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.training.member import build

pytestmark = pytest.mark.device

TWO_SHAPES = "seeds=0..3 model.layers=1,2 train.precision=float32 train.steps=120"
SEARCH = (
    "seeds=0 train.steps=40 task.train_size=none threshold.of=task.train_size "
    "threshold.metric=id_accuracy threshold.level=0.5 threshold.between=(30,60)"
)
WAIT = 300  # Seconds until a test that is stuck fails.


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setenv(forms.VARIABLE, "accelerator")
    monkeypatch.setattr(job, "publish", lambda path: "")


@pytest.fixture
def held(monkeypatch):
    """An entry for each cohort that is on the devices."""
    held = {}
    monkeypatch.setattr(unit, "Workplace", partial(Workplace, held=held))
    return held


@pytest.fixture
def shapes(monkeypatch):
    """Of each pack that has been placed on the devices."""
    seen, place = [], Pack.place
    monkeypatch.setattr(Pack, "place", lambda *given: seen.append(given[1]) or place(*given))
    return seen


def narrowing(point, tables):
    """Like a search: each round has fewer members, and other data."""
    number = tables.requests["round"].nunique()
    sizes = [60 - 10 * number - i for i in range([6, 3, 1, 0][number])]
    requests = [point.request(0, size) for size in sizes]
    return [request._replace(labels=request.labels | {"round": number}) for request in requests]


def test_a_search_compiles_each_program_once_and_status_counts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "_PROGRAMS", {})
    monkeypatch.setattr(unit, "propose", narrowing)
    assert len(tiny.trained(tmp_path, f"{SEARCH} search.predictor_seeds=0").members) == 10
    counted = re.search(r"compiled: 3 programs \((.*)\) in \d+ s", status(tmp_path))
    assert sorted(counted[1].split(", ")) == ["1 evaluate", "1 init", "1 train"]


def test_a_narrower_program_is_compiled_only_where_it_pays(monkeypatch):
    def width(steps):
        members = tiny.members(f"train.steps={steps} train.batch_size=4096")
        data = build_data(members)[0]
        wide = program.Shape.of(data, 128 * planning.rows(members[0]), 20)
        monkeypatch.setattr(program.Program, "shapes", [wide])
        return planning.shape_for(members[:1], data, 0, 128, 128).width // planning.rows(members[0])

    assert (width(200), width(2_000_000)) == (128, 1)


@pytest.mark.slow
def test_shapes_take_turns_and_a_signal_saves_them_all(tmp_path, monkeypatch, held):
    whole, layers = tiny.trained(tmp_path / "whole", TWO_SHAPES), []

    def interrupt_once_both_train(step, members, packs):
        layers.append(members[0].model.layers)
        if layers.count(layers[-1]) == 1 and len(set(layers)) == 2:
            assert len(held) == 2
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "beside", _at_once)
        patch.setattr("emergence_jax.sweep.cohort.result_of", _waited_for)
        tiny.watch(patch, interrupt_once_both_train)
        assert tiny.sweep(tmp_path / "stopped", TWO_SHAPES) == 128 + signal.SIGTERM
    assert set(Run(tmp_path / "stopped").members["status"]) == {"running"}
    tiny.assert_same_metrics(tiny.trained(tmp_path / "stopped", TWO_SHAPES), whole)

    monkeypatch.setenv(forms.VARIABLE, "any")
    plain = tiny.trained(tmp_path / "plain", TWO_SHAPES)
    losses = [run.metrics.query("metric == 'loss'")["value"] for run in (whole, plain)]
    assert list(losses[0]) == pytest.approx(list(losses[1]), rel=1e-3)


def _at_once(*work):
    """With the next, it keeps one cohort from ending before the other has begun."""
    future = turns.beside(*work)
    future.result()
    return future


def _waited_for(activity, future):
    future.result()
    return turns.result_of(activity, future)


def test_training_goes_on_while_the_predictors_are_measured(tmp_path, monkeypatch):
    last_round = threading.Event()
    monkeypatch.setattr(unit, "propose", narrowing)
    monkeypatch.setattr(CompositionTask, "predict", lambda *_: {"waited": last_round.wait(WAIT)})
    tiny.watch(monkeypatch, lambda step, members, packs: len(members) == 1 and last_round.set())
    assert set(tiny.trained(tmp_path, SEARCH).table("predictions")["score"]) == {1}


def test_training_goes_on_during_a_save(tmp_path, monkeypatch):
    past_the_save, save = threading.Event(), checkpoints.save

    def slow_save(*arguments):
        assert past_the_save.wait(WAIT)
        return save(*arguments)

    monkeypatch.setattr(checkpoints, "save", slow_save)
    tiny.watch(monkeypatch, lambda step, *_: step > 100 and past_the_save.set())
    assert tiny.trained(tmp_path, "seeds=0").finished


@pytest.mark.slow
def test_a_thinning_schedule_makes_one_call_between_evaluations(tmp_path, monkeypatch, shapes):
    calls, schedule = [], "seeds=0 train.steps=301 train.eval_every=1 train.eval_growth=3"
    tiny.watch(monkeypatch, lambda step, *_: calls.append(step))
    ragged = tiny.trained(tmp_path / "ragged", schedule)
    assert list(np.diff([*calls, 301])) == [1, 2, 6, 18, 54, 62, 100, 58]
    assert {shape.stride for shape in shapes} == {4}
    monkeypatch.setattr(planning, "_STRIDES", [1])
    tiny.assert_same_metrics(tiny.trained(tmp_path / "exact", schedule), ragged, rtol=1e-3)


def test_cohorts_that_run_out_of_memory_together_go_one_at_a_time(tmp_path, monkeypatch, held):
    crowds = []

    def fail_in_company(*_):
        crowds.append(len(held))
        if crowds[-1] > 1:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(trainer, "beside", _at_once)
    monkeypatch.setattr("emergence_jax.sweep.cohort.result_of", _waited_for)
    tiny.watch(monkeypatch, fail_in_company)
    assert not tiny.trained(tmp_path, TWO_SHAPES).notes
    assert crowds.count(2) == 1


def test_two_threads_never_build_at_once():
    @dataclass(frozen=True)
    class Global(CompositionTask):
        def build(self, seed):
            np.random.seed(seed)
            time.sleep(0.05)
            return np.random.random()

    members = [replace(member, task=Global()) for member in tiny.members()]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(build, members)) == list(map(build, members))


def test_a_program_that_needs_too_much_memory_is_narrowed_before_it_runs(
    tmp_path, monkeypatch, shapes
):
    monkeypatch.setattr(program, "_PROGRAMS", {})  # The plan would take another test's narrow one.

    def needed(compiled):
        lanes = len(compiled.out_info[0]["redraws"]) if isinstance(compiled.out_info, tuple) else 0
        return lanes // planning.rows(member) * planning.devices.memory_per_device() // 2

    member = tiny.members()[0]
    monkeypatch.setattr("emergence_jax.sweep.cohort.compiled_bytes", needed)
    run = tiny.trained(tmp_path, "seeds=0..3 train.steps=20")
    assert {shape.width for shape in shapes} == {planning.rows(member)}
    assert "goes on with 1 member(s) a device" in run.notes[0]


@pytest.mark.parametrize("config", ["phases:smoke", "two_hop:smoke model.kind=mamba"])
@pytest.mark.slow
def test_the_language_and_mamba_train_as_with_the_references(config):
    name, _, settings = config.partition(" ")
    member = tiny.members(f"{settings} train.precision=float32", name)[-1]
    data, scores = build_data([member]), []
    for kind in (Hardware.ANY, Hardware.GPU):
        with tuned_for(kind):
            scores.append(tiny.briefly_trained([member], data, steps=10))
    for name in ("loss", "gradient_norm"):
        assert scores[1][name] == pytest.approx(scores[0][name], rel=1e-3)
