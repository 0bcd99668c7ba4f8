"""Submitting, against stand-ins for Slurm's commands. benchmarks/slurm.py uses a real cluster."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from emergence_jax.cli import main
from emergence_jax.errors import UsageError
from emergence_jax.runner import trackers
from emergence_jax.runner.slurm import Request
from emergence_jax.store.folder import Folder
from emergence_jax.store.records import ChainRecord
from emergence_jax.store.run import Run

# Now, not within a test: its import closes the streams of logging handlers, and so pytest's.
pytest.importorskip("submitit")

SWEEP = ["sweep", "--config=two_hop:smoke", "--config.seeds=0..2", "--units=3"]


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Defines the only commands that are on the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def define(**scripts):
        for name, script in scripts.items():
            (folder / name).write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\n{script}\n')
            (folder / name).chmod(0o755)
        return folder

    return define


@pytest.fixture
def slurm(commands):
    up = "echo 'Slurmctld(primary) at head is UP'"
    return commands(sbatch="echo Submitted batch job 7", srun="", scontrol=up, squeue="")


def tasks(run):
    from submitit.core.utils import DelayedSubmission

    pickles = sorted(run.with_suffix(".slurm").glob("*_submitted.pkl"))
    return [DelayedSubmission.load(path).args[0] for path in pickles]


@pytest.mark.parametrize("controller", [None, "echo 'Slurmctld(primary) at head is DOWN'"])
def test_without_slurm_nothing_is_written(controller, commands, tmp_path, capsys):
    if controller:
        commands(sbatch="", srun="", squeue="", scontrol=controller)
    assert main([*SWEEP, f"--workdir={tmp_path / 'run'}", "--slurm"]) == 2
    assert "--slurm needs Slurm" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("time=soon", "minutes"),
        ("time=3", "no time to train"),
        ("requeues=-1", "whole number"),
        ("array=0-3", "sets array itself"),
        ("=gpu", "KEY=VALUE"),
        ("partition=", "KEY=VALUE"),
        ("comment=a\nb", "KEY=VALUE"),
        ("nodes=2", "several processes"),
    ],
)
def test_bad_options_are_named(word, named):
    with pytest.raises(UsageError, match=named):
        Request.parse([word], None, distributed=False)


@pytest.mark.parametrize(
    ("flags", "precision", "line"),
    [
        ("--device=gpu --slurm", "bfloat16", "--gpus-per-node=1"),
        ("--slurm gres=gpu:2", "bfloat16", "--gres=gpu:2"),
        ("--slurm time=1-02:30:00", "float32", "--time=1590"),
    ],
)
def test_each_unit_is_a_task_of_one_array(flags, precision, line, slurm, tmp_path):
    run = tmp_path / "run"
    assert main([*SWEEP, f"--workdir={run}", *flags.split()]) == 0
    assert json.loads((run / "config.json").read_text())["config"]["train.precision"] == precision
    assert not list(run.rglob("*.pkl"))
    script = (tmp_path / "run.slurm" / "7_submission.sh").read_text()
    assert "#SBATCH --array=0-2%3" in script and f"#SBATCH {line}" in script
    device = ["--device=gpu"] * (precision == "bfloat16")
    same = ["resume", str(run), *device]
    assert tasks(run) == [[*same, f"--unit={unit}"] for unit in range(3)]


@pytest.mark.parametrize(
    ("words", "device", "gpus", "processes"),
    [
        ("nodes=2 gpus_per_node=8", None, "8", "8"),
        ("nodes=2 gres=gpu:a100:4", None, None, "4"),
        ("ntasks_per_node=8", "gpu", "8", "8"),
    ],
)
def test_joined_hosts_get_a_process_for_each_gpu(words, device, gpus, processes):
    options = Request.parse(words.split(), device, distributed=True).options
    assert (options.get("gpus_per_node"), options.get("ntasks_per_node")) == (gpus, processes)


@pytest.mark.parametrize("name", ["50%j", "a\\b"])
def test_a_path_that_sbatch_would_misread_is_refused(slurm, tmp_path, capsys, name):
    assert main([*SWEEP, f"--workdir={tmp_path / name}", "--slurm"]) == 2
    assert "Slurm cannot write its logs" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


def test_a_request_that_would_leave_gpus_idle_is_refused():
    with pytest.raises(UsageError, match="exactly one GPU"):
        Request.parse(["gpus_per_node=8", "ntasks_per_node=1"], None, distributed=True)


def test_no_repeated_option_is_dropped_in_silence(slurm, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(trackers, "require", lambda names: names.split(","))
    flags = "--track=wandb --track=tensorboard --slurm time=30 setup=a --slurm time=60 setup=b"
    assert main([*SWEEP, f"--workdir={tmp_path / 'run'}", *flags.split()]) == 0
    assert "--slurm time=60 replaces time=30" in capsys.readouterr().err
    assert {"--track=wandb", "--track=tensorboard"} < set(tasks(tmp_path / "run")[0])
    script = (tmp_path / "run.slurm" / "7_submission.sh").read_text()
    assert "--time=60" in script and "\na\nb\n" in script


OWN_CLASS = """
from emergence_jax.config.source import extend
from emergence_jax.models.transformer import Transformer

