import errno
import socket
import subprocess
import sys

import pytest

from emergence_jax.errors import UsageError
from emergence_jax.store import lease
from emergence_jax.store.lease import Lease

HOLD = """
import pathlib, sys
from emergence_jax.store.lease import Lease
print(Lease(pathlib.Path(sys.argv[1])).acquire(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def move_host(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 0.01)
    names = iter(range(10**9))  # Every reading names another host, so no file lock helps.
    monkeypatch.setattr(socket, "gethostname", lambda: f"host{next(names)}")


def assert_free(folder):
    heir = Lease(folder)
    assert heir.acquire()
    heir.check()
    heir.release()


def test_a_killed_holder_is_taken_over(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], text=True, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        assert not Lease(tmp_path).acquire()
        holder.kill()
    assert_free(tmp_path)


def test_a_heartbeat_keeps_other_hosts_away_until_the_release(tmp_path, move_host):
    with Lease(tmp_path):
        assert not Lease(tmp_path).acquire()
    assert_free(tmp_path)


def test_a_silent_holder_on_another_host_is_taken_over_and_then_stops(
    tmp_path, move_host, monkeypatch
):
    monkeypatch.setattr(lease, "HEARTBEAT", 1000)
    monkeypatch.setattr(lease, "SILENCE", 0.2)
    with Lease(tmp_path) as frozen, Lease(tmp_path), pytest.raises(UsageError, match="taken over"):
        frozen.check()


@pytest.mark.parametrize("number", [errno.ENOLCK, 524], ids=["NFS", "a cluster's home"])
def test_a_file_system_without_locks_goes_by_the_heartbeat(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "No locks available")

    monkeypatch.setattr(lease, "HEARTBEAT", 0.01)
    monkeypatch.setattr("fcntl.flock", refuse)
    with Lease(tmp_path):
        assert not Lease(tmp_path).acquire()
    assert_free(tmp_path)


def test_a_lease_that_a_crash_has_garbled_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SILENCE", 0)
    (tmp_path / "lease").mkdir()
    (tmp_path / "lease" / "1").write_bytes(b"\xff\0")
    with Lease(tmp_path):
        assert not Lease(tmp_path).acquire()
    assert_free(tmp_path)
