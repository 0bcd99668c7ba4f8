"""Where everything lies in a run folder, and the records that say what is done.

    config.json, plan.json                  what is asked for, and which unit runs which chain
    units/U/chains/CHAIN.json               a chain's members and tables
    units/U/cohorts/COHORT.json             a cohort's members and saves
    units/U/metrics/COHORT-SERIAL.parquet   the metrics between two saves
    checkpoints/U-COHORT/SERIAL/            a save
    fingerprints.json                       of the members' data, and of a user's code
    files/                                  a copy of each file that a setting names
    set_aside/                              what was damaged or overtaken, and is never read

All other files are derived from these. A record is written last, so what it names is complete.
"""

import dataclasses
import json
import os
import re
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import write_text

FORMAT_VERSION = 1

Labels = dict[str, Any]

# A chain's checksum is stored as a table, since release 0.1.0 refuses an unknown field.
_CHECKSUM = "_checksum"
_HEADER_KEYS = ("name", "size", "axes", "config", "cases")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A `Path` keeps only one of the two slashes.


class DamagedFile(UsageError):
    def __init__(self, path: Path, cause: object, mend: str = "") -> None:
        self.finding = f"{path} is damaged ({cause})."
        super().__init__(f"{self.finding} {mend or 'Restore it, or use a new --workdir.'}")


@dataclass
class Save:
    """A checkpoint of all of a cohort's members, with each one's step and status."""

    serial: int
    steps: list[int]
    statuses: list[str]
    checksum: int
    keep: bool
    paused: bool = False  # It lies between two evaluations, and has metrics of its own.


@dataclass
class CohortRecord:
    name: str
    members: list[str]
    layout: dict[str, list[int]]
    lanes: int  # The most members that one device trains side by side.
    devices: str  # With all else that changes rounding.
    saves: list[Save] = field(default_factory=list)
    added_shards: int = 0  # Metrics that were evaluated later, on saved steps.
    notes: list[str] = field(default_factory=list)  # Why rounding may differ from an unbroken run.

    @property
    def serial(self) -> int:
        return self.saves[-1].serial if self.saves else 0


@dataclass
class ChainRecord:
    steps: int  # The step budget under which `tables` and `done` hold.
    members: dict[str, Labels] = field(default_factory=dict)
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    done: bool = False
    extent: str = ""  # See `Study.extent`.

    def finishes(self, planned: dict[str, Any]) -> bool:
        asked = planned["steps"], planned.get("extent", "")
        return self.done and (self.steps, self.extent) == asked

    def checksum(self) -> dict[str, list[int]]:
        return {"crc32": [zlib.crc32(json.dumps([self.members, self.tables]).encode())]}


@dataclass(frozen=True)
class UnitFolder:
    run: Path
    index: int
    writes: bool = True  # Of several hosts that train one unit, only the first writes.

    @property
    def path(self) -> Path:
        return self.run / "units" / str(self.index)

    def checkpoints(self, cohort: CohortRecord) -> Path:
        return self.run / "checkpoints" / f"{self.index}-{cohort.name}"

    def shard(self, cohort: CohortRecord, serial: int | str) -> Path:
        return self.path / "metrics" / f"{cohort.name}-{serial}.parquet"

    def shards(self, cohort: CohortRecord) -> list[Path]:
        added = [f"added-{i + 1}" for i in range(cohort.added_shards)]
        serials: list[int | str] = [*range(1, cohort.serial + 1), *added]
        return [require(self.shard(cohort, serial)) for serial in serials]

    def paused_shard(self, cohort: CohortRecord) -> list[Path]:
        """The metrics of the last save, if it is a pause. They count until training goes on."""
        paused = cohort.saves and cohort.saves[-1].paused
        return [self.shard(cohort, f"paused-{cohort.serial}")] if paused else []

    def cohorts(self) -> list[CohortRecord]:
        folder = self.path / "cohorts"
        # Not `glob`, which takes a folder that it may not read for an empty one.
        paths = sorted(folder.iterdir()) if exists(folder) else []
        return [_read_cohort(p) for p in paths if p.suffix == ".json" and p.name[0] != "."]

    def chain_path(self, name: str) -> Path:
        return self.path / "chains" / f"{name}.json"

    def chain(self, name: str) -> ChainRecord | None:
        if not exists(path := self.chain_path(name)):
            return None
        try:
            record = ChainRecord(**json.loads(path.read_bytes()))
            if record.tables.pop(_CHECKSUM, None) not in (None, record.checksum()):
                raise ValueError("it fails its checksum")
        except (ValueError, TypeError, AttributeError) as error:
            raise DamagedFile(path, error, "`emergence resume` makes it again.") from None
        return record

    def intact_chain(self, name: str) -> ChainRecord | None:
        """For callers to whom a damaged record is as good as none."""
        with suppress(DamagedFile):
            return self.chain(name)
        return None

    def progress(self) -> dict[str, Any] | None:
        """It is only ever shown, so one that cannot be read counts as none."""
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            progress = json.loads((self.path / "progress.json").read_bytes())
            counts = [progress[name] for name in ("trained", "left", "running")]
            if min(*counts, *progress["seconds"].values()) >= 0:
                return progress
        return None

    def write_cohort(self, record: CohortRecord) -> None:
        self._write(f"cohorts/{record.name}.json", dataclasses.asdict(record))

    def write_chain(self, name: str, record: ChainRecord) -> None:
        checksum = {_CHECKSUM: record.checksum()} if record.tables else {}
        self._write(f"chains/{name}.json", vars(record) | {"tables": record.tables | checksum})

    def write_progress(self, progress: dict[str, Any]) -> None:
        with suppress(OSError):
            self._write("progress.json", progress)

    def _write(self, name: str, value: Any) -> None:
        if self.writes:
            write_text(self.path / name, json.dumps(value))


