import struct
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pandas as pd
import pytest

from emergence_jax.cli import main
from emergence_jax.config import source
from emergence_jax.runner import trackers
from emergence_jax.runner.job import Job
from emergence_jax.store.run import Run


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "wandb"))


def train(run, steps, *names):
    job = Job.check(source.read("two_hop:smoke"), {"train.steps": steps}, run, "float32")
    job.start()
    with trackers.tracking(run, None, names):
        job.train()


def saved(run):
    rows = Run(run).metrics.astype({"member": str, "metric": str})
    return sorted(rows.itertuples(index=False, name=None))


def member_folders(run, tracker):
    return {p.name.rpartition(",")[2]: p for p in run.glob(f"trackers/{tracker}/*")}


def test_tensorboard_has_each_point_once_also_while_it_is_open(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = tmp_path / "run"
    train(run, 20, "tensorboard")
    folders = member_folders(run, "tensorboard")
    open_all_along = {m: events.EventAccumulator(str(p)).Reload() for m, p in folders.items()}
    train(run, 60, "tensorboard")
    files = sorted(run.rglob("events.*"))
    train(run, 60, "tensorboard")
    assert sorted(run.rglob("events.*")) == files and len(files) == 4

    opened_now = {m: events.EventAccumulator(str(p)) for m, p in folders.items()}
    for readers in (open_all_along, opened_now):
        points = [
            (member, point.step, tag, point.value)
            for member, reader in readers.items()
            for tag in reader.Reload().Tags()["scalars"]
            for point in reader.Scalars(tag)
        ]
        assert sorted(points) == saved(run)


def wandb_records(path):
    """The file is a LevelDB log: a 7-byte header, then parts that never cross a 32 KiB block."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        whole, at = whole + data[at + 7 : at + 7 + length], at + 7 + length
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):  # Whole, or the last part.
            yield Record.FromString(whole)
            whole = b""


@pytest.mark.slow
def test_offline_wandb_has_each_point_once(tmp_path):
    wandb = pytest.importorskip("wandb")
    run = tmp_path / "run"
    try:
        train(run, 20, *trackers.require("wandb"))
        train(run, 60, "wandb")
    finally:
        wandb.teardown()
    points = []
    for member, folder in member_folders(run, "wandb").items():
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        for record in wandb_records(path):
            row = {item.key or item.nested_key[0]: item.value_json for item in record.history.item}
            points += [
                (member, int(row["_step"]), name, float(value))
                for name, value in row.items()
                if not name.startswith("_")
            ]
    assert sorted(points) == saved(run)


def test_online_wandb_goes_on_where_the_server_ends(tmp_path, monkeypatch):
    server = {}

    def init(id, resume, **_):
        steps = server.setdefault(id, [])
        assert resume == "allow"
        first = max(steps, default=-1) + 1
        return nullcontext(
            SimpleNamespace(step=first, log=lambda _, step, **__: steps.append(step))
        )

    online = SimpleNamespace(settings=SimpleNamespace(mode="online"))
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=init, setup=lambda: online))
    run = tmp_path / "run"
    train(run, 20, "wandb")
    for marker in run.rglob("points"):  # As if killed just after sending.
        marker.unlink()
    train(run, 60, "wandb")
    assert list(server.values()) == [[0, 20, 40, 60]] * 2


def test_saves_are_sent_meanwhile_and_a_failure_is_a_warning(tmp_path, monkeypatch, capsys):
    calls = []

    def fails_once(folder, curves):
        calls.append(curves.rows)
        if len(calls) == 1:
            raise ConnectionError("no route")

    monkeypatch.setitem(trackers._SENDERS, "wandb", fails_once)
    monkeypatch.setattr(trackers, "_PAUSE", 0.01)
    run = tmp_path / "run"
    train(run, 20)
    with trackers.tracking(run, None, ["wandb"]):
        deadline = time.monotonic() + 60
        while len(calls) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert len(pd.concat(calls[1:])) == len(saved(run))
    assert "warning: wandb is behind (no route)" in capsys.readouterr().err


def test_a_tracked_member_has_the_settings_of_its_case(tmp_path, monkeypatch):
    sent = {}
    monkeypatch.setitem(
        trackers._SENDERS, "wandb", lambda _, curves: sent.update({curves.name: curves.settings})
    )
    config = source.read("two_hop:smoke")
    config.values.update({"seeds": [0], "cases.a.": None, "cases.b.optimizer.beta1": 0.5})
    job = Job.check(config, {"train.steps": 20}, tmp_path / "run", "float32")
    job.start()
    with trackers.tracking(job.path, None, ["wandb"]):
        job.train()
    assert {own["case"]: own["optimizer.beta1"] for own in sent.values()} == {"a": 0.9, "b": 0.5}


@pytest.mark.parametrize(("name", "mend"), [("wandb", "extra [wandb]"), ("aim", "tensorboard")])
def test_a_missing_tracker_is_named(name, mend, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    run = tmp_path / "run"
    assert main(["sweep", "--config=two_hop:smoke", f"--workdir={run}", f"--track={name}"]) == 2
    assert mend in capsys.readouterr().err
    assert not run.exists()
