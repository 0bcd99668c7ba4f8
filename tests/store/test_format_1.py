"""A stored run must open and resume in every later release. Never make these folders again.

`format_1` was written by `emergence sweep --config two_hop:smoke --config.train.steps=40`. The
other two are `k_coverage:smoke` and `phases:smoke`, made smaller as their config.json says.
`format_1_checksums` has all that a later release added to the format: checksums, fingerprints,
copies of a user's files, and the state of their own optimizer.

Three were stopped with Ctrl-C. Release 7e6814a wrote `format_1_bisection`, and cc00381 the others:
`format_1_no_positions` is a grid, and `format_1_rounds` a search that has finished only seed 0.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny

from emergence_jax import Run, UsageError, load_model, load_weights, run_sweep
from emergence_jax.cli import main
from emergence_jax.config.stored import stored_source
from emergence_jax.report import publish

STORED = Path(__file__).parent / "format_1"
SEARCH, LANGUAGE = STORED.with_name("format_1_search"), STORED.with_name("format_1_language")
CHECKSUMS = STORED.with_name("format_1_checksums")
ROUNDS, BISECTION = STORED.with_name("format_1_rounds"), STORED.with_name("format_1_bisection")
NO_POSITIONS = STORED.with_name("format_1_no_positions")
SMALL = "model.width=8 model.heads=1"
AS_ROUNDS = (
    f"{SMALL} task.n=6 model.layers=1 train.batch_size=32 train.steps=200 train.eval_every=50 "
    "train.stop.target=0.25 search.predictor_ratio=1.3 task.coverage_k=3 search.predictor_seeds=1 "
    "search.probes_per_round=2 seeds=0,1"
)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(publish, "html", lambda *_: "")


@pytest.fixture
def trained(monkeypatch):
    """The step from which each member is trained, by its id."""
    first = {}
    tiny.watch(monkeypatch, lambda step, group, _: [first.setdefault(m.id, step) for m in group])
    return first


def resumed(stored, folder, *flags):
    assert main(["resume", str(shutil.copytree(stored, folder)), *flags]) == 0
    run = Run(folder)
    assert run.finished and run.header["format_version"] == 2
    assert all("moved from" in note for note in run.notes)  # To another JAX or CPU, at most.
    return run


def assert_keeps_the_metrics(run, stored):
    old, new = (each.metrics.astype({"member": str, "metric": str}) for each in (Run(stored), run))
    assert len(old.merge(new)) == len(old) > 0


def stored_tables(stored):
    """The rows of each table, read from the released records without this package."""
    rows = {}
    for unit, chains in enumerate(json.loads((stored / "plan.json").read_bytes())):
        for chain in chains:
            record = json.loads((stored / f"units/{unit}/chains/{chain}.json").read_bytes())
            for name in record["tables"].keys() - {"_checksum"}:
                rows.setdefault(name, []).extend(
                    pd.DataFrame(record["tables"][name]).to_dict("records")
                )
    return {name: pd.DataFrame(of_name) for name, of_name in rows.items() if of_name}


def test_it_opens_whole():
    run = Run(STORED)
    assert (run.header["format_version"], run.finished) == (1, True)
    written = pd.read_csv(STORED / "members.csv").drop(columns="redraws")
    pd.testing.assert_frame_equal(run.members[written.columns], written, check_dtype=False)
    member = tiny.members()[1]
    params, train = load_weights(STORED, member.id), member.task.training_set(1)
    answers = member.network.apply({"params": params}, train[:, :3])[:, -1].argmax(-1)
    assert np.mean(answers == train[:, -1]) == pytest.approx(written["train_accuracy"][1])


def test_a_run_without_a_report_says_how_to_get_its_summary(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json"))
    assert Run(STORED).summary["finished"]
    with pytest.raises(UsageError, match="emergence report"):
        Run(copy).summary  # noqa: B018


def test_it_resumes_as_a_new_run_would_go_on(tmp_path):
    old = resumed(STORED, tmp_path / "old", "--config.train.steps=60")
    new = tiny.trained(tmp_path / "new", "train.steps=60")
    pd.testing.assert_frame_equal(old.curves("loss"), new.curves("loss"), rtol=1e-4)


@pytest.mark.parametrize("stored", [SEARCH, LANGUAGE, ROUNDS], ids=lambda path: path.name)
def test_searches_and_a_language_run_open_whole(stored):
    run, written = Run(stored), pd.read_csv(stored / "members.csv")
    written = written.drop(columns="redraws", errors="ignore")
    assert run.finished == (stored != ROUNDS)
    members = run.members[written.columns][: len(written)]
    pd.testing.assert_frame_equal(members, written, check_dtype=False)
    metrics = pd.read_parquet(stored / "metrics.parquet").query("metric != 'redraws'")
    assert len(metrics.merge(run.metrics)) == len(metrics) > 0
    tables = stored_tables(stored)
    assert len(tables) >= 3
    for name, table in tables.items():
        pd.testing.assert_frame_equal(run.table(name)[table.columns], table, check_dtype=False)
    assert all("embedding" in load_weights(stored, member) for member in written["member"][-2:])


@pytest.mark.parametrize("stored", [STORED, SEARCH], ids=lambda path: path.name)
def test_a_finished_run_trains_nothing_more(stored, tmp_path, trained):
    tiny.assert_same_metrics(resumed(stored, tmp_path / "run"), Run(stored))
    assert not trained


def test_nor_does_the_command_that_made_it(tmp_path, trained):
    run = tiny.trained(shutil.copytree(STORED, tmp_path / "run"), "train.steps=40")
    tiny.assert_same_metrics(run, Run(STORED))
    assert run.finished and not trained


def test_a_read_only_run_is_read_and_reported(tmp_path, monkeypatch, capsys):
    folder, access = shutil.copytree(SEARCH, tmp_path / "run"), os.access
    # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    before = tiny.contents(folder)
    assert main(["status", str(folder)]) == main(["report", str(folder)]) == 0
    assert "is read-only" in capsys.readouterr().out
    assert main(["report", str(folder), f"--out={tmp_path / 'out'}"]) == 0
    found = pd.read_csv(tmp_path / "out/tables/thresholds.csv")
    brackets = found.query("source == 'model'")[["low", "high"]].values.tolist()
    assert Run(folder).table("thresholds")[["low", "high"]].values.tolist() == brackets
    assert main(["resume", str(folder)]) == 2
    assert tiny.contents(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("command", ["resume", "sweep"])
def test_a_search_in_rounds_goes_on_with_its_unfinished_seed_alone(tmp_path, trained, command):
    if command == "resume":
        run = resumed(ROUNDS, tmp_path / "run")
    else:
        folder = shutil.copytree(ROUNDS, tmp_path / "run")
        run = tiny.trained(folder, AS_ROUNDS, config="k_coverage:smoke")
    assert_keeps_the_metrics(run, ROUNDS)
    going_on = run.members.query("seed == 1")["member"]
    assert run.finished and trained.keys() == set(going_on)
    assert [trained[member] for member in going_on[:3]] == [50, 50, 0]
    assert set(run.table("probes")["member"]) == set(run.members["member"])


@pytest.mark.slow
def test_a_bisection_goes_on_to_a_bracket(tmp_path, trained):
    run = resumed(BISECTION, tmp_path / "run")
    assert_keeps_the_metrics(run, BISECTION)
    assert trained.keys() == set(run.members["member"]) - set(Run(BISECTION).members["member"])
    probes = run.table("probes")
    assert set(probes["member"]) == set(run.members["member"]) and len(probes) > 2
    assert set(probes["member_seed"]) == {0} and probes["value"].is_unique
    (bracket,) = run.table("thresholds").query("source == 'model'").itertuples()
    assert bracket.low < bracket.high < 51  # The least that had passed.


def test_a_run_without_learned_positions_loads_and_refuses_another_model(tmp_path, capsys):
    run = Run(NO_POSITIONS)
    (member,) = run.members["member"]
    assert run.config["model.positions"] == "none" and not run.finished
    assert "position" not in load_model(NO_POSITIONS, member).params
    folder = shutil.copytree(NO_POSITIONS, tmp_path / "run")
    for change in ("model.positions=auto", "model.positions=learned", "optimizer.cooldown=0.5"):
        assert main(["resume", str(folder), f"--config.{change}"]) == 2
        assert "holds a different run" in capsys.readouterr().err


@pytest.mark.slow
def test_a_grid_without_learned_positions_ends_as_a_new_run_would(tmp_path, trained):
    run = resumed(NO_POSITIONS, tmp_path / "old")
    assert trained == {Run(NO_POSITIONS).members["member"].item(): 20}
    settings = f"{SMALL} seeds=0 model.positions=none train.steps=60"
    old, new = (tiny.trained(folder, settings) for folder in (run.path, tmp_path / "new"))
    assert len(old.members) == 1
    np.testing.assert_allclose(old.curves("loss"), new.curves("loss"), rtol=1e-4)


def test_an_axis_of_learned_positions_becomes_one_of_positions(tmp_path):
    folder = shutil.copytree(NO_POSITIONS, tmp_path / "run")
    header, plan = (json.loads((folder / n).read_bytes()) for n in ("config.json", "plan.json"))
    header["axes"] = [axis := "model.learned_positions"]
    header["config"][axis] = header["cases"][""][axis] = [False, True]
    for chain in plan[0].values():
        chain["labels"][axis] = False
    (folder / "config.json").write_text(json.dumps(header))
    (folder / "plan.json").write_text(json.dumps(plan))
    run = Run(folder)
    assert run.config["model.positions"] == ["none", "auto"]
    assert list(run.members["model.positions"]) == ["none"]
    assert "position" not in load_model(folder, run.members["member"].item()).params


@pytest.mark.slow
def test_a_language_run_resumes_as_a_new_run_would_go_on(tmp_path):
    run = resumed(LANGUAGE, tmp_path / "old", "--config.cases.complex.train.steps=30")
    new = run_sweep(stored_source(run.folder, {}).values, tmp_path / "new")
    assert list(run.members["step"]) == [30]
    pd.testing.assert_frame_equal(run.curves("loss"), new.curves("loss"), rtol=1e-4)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory: a user's config and its run. The tables that it names are gone."""
    monkeypatch.chdir(shutil.copytree(CHECKSUMS, tmp_path / "project"))
    return Path.cwd()


def test_a_run_with_checksums_and_a_users_code_resumes_as_a_new_run_would_go_on(project):
    longer = ["--config=own_optimizer.py", "--config.train.steps=20"]
    assert main(["resume", "run", *longer]) == 0
    for table in project.glob("run/files/*/*.csv"):
        shutil.copy(table, project)
    assert main(["sweep", "--workdir=new", *longer]) == 0
    old, new = Run("run"), Run("new")
    assert all("moved from" in note for note in old.notes)  # Nothing was taken for damage.
    pd.testing.assert_frame_equal(old.curves("loss"), new.curves("loss"), rtol=1e-4)


def test_its_stored_fingerprint_still_notices_an_edit(project, capsys):
    config = project / "own_optimizer.py"
    config.write_text(config.read_text().replace("optax.rmsprop", "optax.sgd"))
    assert main(["resume", "run", f"--config={config}"]) == 2
    assert "the code of RMSProp.build has changed" in capsys.readouterr().err
