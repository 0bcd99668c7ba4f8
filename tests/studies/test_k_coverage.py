"""The search and its report, on real models and on stand-ins whose N_req is known."""

import json
import signal
from concurrent.futures import Future

import pandas as pd
import pytest
import tiny

from emergence_jax.report import publish
from emergence_jax.store.run import Run
from emergence_jax.sweep import chains
from emergence_jax.sweep.interrupts import Interrupted
from emergence_jax.sweep.trainer import Trainer

SMOKE = "k_coverage:smoke"
KNOWN = (
    "task.n=12,17,24,34 seeds=0..2 search.rounds=none search.probes_per_round=1 search.ratio=1.12 "
    "search.max_k=3 search.check_model=largest"
)


def test_the_smoke_size_ends_in_a_report(tmp_path, capsys):
    run = tiny.trained(tmp_path, config=SMOKE)
    shown = capsys.readouterr()
    assert "N_req ~ n^c with c =" in shown.out
    assert "provisional exponent" in shown.err
    fits = {fit["name"]: fit for fit in json.loads((tmp_path / "summary.json").read_text())["fits"]}
    assert fits["model"]["ci_low"] < fits["model"]["exponent"] < fits["model"]["ci_high"]
    assert "coverage_k2" in fits
    assert (tmp_path / "report.html").read_text().count("data:image/png") >= 3
    assert {path.suffix for path in tmp_path.glob("figures/law.*")} == {".png", ".pdf"}

    accuracy = run.members.set_index(["chain", "task.train_size"])["id_accuracy"]
    # So few test items are noisy, and rounding decides whether a bracket has both its ends.
    brackets = run.table("thresholds").astype({"low": float, "high": float})
    assert brackets[["low", "high"]].notna().any(axis=1).tolist() == [True, True]
    for row in brackets.itertuples():
        passed = accuracy[row.chain] >= row.target - 1e-6
        assert not passed[passed.index <= row.low].any()
        assert passed[passed.index >= row.high].all()


@pytest.fixture
def known(monkeypatch):
    """Puts a rule in the place of training: `known(passes)` gives a run's fits and tables."""
    monkeypatch.setattr("emergence_jax.report.scaling_figures.add", lambda *_: None)
    monkeypatch.setattr("emergence_jax.report.k_coverage.provisional", lambda run: "")

    done, read_unit = {}, Run._read_unit

    def read_with_stand_ins(run, *arguments):
        run._recorded.update(done)
        read_unit(run, *arguments)

    monkeypatch.setattr(Run, "_read_unit", read_with_stand_ins)

    def run(folder, passes, settings=KNOWN):
        class Oracle(Trainer):
            def train(self, members):
                for member in members:
                    done[member.id] = {"status": "done", "step": 1}

            def metrics(self, member):
                scores = dict.fromkeys(
                    ["train_accuracy", "id_accuracy", "ood_accuracy"], float(passes(member))
                )
                return pd.DataFrame([scores | {"id_items": 64}])

        monkeypatch.setattr(chains, "Trainer", Oracle)
        monkeypatch.setattr("emergence_jax.store.run._states", lambda cohorts: done)
        assert tiny.sweep(folder, settings, config=SMOKE) == 0
        summary = json.loads((folder / "summary.json").read_text())
        flags = {size["n"]: size["flags"] for size in summary["thresholds"]}
        return [fit for fit in summary["fits"] if fit["name"].startswith("model")], flags

    return run


def enough_data(member, exponent=2.3):
    return member.task.train_size >= member.task.n**exponent * (1 + 0.04 * member.data_seed)


def test_a_known_exponent_is_found_for_each_point_of_the_axes(tmp_path, known):
    def passes(member):
        return enough_data(member, 2.3 if member.optimizer.learning_rate == 0.01 else 2.0)

    fits, flags = known(tmp_path, passes, f"{KNOWN} optimizer.learning_rate=0.01,0.1")
    assert [fit["axes"] for fit in fits] == [{"optimizer.learning_rate": r} for r in (0.01, 0.1)]
    for fit, truth in zip(fits, (2.3, 2.0), strict=True):
        assert truth - 0.25 < fit["ci_low"] < truth < fit["ci_high"] < truth + 0.25
    assert not any(flags.values())
    brackets = Run(tmp_path).table("thresholds")
    assert (brackets["high"] / brackets["low"]).max() < 1.13


