"""Only a measurement counts as one, and a metric has one direction, which the data show."""

import numpy as np
import pytest
import tiny
from experiment.planted import EXPONENT, LEVELS
from experiment.searches import ONSET, PLANTED, fit_of, planted, summary_of, values

from emergence_jax import Run
from emergence_jax.cli import main

ONE, TRUTH = "task.n=10 search.predictor_seeds=0", 10**EXPONENT
SHORT = "task.n=10,20 task.ripe=8 train.steps=4 search.check_model=largest"


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def asking(metric):
    return f"threshold.metric={metric} threshold.level={LEVELS[metric]}"


def test_members_that_score_nan_are_left_out_and_named(tmp_path):
    summary = planted(tmp_path, "task.n=10,20 task.blank=0.3")
    assert values(summary) == pytest.approx([TRUTH, 20**EXPONENT], rel=0.05)
    assert any("NaN are left out: n = 10; n = 20" in text for text in summary["warnings"])


def test_a_metric_that_is_always_nan_gives_no_threshold(tmp_path):
    summary = planted(tmp_path, f"{ONE} task.blank=1")
    assert summary["finding"] == "No member has measured accuracy."
    assert values(summary) == values(summary, "bound") == [None] and not summary["fits"]


@pytest.mark.parametrize("metric", ["lossless", *slow("percent_wrong", "overfitted")])
def test_the_data_show_which_way_a_metric_goes(tmp_path, metric):
    summary = planted(tmp_path, f"{ONE} {asking(metric)}")
    assert values(summary) == pytest.approx([TRUTH], rel=0.05)
    assert ("falls to" in summary["finding"]) == (metric != "lossless")


def test_a_level_that_untrained_models_pass_is_not_taken_for_a_fall(tmp_path):
    summary = planted(tmp_path, f"{ONE} threshold.metric=above_chance threshold.level=0.4")
    assert values(summary, "flags") == ["reached at once"]
    assert values(summary, "bound") == ["< 30"]


@pytest.mark.parametrize("rates", ["1e38,1e-5", *slow("1e-5,1e38")])
def test_a_rate_that_diverges_is_never_the_best(tmp_path, rates):
    tuned = f"optimizer.learning_rate={rates} fit.best_of=(optimizer.learning_rate,)"
    summary = planted(tmp_path, f"{ONSET} {asking('error')} {tuned}")
    assert values(summary, "optimizer.learning_rate") == [1e-5] * 3
    assert fit_of(summary)["exponent"] == pytest.approx(1, abs=0.15)
    assert any("diverged" in text for text in summary["warnings"])


def test_an_onset_before_the_first_evaluation_is_a_bound(tmp_path):
    fit = fit_of(planted(tmp_path, f"{ONSET} task.n=7,14,28 train.eval_every=11"))
    assert fit["ci_low"] < 1 < fit["ci_high"]
    assert fit["censored"] == 3


def test_a_stop_short_of_the_level_is_refused(tmp_path, capsys):
    settings = f"{ONE} train.stop.metric=accuracy train.stop.target=0.7"
    assert tiny.sweep(tmp_path / "run", settings, config=PLANTED) == 2
    assert "train.stop ends a member when accuracy is at 0.7" in capsys.readouterr().err


def test_a_member_that_another_metric_stopped_has_not_failed(tmp_path):
    stop = "task.ripe=8 train.steps=8 train.eval_every=4 train.stop.metric=fitted"
    summary = planted(tmp_path, f"{ONE} {stop}")
    (size,) = summary["thresholds"]  # All stop at step 4, when they need twice the data.
    assert size["threshold"] is None and float(size["bound"][2:]) > TRUTH
    assert any("train.stop ended" in text for text in summary["warnings"])


@pytest.mark.parametrize("metric", ["percent", *slow("accuracy", "log_likelihood")])
def test_too_few_steps_flag_every_size_on_any_scale(tmp_path, metric):
    summary = planted(tmp_path, f"{SHORT} {asking(metric)}")
    assert values(summary) == pytest.approx([2 * TRUTH, 2 * 20**EXPONENT], rel=0.05)
    assert values(summary, "flags") == ["maybe model-limited (not checked)", "model-limited"]
    checks, run = Run(tmp_path).table("model_checks"), Run(tmp_path)
    assert checks["score"].tolist() == run.curves(metric, checks).ffill().iloc[-1].tolist()


