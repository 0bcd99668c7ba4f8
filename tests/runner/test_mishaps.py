"""Ordinary mishaps around a run. None may lose work."""

import asyncio
import errno
import gc
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import pandas as pd
import pytest
import tensorstore
import tiny
from tiny import THREE, once_at

from emergence_jax import Run, UsageError, load_weights, run_sweep
from emergence_jax.cli import main
from emergence_jax.sweep.trainer import Trainer

pytestmark = pytest.mark.usefixtures("no_figures")


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def tables(run):
    return [(run / name).read_bytes() for name in ("metrics.parquet", "members.csv")]


def saves(run):
    return sorted(run.glob("checkpoints/*/*"))


def same_weights(run, other, member):
    weights = load_weights(run, member), load_weights(other, member)
    return jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), *weights))


def truncate_arrays(save):
    for file in (path for path in save.rglob("d/*") if path.is_file()):
        file.write_bytes(file.read_bytes()[:100])


def test_ctrl_c_saves_although_it_has_ended_the_pipes_reader(tmp_path):
    endless = "train.steps=1e6 train.checkpoint_every=1e6 train.eval_every=1000"
    command = [sys.executable, "-m", "emergence_jax", *tiny.arguments(tmp_path, endless)]
    progress = tmp_path / "units/0/progress.json"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as sweep:
        while not (progress.exists() and json.loads(progress.read_bytes())["trained"]):
            assert sweep.poll() is None
            time.sleep(0.05)
        sweep.stdout.close()  # As `tee` does.
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 130
    assert Run(tmp_path).members["step"].min() > 0


def test_a_pipe_that_closes_before_training_does_not_end_the_run(tmp_path, monkeypatch):
    """As `| head -1` does, while a config or a table is read."""
    config = tmp_path / "talkative.py"
    config.write_text(
        "from emergence_jax.config.source import extend\n"
        "print('Reading', flush=True)\n"
        "get_config = lambda: extend('two_hop', 'smoke')\n"
    )
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert tiny.trained(tmp_path / "run", "train.steps=20", config=config).finished


@pytest.mark.parametrize("name", ["br[1]", "a\\b", "Zoë's run?* 100%|#1", "x.ocdbt/../run"])
def test_any_path_holds_the_whole_run(tmp_path, whole, calls, name):
    (tmp_path / "x.ocdbt").mkdir()
    tiny.trained(tmp_path / name, f"{THREE} train.steps=180")
    calls.clear()
    run = tiny.trained(tmp_path / name, THREE)
    assert calls[0][0] == 180 and not run.notes
    assert all(file.is_relative_to(run.path.resolve()) for file in tiny.contents(tmp_path))
    assert same_weights(run.path, whole.path, whole.members["member"][0])