def test_the_check_can_be_extended_to_a_finished_run_with_an_axis_of_none(tmp_path, known):
    settings = f"{KNOWN} task.n=12,17 seeds=0 train.stop.patience_epochs=none,100"
    known(tmp_path, enough_data, settings)
    fits, _ = known(tmp_path, enough_data, f"{settings} search.check_model=all")
    assert [fit["axes"]["train.stop.patience_epochs"] for fit in fits] == [None, 100]
    longer = Run(tmp_path).members.query("role == 'more_steps'")
    assert sorted(longer["train.stop.patience_epochs"].fillna(0)) == [0, 0, 200, 200]


@pytest.mark.parametrize("least", [1, 87])
def test_a_stray_failure_is_searched_past_or_else_gives_no_n_req(tmp_path, known, least):
    settings = "task.n=12,17 search.rounds=1 search.probes_per_round=4 search.start=100"
    settings += f" threshold.between=({least},500)"
    known(tmp_path, lambda m: 60 < m.task.train_size < 92 or m.task.train_size > 100, settings)
    brackets = Run(tmp_path).table("thresholds")
    assert (brackets["high"] > 100).tolist() == [True, True]
    assert brackets["n_req"].isna().tolist() == [least > 60] * 2


def test_a_size_that_is_never_reached_is_fitted_as_a_bound(tmp_path, known):
    fits, flags = known(tmp_path, lambda member: enough_data(member) and member.task.n < 34)
    fit, unflagged = fits
    assert fit["censored"] == 3
    assert fit["exponent"] > 3 > unflagged["exponent"]
    assert flags[34] == "not reached"
    assert fit["sizes"] == [12, 17, 24]


def test_a_size_held_back_by_the_model_is_fitted_but_not_silently(tmp_path, known, capsys):
    def passes(member):
        too_narrow = member.task.n == 34 and member.model.width == 32
        return enough_data(member, 2.45 if too_narrow else 2.3)

    (headline, unflagged), _ = known(tmp_path, passes)
    assert headline["flags"] == {"34": "model-limited"}
    assert headline["exponent"] > 2.6
    assert unflagged["exponent"] == pytest.approx(2.3, abs=0.1)
    shown = capsys.readouterr().out
    assert "the model's size sets it: n = 34" in shown
    assert "the step budget sets it" not in shown
    checks = Run(tmp_path).table("model_checks")
    assert checks[["n", "seed", "role", "passed"]].to_numpy().tolist() == [
        [34, 0, "more_steps", False],
        [34, 0, "wider", True],
    ]


def enough_for_two_tables(member):
    return member.task.train_size >= member.task.n**2


@pytest.fixture
def late_coverage(monkeypatch):
    """As beside an accelerator, but no table is ready before the last model. Gives the queue."""
    queue = {}

    def beside(activity, compute):
        future = Future()
        queue[future] = compute
        return future

    monkeypatch.setattr(chains, "beside", beside)
    return queue


def test_a_run_can_be_reported_while_its_coverage_lags(tmp_path, known, late_coverage, monkeypatch):
    fits_so_far = []

    def finish_one(awaited, progress):
        fits_so_far.append({fit["name"] for fit in publish.build(Run(tmp_path)).fits})
        awaited[0].future.set_result(late_coverage[awaited[0].future]())

    monkeypatch.setattr(chains, "wait_for", finish_one)
    known(tmp_path, enough_for_two_tables, settings="")
    assert len(fits_so_far) == 4
    assert "model" in fits_so_far[0] and "coverage_k2" not in fits_so_far[0]
    assert "coverage_k2" in {fit["name"] for fit in publish.build(Run(tmp_path)).fits}


def test_a_stopped_run_drops_its_queued_coverage(tmp_path, known, late_coverage, monkeypatch):
    def stop(awaited, progress):
        raise Interrupted(signal.SIGTERM)

    monkeypatch.setattr(chains, "wait_for", stop)
    with pytest.raises(AssertionError):  # `known` expects the exit code 0.
        known(tmp_path, enough_for_two_tables, settings="")
    assert [future.cancelled() for future in late_coverage] == [True] * 4