def test_a_refit_keeps_every_flag(tmp_path):
    summary = planted(tmp_path, SHORT)
    assert all(values(summary, "flags"))
    assert main(["report", str(tmp_path), "--level", "0.9"]) == 0
    assert summary_of(tmp_path) == summary
    for refit in (["--level", "0.8"], ["--metric", "error", "--level", "1"]):
        assert main(["report", str(tmp_path), *refit]) == 0
        assert values(summary_of(tmp_path), "flags") == values(summary, "flags")
        assert set(summary["warnings"]) < set(summary_of(tmp_path)["warnings"])
    assert "error falls to 1" in summary_of(tmp_path)["finding"]
    assert values(summary_of(tmp_path)) == pytest.approx(values(summary), rel=0.05)


def test_the_user_names_the_metric_that_a_report_leads_with(tmp_path, capsys):
    grid = "study=grid threshold.metric=none threshold.level=none threshold.between=none "
    grid += "threshold.of=step fit.against=() task.n=10"
    assert planted(tmp_path, f"{grid} lead_metric=reward")["finding"].startswith("reward ends")
    assert main(["report", str(tmp_path), "--metric", "fitted"]) == 0
    assert summary_of(tmp_path)["finding"] == "fitted ends at 0.25."
    assert main(["report", str(tmp_path), "--metric", "rewards"]) == 2
    assert "the run has only" in capsys.readouterr().err


@pytest.mark.parametrize("seed", [*range(8), *slow(*range(8, 32))])
def test_any_planted_law_is_found_or_refused(tmp_path, capsys, seed):
    """From the config to summary.json. The seed draws all but the metric, so that each is tried."""
    rng, metric = np.random.default_rng(seed), list(LEVELS)[seed % len(LEVELS)]
    exponent, sizes = round(rng.uniform(1.5, 2.5), 2), np.array([10, 30])
    truth = sizes**exponent
    low, high = truth * rng.choice([0.1, 0.5, 1.5], 2, p=[0.5, 0.3, 0.2]) ** [1, -1]
    drawn = {
        "task.n": "10,30",
        "task.exponent": exponent,
        "task.steepness": rng.choice([3, 8, 20]),
        "task.blank": rng.choice([0, 0.25]),
        "task.ripe": 2,
        "train.steps": 3,
        "train.eval_every": 1,
        "threshold.between": f"({low:.0f},{high:.0f})",
        "search.predictor_seeds": 0,
    }
    if (stop := rng.choice(["none", "at the level", "short", "another"])) == "another":
        drawn |= {"train.stop.metric": "fitted", "train.stop.target": rng.choice([0.25, 0.5])}
    elif stop != "none":
        short = {"percent_wrong": 20, "error": 2, "overfitted": 1.1, "log_likelihood": -2}
        target = short.get(metric, LEVELS[metric] / 1.2) if stop == "short" else LEVELS[metric]
        drawn |= {"train.stop.metric": metric, "train.stop.target": target}
    if rng.random() < 0.4:
        tuned, tried = [("task.rate", "0.9,0.3"), ("optimizer.learning_rate", "1e38,1e-5")][
            seed % 2
        ]
        drawn |= {tuned: tried, "fit.best_of": f"({tuned},)"}
    settings = " ".join(f"{path}={value}" for path, value in drawn.items())

    code = tiny.sweep(tmp_path / "run", f"{settings} {asking(metric)}", config=PLANTED)
    if stop == "short":
        assert code == 2 and "train.stop" in capsys.readouterr().err
        return
    assert code == 0
    summary = summary_of(tmp_path / "run")
    for size, true in zip(summary["thresholds"], truth, strict=True):
        if size["threshold"]:
            # A 95% interval may just miss, so a tenth is allowed beside it.
            ends = [size[end] or size["threshold"] for end in ("ci_low", "ci_high")]
            assert ends[0] / 1.1 < true < ends[1] * 1.1
        elif size["bound"] is None:
            assert stop == "another" and "stopped early" in size["flags"]
        else:
            sign, bound = size["bound"].replace(",", "").split()
            assert true > float(bound) / 1.1 if sign == ">" else true < float(bound) * 1.1
            assert size["flags"] and (stop == "another" or not low < true < high)
    for fit in summary["fits"]:
        assert fit["ci_low"] is None or fit["ci_low"] - 0.05 < exponent < fit["ci_high"] + 0.05