def test_a_url_is_no_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert tiny.sweep("gs://bucket/run") == 2
    error = capsys.readouterr().err
    assert "gs://bucket/run is a URL" in error and "gcsfuse" in error
    with pytest.raises(UsageError, match="s3://bucket/run is a URL"):
        run_sweep(tiny.CONFIG, "s3://bucket/run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["report {run}", "export {run} --member {member}"])
def test_nor_is_a_url_a_place_for_other_output(whole, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    words = command.format(run=whole.path, member=whole.members["member"][0]).split()
    assert main([*words, "--out=gs://bucket/out"]) == 2
    assert "gs://bucket/out is a URL" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_tables_outlive_the_records(copy, capsys):
    shutil.rmtree(copy / "units")
    before = tables(copy)
    assert main(["report", str(copy)]) == tiny.sweep(copy, THREE) == 2
    assert f"{copy / 'units'} lacks the record" in capsys.readouterr().err
    assert tables(copy) == before


@pytest.mark.parametrize("text", [None, '{"labels": {'], ids=["missing", "truncated"])
def test_a_seeds_lost_record_drops_no_row_and_is_made_again(copy, whole, calls, capsys, text):
    record = min(copy.glob("units/0/requests/*.json"))
    record.write_text(text) if text else record.unlink()
    assert main(["report", str(copy)]) == 2
    assert str(record if text else copy / "units") in capsys.readouterr().err
    assert tables(copy) == tables(whole.path)
    assert main(["resume", str(copy)]) == 0
    assert tables(copy) == tables(whole.path) and not calls


@pytest.fixture(scope="module")
def two_cohorts(tmp_path_factory):
    """Seeds 0 and 1 were trained together, and seed 2 later, in a unit of its own."""
    folder = tmp_path_factory.mktemp("two_cohorts")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("emergence_jax.report.publish.html", lambda *_: "")
        tiny.trained(folder, "seeds=0,1 train.steps=40")
        return tiny.trained(folder, f"{THREE} train.steps=40")


DAMAGE = {
    "cut": lambda text: text[: len(text) // 2],
    "emptied": lambda text: "",
    "another JSON value": lambda text: "[1]",
    "one digit": lambda text: text.replace("40", "41", 1),
}


@pytest.mark.parametrize(
    ("file", "damage", "retrained"),
    [
        *(("units/1/cohorts/*.json", damage, {1}) for damage in DAMAGE),
        ("units/1/requests/*.json", "one digit", set()),
        *(("plan.json", damage, set()) for damage in list(DAMAGE)[:3]),
    ],
)
def test_a_damaged_record_costs_only_what_it_held(
    two_cohorts, tmp_path, calls, file, damage, retrained
):
    folder = shutil.copytree(two_cohorts.path, tmp_path / "run")
    (record,) = folder.glob(file)
    record.write_text(DAMAGE[damage](record.read_text()))
    others, hurt = tiny.contents(folder / "checkpoints"), Run(folder)
    assert not hurt.finished and f"{record} is damaged" in hurt.notes[0]
    assert list(hurt.members.sort_values("seed")["status"][:2]) == ["done", "done"]
    assert main(["status", str(folder)]) == 0

    assert main(["resume", str(folder)]) == 0
    assert {members for _, members, _ in calls} == retrained
    assert Run(folder).finished and tables(folder) == tables(two_cohorts.path)
    assert same_weights(folder, two_cohorts.path, two_cohorts.members["member"][2])
    kept = [path for path in others if "checkpoints/0-" in path.as_posix()]
    assert kept and all(path.read_bytes() == others[path] for path in kept)


def test_a_save_that_cannot_be_read_for_now_is_kept(tmp_path, whole, monkeypatch, capsys, calls):
    from orbax.checkpoint import v1

    def stale(*_, **__):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    tiny.trained(tmp_path, f"{THREE} train.steps=160")
    before = tiny.contents(tmp_path / "checkpoints")
    with monkeypatch.context() as patch:
        patch.setattr(v1, "load", stale)
        assert tiny.sweep(tmp_path, THREE) == 2
    assert os.strerror(errno.ESTALE) in capsys.readouterr().err
    assert tiny.contents(tmp_path / "checkpoints") == before
    calls.clear()
    tiny.assert_same_metrics(tiny.trained(tmp_path, THREE), whole)
    assert calls[0][0] == 160


def test_a_finished_runs_damaged_save_is_set_aside_and_trained_again(copy, whole, calls, capsys):
    truncate_arrays(saves(copy)[-1])
    damaged, member = tiny.contents(saves(copy)[-1]), whole.members["member"][0]
    with pytest.raises(UsageError, match="is damaged"):
        load_weights(copy, member)
    tiny.assert_same_metrics(tiny.trained(copy, THREE), whole)
    assert calls[0][0] == 100 and "fail their checksum" in capsys.readouterr().err
    assert same_weights(copy, whole.path, member)
    assert sorted(tiny.contents(copy / "set_aside").values()) == sorted(damaged.values())


LOAD = """
import sys
from emergence_jax import UsageError, load_weights
try:
    load_weights(*sys.argv[1:])
except UsageError as error:
    sys.exit(str(error))
"""


def test_a_damaged_save_brings_one_line_and_none_of_orbaxs_tracebacks(copy, whole):
    truncate_arrays(saves(copy)[-1])
    command = [sys.executable, "-c", LOAD, copy, whole.members["member"][0]]
    shown = subprocess.run(command, capture_output=True, text=True).stderr
    assert len(shown.splitlines()) == 1 and "is damaged" in shown, shown


def test_a_read_that_was_left_behind_prints_nothing_but_other_tasks_do(whole, tmp_path, caplog):
    load_weights(whole.path, whole.members["member"][0])
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(tmp_path)}}

    async def leave_behind(awaitable):
        await asyncio.wait([asyncio.ensure_future(awaitable)])

    for awaitable in (tensorstore.open(spec), asyncio.to_thread(int, "other")):
        asyncio.run(leave_behind(awaitable))
    gc.collect()
    assert ["other" in record.getMessage() for record in caplog.records] == [True]


def test_a_damaged_shard_is_trained_again(copy, whole, capsys):
    shard = max(copy.glob("units/0/metrics/*.parquet"))
    data = bytearray(shard.read_bytes())
    data[len(data) // 3] ^= 1
    shard.write_bytes(data)
    assert main(["report", str(copy)]) == 2
    assert f"{shard} is damaged" in capsys.readouterr().err
    assert tables(copy) == tables(whole.path)
    tiny.assert_same_metrics(tiny.trained(copy, THREE), whole)


@pytest.mark.parametrize("text", ["", '{"trained": 6', "[]", "\0\0\0"])
def test_a_damaged_progress_file_blocks_nothing(copy, text):
    (copy / "units/0/progress.json").write_text(text)
    assert main(["status", str(copy)]) == 0
    assert set(tiny.trained(copy, f"{THREE} train.steps=220").members["step"]) == {220}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json", '{"format_version": 1}'),
        ("fingerprints.json", "[]"),
    ],
)
def test_a_damaged_file_that_nothing_can_replace_is_named(copy, capsys, name, text):
    (copy / name).write_text(text)
    before = tiny.contents(copy)
    assert main(["resume", str(copy)]) == 2
    assert f"{copy / name} is damaged" in capsys.readouterr().err
    assert tiny.contents(copy) == before


