"""Each read and each write of a small sweep fails in turn, as in SQLite's tests of I/O errors.

Python's audit hook sees every file that is opened, listed, made, moved or deleted. TensorStore
works past it, so each of its loads and saves counts as one operation.
"""

import contextlib
import errno
import itertools
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tiny

from emergence_jax import Run, UsageError
from emergence_jax.config.stored import stored_source
from emergence_jax.runner.job import Job
from emergence_jax.store import lease
from emergence_jax.store.folder import Folder

pytestmark = pytest.mark.usefixtures("no_figures")

EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "os.remove", "shutil.rmtree")
START, LONGER = "seeds=0 train.steps=20", "seeds=0 train.steps=40"


class Disk:
    """Under `folder`, operation number `failing` fails. If it `stays` broken, all later ones do."""

    def __init__(self):
        self.folder, self.failed = None, []

    def break_at(self, folder, failing, stays):
        self.folder, self.failed = str(folder), []
        self._failing, self._stays, self._count = failing, stays, itertools.count()

    def operate(self, what, path):
        if self.folder is None or not str(path).startswith(self.folder):
            return
        number = next(self._count)
        if number == self._failing or (self._stays and number > self._failing):
            self.failed.append(f"{what} {path}")
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))

    def audit(self, event, arguments):
        if event in EVENTS:
            self.operate(event, arguments[0])


@pytest.fixture(scope="module")
def audited():
    disk = Disk()
    sys.addaudithook(disk.audit)  # No hook can be removed. Without a folder it does nothing.
    return disk


@pytest.fixture
def disk(audited, monkeypatch):
    from orbax.checkpoint import v1

    def counted(function):
        def call(path, *arguments, **options):
            audited.operate(function.__name__, path)
            return function(path, *arguments, **options)

        return call

    def sync(descriptor):
        try:
            audited.operate("fsync", audited.folder)
        except OSError:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)  # A torn write.
            raise

    monkeypatch.setattr(v1, "load", counted(v1.load))
    monkeypatch.setattr(v1, "save", counted(v1.save))
    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(lease, "HEARTBEAT", 1000)  # Its writes would shift the count.
    monkeypatch.setattr(lease, "SILENCE", 0)
    yield audited
    audited.folder = None


def results(run):
    files = [
        (run / name).read_bytes() for name in ("metrics.parquet", "members.csv", "summary.json")
    ]
    records = [record for unit in Folder.open(run).units for record in unit.cohorts()]
    return files, [(record.saves[-1].checksum, record.notes) for record in records]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:coroutine 'Orbax")
@pytest.mark.parametrize(
    ("before", "settings", "stays"),
    [(None, START, True), (START, LONGER, False)],
    ids=["a start, on a disk that stays broken", "a resume, with one failure"],
)
def test_after_any_failure_the_next_command_ends_like_an_unbroken_run(
    tmp_path, disk, before, settings, stays
):
    start = tmp_path / "start"
    tiny.trained(start, before) if before else start.mkdir()
    expected = results(tiny.trained(shutil.copytree(start, tmp_path / "unbroken"), settings).path)
    kinds = set()
    for number in itertools.count():
        run = shutil.copytree(start, tmp_path / f"run{number}")
        disk.break_at(run, number, stays)
        code = tiny.sweep(run, settings)
        disk.folder = None
        if not disk.failed:
            break
        kinds.add(disk.failed[0].split()[0])
        assert code in (0, 2), disk.failed[0]
        if code:  # A command that claims success gets no second try.
            assert tiny.sweep(run, settings) == 0, disk.failed[0]
        assert results(run) == expected, disk.failed[0]
        shutil.rmtree(run)
    print(number, "operations failed in turn")
    assert kinds >= {"open", "os.rename", "fsync", "save", *(["load"] if before else [])}


def test_the_migration_of_format_1_survives_a_kill_at_every_operation(tmp_path, disk):
    """A disk that stays broken lets nothing be tidied up, as after a kill."""
    stored = Path(__file__).parents[1] / "store" / "format_1_rounds"
    released, versions = Run(stored), set()
    job = Job.check(stored_source(released.folder, {}), {}, stored, "float32")

    def copy(name):
        saves = shutil.ignore_patterns("checkpoints", "tables")
        return shutil.copytree(stored, tmp_path / name, ignore=saves)

    def records(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*.json")}

    replace(job, path=copy("unbroken")).start()
    for number in itertools.count():
        folder = copy(f"run{number}")
        disk.break_at(folder, number, stays=True)
        with contextlib.suppress(OSError, UsageError):
            replace(job, path=folder).start()
        disk.folder = None
        if not disk.failed:
            break
        run = Run(folder)
        versions.add(version := run.header["format_version"])
        assert repr(run.chains) == repr(released.chains) and not run.damage, disk.failed[0]
        if version == 1:  # The release that made it can still go on with it.
            assert records(stored).items() <= records(folder).items(), disk.failed[0]
        replace(job, path=folder, seen=run).start()
        assert records(folder) == records(tmp_path / "unbroken"), disk.failed[0]
    assert versions == {1, 2}