class Mine(Transformer):
    pass

def get_config():
    config = extend("two_hop", "smoke")
    config.model["kind"], config.train["steps"] = Mine, 20
    return config
"""


def test_an_edit_of_the_config_cannot_break_a_queued_task(slurm, tmp_path, no_figures):
    config, run = tmp_path / "mine.py", tmp_path / "run"
    config.write_text(OWN_CLASS)
    assert main(["sweep", f"--config={config}", f"--workdir={run}", "--slurm"]) == 0
    config.write_text("def get_config(:")
    assert main(*tasks(run)) == 0
    assert Run(run).finished


def test_a_refused_job_can_be_submitted_again_without_its_finished_units(
    slurm, commands, tmp_path, capsys
):
    run = tmp_path / "run"
    commands(sbatch="echo 'invalid partition specified: gup' >&2; exit 1")
    assert main([*SWEEP, f"--workdir={run}", "--slurm", "partition=gup"]) == 2
    assert "invalid partition" in capsys.readouterr().err

    folder = Folder.open(run)
    (name,) = folder.plan[1]
    folder.units[1].write_chain(name, ChainRecord(folder.plan[1][name]["labels"], finished=0))
    commands(sbatch="echo Submitted batch job 8")
    assert main([*SWEEP, f"--workdir={run}", "--slurm"]) == 0
    assert [task[-1] for task in tasks(run)] == ["--unit=0", "--unit=2"]


SLOW_TO_SAVE = """
import os, pathlib, signal, time

def save(*_):
    time.sleep(0.2)
    with open("bin/scontrol.calls", "a") as calls:
        print("saved", file=calls)
    os._exit(143)

signal.signal(signal.SIGTERM, save)
pathlib.Path("training").touch()
time.sleep(60)
"""


@pytest.mark.parametrize(
    ("number", "state", "rank", "after"),
    [
        (signal.SIGUSR2, "RUNNING", 0, ["saved", "requeue 7_1"]),  # The time limit.
        (signal.SIGTERM, "RUNNING", 0, ["saved", "requeue 7_1"]),  # Pre-empted, with time of grace.
        (signal.SIGTERM, "COMPLETING", 0, ["saved"]),  # Cancelled.
        (signal.SIGUSR2, "RUNNING", 1, ["saved"]),
    ],
)
def test_a_task_requeues_once_it_has_saved(number, state, rank, after, slurm, commands, tmp_path):
    assert main([*SWEEP, f"--workdir={tmp_path / 'run'}", "--slurm"]) == 0
    commands(squeue=f"echo {state}")
    # Python runs this file before the sweep, which therefore never starts.
    hook = f"import sys\nif 'emergence_jax' in sys.orig_argv:\n    exec({SLOW_TO_SAVE!r})"
    (tmp_path / "sitecustomize.py").write_text(hook)
    job = {"SLURM_JOB_ID": "9", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1"}
    job["SLURM_PROCID"] = str(rank)
    path = os.pathsep.join([str(tmp_path), *sys.path])  # The task must run the code under test.
    environment = os.environ | job | {"SUBMITIT_EXECUTOR": "slurm", "PYTHONPATH": path}
    command = [sys.executable, "-m", "submitit.core._submit", "run.slurm"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as task:
        while task.poll() is None and not (tmp_path / "training").exists():
            time.sleep(0.02)
        task.send_signal(number)
    assert (task.returncode == 0) == (rank > 0)  # Under KillOnBadExit a failure would end rank 0.
    assert (slurm / "scontrol.calls").read_text().splitlines() == ["ping", *after]