@dataclass(frozen=True)
class Folder:
    """An existing run."""

    path: Path
    header: dict[str, Any]  # config.json
    plan: list[dict[str, Any]]  # For each unit, its chains with `labels`, `steps` and `extent`.

    @classmethod
    def open(cls, path: Path | str) -> "Folder":
        path = local_path(path)
        if not exists(path / "config.json") and not exists(path / "units"):
            raise UsageError(f"{path} is not a run folder: it has no config.json. Check the path.")
        header = read_json(path / "config.json")
        version = header.get("format_version") if isinstance(header, dict) else None
        if type(version) is not int:
            raise UsageError(f"{path} is not a run folder: its config.json has no format_version.")
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {version}, and this emergence_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade emergence_jax."
            )
        if missing := [key for key in _HEADER_KEYS if key not in header]:
            raise DamagedFile(path / "config.json", f"it has no {missing[0]}")
        plan = read_json(path / "plan.json")
        if not isinstance(plan, list) or not all(isinstance(unit, dict) for unit in plan):
            raise DamagedFile(path / "plan.json", "it is no list of units")
        return cls(path, header, plan)

    @property
    def units(self) -> list[UnitFolder]:
        return [UnitFolder(self.path, index) for index in range(len(self.plan))]


def refuse_url(path: Path | str) -> None:
    if _URL.match(str(path)):
        raise UsageError(
            f"{re.sub(':/+', '://', str(path), count=1)} is a URL, and only a path will do. Mount "
            "the storage, as with `gcsfuse BUCKET /mnt/bucket` or `rclone mount`, and give a path "
            "in the mount. Or work on a local copy."
        )


def local_path(path: Path | str) -> Path:
    """A run's folder as an absolute path."""
    refuse_url(path)
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (a folder may be named ~x)


def exists(path: Path) -> bool:
    """NFS remembers that a name did not exist, until the folder that holds it is opened again."""
    if path.exists():
        return True
    if path.parent == path or not exists(path.parent):
        return False
    with suppress(PermissionError, NotADirectoryError), os.scandir(path.parent) as entries:
        next(entries, None)
    return path.exists()


def set_aside(run: Path, name: str) -> Path:
    """A new folder for files that are replaced, yet must not be lost."""
    folder = run / "set_aside" / f"{name}-{uuid.uuid4().hex[:8]}"
    folder.mkdir(parents=True)
    return folder


def require(path: Path) -> Path:
    if not exists(path):
        raise UsageError(
            f"{path} is missing from the run. Copy the whole folder again, or use a new --workdir."
        )
    return path


def read_json(path: Path) -> Any:
    try:
        return json.loads(require(path).read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DamagedFile(path, error) from None


def _read_cohort(path: Path) -> CohortRecord:
    try:
        fields = read_json(path)
        return CohortRecord(**fields | {"saves": [Save(**save) for save in fields["saves"]]})
    except (TypeError, KeyError) as error:
        raise DamagedFile(path, error) from None
