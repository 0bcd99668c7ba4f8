"""Two processes with one device each, joined over loopback, against one process with two."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from emergence_jax.cli import main
from emergence_jax.config import source
from emergence_jax.errors import UsageError
from emergence_jax.runner.job import Job
from emergence_jax.store.folder import UnitFolder
from emergence_jax.store.run import Run
from emergence_jax.sweep import orbax_files

STEPS = 1500
SWEEP = ["sweep", "--config=two_hop:smoke", "--config.seeds=0..2"]
# The only save that is due before the end is at step 20.
LONG = [f"--config.train.{key}={STEPS}" for key in ("steps", "checkpoint_every")]
LONG += ["--config.train.keep_steps=[20]"]
# The command, which also names each file of the run that it changes.
WATCHED = """
import os, sys
from emergence_jax.cli import main

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.remove"):
        if str(arguments[0]).startswith(sys.argv[-1]):
            os.write(2, f"changed {arguments[0]}\\n".encode())

sys.addaudithook(watch)
sys.exit(main())
"""


@contextmanager
def two_hosts(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"]
    # JAX would reach the coordinator through a proxy.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    hosts = []
    try:
        for index in range(2):
            log = run.with_suffix(f".{index}")
            command = [sys.executable, "-c", WATCHED, *SWEEP, *LONG, *joined, f"--host={index}"]
            with log.open("w") as file:
                process = subprocess.Popen(
                    [*command, "--workdir", run], env=environment, stdout=file, stderr=file
                )
            hosts.append(SimpleNamespace(process=process, log=log))
        yield hosts
        for host in hosts:
            host.code, host.text = host.process.wait(180), host.log.read_text()
    finally:
        for host in hosts:
            host.process.kill()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    run = tmp_path_factory.mktemp("hosts") / "run"
    with two_hosts(run) as stopped:
        deadline = time.monotonic() + 180
        while not UnitFolder(run, 0).cohorts():
            alive = all(host.process.poll() is None for host in stopped)
            assert alive and time.monotonic() < deadline, [h.log.read_text() for h in stopped]
            time.sleep(0.02)
        stopped[1].process.terminate()  # Not the host that writes.
    (saved,) = UnitFolder(run, 0).cohorts()
    with two_hosts(run) as resumed:
        pass
    return SimpleNamespace(run=run, stopped=stopped, saved=saved, resumed=resumed)


@pytest.mark.slow
def test_sigterm_to_one_host_saves_and_stops_both(pair):
    for host in pair.stopped:
        assert host.code == 128 + signal.SIGTERM, host.text
        assert "To resume" in host.text
    assert pair.saved.serial == 2
    assert pair.saved.saves[-1].statuses == ["running"] * 3


@pytest.mark.slow
def test_hosts_resume_from_their_save(pair):
    for host in pair.resumed:
        assert host.code == 0, host.text
    run = Run(pair.run)
    assert run.finished and not run.notes
    assert list(run.curves("id_accuracy").dropna().index) == list(range(0, STEPS + 1, 20))
    assert UnitFolder(pair.run, 0).cohorts()[0].saves[1] == pair.saved.saves[-1]


@pytest.mark.slow
def test_only_the_first_host_writes(pair):
    for first, second in (pair.stopped, pair.resumed):
        assert "changed" in first.text
        assert "changed" not in second.text
    assert ["Report:" in host.text for host in pair.resumed] == [True, False]


@pytest.mark.slow
def test_two_hosts_train_the_members_of_one(pair, tmp_path):
    flags = {"seeds": [0, 1, 2], "train.steps": 40}
    job = Job.check(source.read("two_hop:smoke"), flags, tmp_path, "float32")
    job.start()
    job.train()
    alone, joined = Run(tmp_path), Run(pair.run)
    assert list(alone.members["member"]) == list(joined.members["member"])
    losses = alone.curves("loss")
    assert losses.shape == (2, 3) and losses.iloc[0].nunique() == 3
    np.testing.assert_allclose(joined.curves("loss").loc[losses.index], losses, rtol=1e-4)


@pytest.mark.parametrize(
    "flags",
    [
        "--hosts=2",
        "--coordinator=127.0.0.1:7000 --hosts=2 --host=2",
        "--coordinator=127.0.0.1 --hosts=2 --host=0",
    ],
)
def test_hosts_that_are_named_badly_are_refused(flags, tmp_path, capsys):
    assert main([*SWEEP, *flags.split(), f"--workdir={tmp_path / 'run'}"]) == 2
    assert "--coordinator" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["br[1]", "back\\slash", "../run"])
def test_only_several_hosts_refuse_a_path_that_orbax_misreads(name, tmp_path, monkeypatch):
    orbax_files.check_path(tmp_path / name)
    monkeypatch.setattr("jax.process_count", lambda: 2)
    orbax_files.check_path(tmp_path / ".My runs" / "a..b")
    with pytest.raises(UsageError, match="On several hosts"):
        orbax_files.check_path(tmp_path / name)