def test_a_read_only_run_is_reported(copy, monkeypatch, capsys):
    access = os.access  # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    before = tiny.contents(copy)
    assert main(["report", str(copy)]) == 0
    assert f"{copy} is read-only" in capsys.readouterr().out
    assert main(["resume", str(copy)]) == 2
    assert f"{copy} is read-only" in capsys.readouterr().err
    assert tiny.contents(copy) == before


def test_a_mistyped_budget_can_be_taken_back_before_its_first_update(copy, whole, monkeypatch):
    with monkeypatch.context() as patch:
        train = Trainer.train
        patch.setattr(Trainer, "train", lambda *arguments: (interrupt(), train(*arguments)))
        assert tiny.sweep(copy, f"{THREE} train.steps=2000000") == 130
    assert set(Run(copy).members["status"]) == {"running"}
    run = tiny.trained(copy, THREE)
    assert run.finished and run.config["train.steps"] == 200
    pd.testing.assert_frame_equal(run.members, whole.members)


@pytest.mark.parametrize("steps", [70, 200])
def test_a_budget_can_fall_to_any_step_that_is_still_to_come(tmp_path, monkeypatch, capsys, steps):
    once_at(monkeypatch, 40, interrupt)
    assert tiny.sweep(tmp_path / "lowered", "train.steps=2000000") == 130
    for passed in (59, 60):
        assert tiny.sweep(tmp_path / "lowered", f"train.steps={passed}") == 2
        assert "trained up to step 60" in capsys.readouterr().err
    runs = [tiny.trained(tmp_path / name, f"train.steps={steps}") for name in ("lowered", "new")]
    tiny.assert_same_metrics(*runs)
    pd.testing.assert_frame_equal(runs[0].members, runs[1].members)


def test_max_minutes_saves_reports_and_names_the_command(tmp_path, whole, monkeypatch, capsys):
    clock = time.monotonic
    with monkeypatch.context() as patch:
        once_at(patch, 40, lambda: patch.setattr(time, "monotonic", lambda: clock() + 3600))
        assert tiny.sweep(tmp_path / "my run", THREE, "--max-minutes=30") == 0
    shown = capsys.readouterr().out
    assert "The run is not finished." in shown
    assert set(pd.read_csv(tmp_path / "my run/members.csv")["step"]) == {60}
    program, *words = shlex.split(shown.splitlines()[-1])
    assert (program, main(words)) == ("emergence", 0)
    tiny.assert_same_metrics(Run(tmp_path / "my run"), whole)


def test_64_bit_mode_changes_no_result(tmp_path, whole, monkeypatch):
    monkeypatch.setattr("emergence_jax.sweep.program._PROGRAMS", {})  # So that all is traced anew.
    jax.config.update("jax_enable_x64", True)
    try:
        run = run_sweep(tiny.CONFIG, tmp_path, {"seeds": [0, 1, 2]})
        assert jax.config.jax_enable_x64
    finally:
        jax.config.update("jax_enable_x64", False)
    tiny.assert_same_metrics(run, whole)


def test_a_terminal_without_greek_gets_escapes(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    run = tiny.trained(tmp_path / "β", "train.steps=20")
    done = tiny.in_new_process(["status", str(run.path)], env=environment, encoding="cp1252")
    assert done.returncode == 0 and "\\u03b2: finished" in done.stdout


def test_a_host_whose_distributed_id_is_not_its_index_resumes(copy, calls, monkeypatch):
    """As on a TPU pod."""
    monkeypatch.setattr("jax._src.distributed.global_state.process_id", 3)
    assert not tiny.trained(copy, f"{THREE} train.steps=220").notes
    assert calls[0][0] == 200


def test_a_host_that_nfs_has_told_of_no_folder_asks_again(copy, monkeypatch):
    exists, scandir, listed = Path.exists, os.scandir, set()

    def stale_exists(path, **options):
        new = path == copy or path.parent == copy
        return exists(path, **options) and (not new or path.parent in listed)

    monkeypatch.setattr(Path, "exists", stale_exists)
    monkeypatch.setattr(os, "scandir", lambda path: listed.add(Path(path)) or scandir(path))
    assert Run(copy).finished


def test_a_deterministic_run_stays_so_without_the_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    default = "runs/two_hop-smoke"
    commands = [tiny.arguments(default, "train.steps=20"), ["resume", default]]
    for command in [[*commands[0], "--deterministic"], *commands]:
        monkeypatch.setenv("XLA_FLAGS", "")
        assert main(command) == 0
        assert os.environ["XLA_FLAGS"] == "--xla_gpu_deterministic_ops=true"
    monkeypatch.setenv("XLA_FLAGS", "")
    run_sweep(tiny.CONFIG, settings={"train.steps": 20})
    assert os.environ["XLA_FLAGS"] == "--xla_gpu_deterministic_ops=true"
