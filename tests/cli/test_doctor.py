import json
import re

import jax
import jax.numpy as jnp
import pytest
import tiny

from emergence_jax.cli import main
from emergence_jax.doctor import examination, training
from emergence_jax.ops import forms
from emergence_jax.ops.forms import Hardware, hardware
from emergence_jax.ops.layers import gelu
from emergence_jax.runner.forecast import Forecast, planned_speed
from emergence_jax.store.folder import UnitFolder
from emergence_jax.sweep import devices, pace, program
from emergence_jax.sweep.progress import Progress

pytestmark = pytest.mark.device


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def plant(monkeypatch):
    """Gives GELU another form here. No other operation is checked, and no training."""
    monkeypatch.setattr(examination, "OPERATIONS", [gelu])
    monkeypatch.setattr(training, "error", lambda precision: 0.0)
    monkeypatch.setattr(examination, "_speed", lambda precision: {})
    return lambda form: monkeypatch.setitem(gelu.forms, hardware(), form)


def doctor(capsys):
    code = main(["doctor", "--json"])
    return code, json.loads(capsys.readouterr().out)


def wrong(report):
    return {(c["precision"], c["avoided_by"]) for c in report["checks"] if not c["right"]}


def test_a_sound_machine_passes_and_its_plans_use_the_measured_step(capsys, tmp_path):
    precision = devices.best_precision()
    assert pace.measured(precision) is None
    code, report = doctor(capsys)
    assert (code, report["right"], report["setup"]["jax"]) == (0, True, jax.__version__)
    names = {operation.name for operation in forms.OPERATIONS}
    assert {check["name"] for check in report["checks"]} == names | {"training"}
    text = examination.as_text(report)
    assert re.search(r"takes [\d.]+ ms. The plan.* says [\d.]+ ms", text) and "All is right" in text

    speed, trained = report["speed"][-1], training.train(precision, hardware())
    points = tiny.resolved(f"seeds=0..{speed['members']}").points[: speed["members"]]
    again = Forecast({point: [trained.member] for point in points})
    assert again.seconds_here() == pytest.approx(trained.member.train.steps * speed["step_seconds"])
    assert tiny.sweep(tmp_path / "run", "", "--dry-run") == 0
    assert "that `emergence doctor` measured" in capsys.readouterr().out


def _with_a_wrong_gradient(x, approximate):
    return jax.nn.gelu(x, approximate) + (x - jax.lax.stop_gradient(x)) / 4


def _that_does_not_compile(x, approximate):
    raise NotImplementedError("no such kernel")


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        (lambda x, approximate: jax.nn.gelu(x, approximate) * 1.1, "1e-01"),
        (_with_a_wrong_gradient, "WRONG"),
        (lambda x, approximate: jnp.where(x > 11, jnp.nan, jax.nn.gelu(x, approximate)), "NaN"),
        (_that_does_not_compile, "no such kernel"),
    ],
)
def test_a_wrong_form_fails_and_the_named_setting_avoids_it(
    plant, capsys, monkeypatch, form, shown
):
    plant(form)
    assert main(["doctor"]) == 1
    said = capsys.readouterr().out
    assert shown in said
    assert "gelu is wrong in float32. To avoid it, use EMERGENCE_TUNED_FOR=any" in said
    code, report = doctor(capsys)
    assert (code, report["right"], report["speed"]) == (1, False, [])
    monkeypatch.setenv("EMERGENCE_TUNED_FOR", "any")
    assert doctor(capsys)[0] == 0


def test_a_form_that_is_wrong_only_in_bfloat16_is_avoided_by_float32(plant, capsys, monkeypatch):
    monkeypatch.setattr(devices, "best_precision", lambda: "bfloat16")
    plant(lambda x, approximate: jax.nn.gelu(x, approximate) * (1 + (x.dtype == jnp.bfloat16)))
    code, report = doctor(capsys)
    assert (code, wrong(report)) == (1, {("bfloat16", "--config.train.precision=float32")})


@pytest.mark.slow
def test_a_fault_that_shows_only_in_training_is_found(capsys, monkeypatch, cache):
    def wrong_on_matrices(x, approximate):
        return jax.nn.gelu(x, approximate) * (x.ndim == 1)

    training.train("float32", Hardware.ANY)
    monkeypatch.setattr(examination, "OPERATIONS", [gelu])
    monkeypatch.setitem(gelu.forms, hardware(), wrong_on_matrices)
    monkeypatch.setattr(training, "train", training.train.__wrapped__)
    sound = {key: own for key, own in program._PROGRAMS.items() if key[1] is Hardware.ANY}
    monkeypatch.setattr(program, "_PROGRAMS", sound)
    code, report = doctor(capsys)
    assert {check["name"] for check in report["checks"] if not check["right"]} == {"training"}
    assert code == 1 and ("float32", "EMERGENCE_TUNED_FOR=any") in wrong(report)
    assert not list(cache.glob("*/pace/*"))


def test_a_measurement_holds_only_for_its_own_setup(monkeypatch):
    file = pace.store("float32", 2.5)
    assert (pace.measured("float32"), pace.measured("bfloat16")) == (2.5, None)
    for owner, name in [(devices, "describe"), (pace.metadata, "version")]:
        with monkeypatch.context() as changed:
            changed.setattr(owner, name, lambda *_: "another")
            assert pace.measured("float32") is None
    file.write_text("{")
    assert pace.measured("float32") is None


def test_the_progress_bar_starts_from_the_measured_pace(tmp_path):
    points = tiny.resolved().points
    assert planned_speed(points) is None
    pace.store("float32", 1e-9)
    speed = planned_speed(points)
    pace.store("float32", 2e-9)
    assert planned_speed(points) == pytest.approx(speed / 2)

    progress = Progress(6000, planned=50)
    progress.begin(UnitFolder(tmp_path, 0), 6000)
    progress.expect(6000)
    assert progress._bar.postfix == "02:00 left"
    progress.close()
