"""Where everything lies in a run folder.

    config.json                             what is asked for. Writing it commits a change
    plan.json                               which unit runs which chain
    units/U/requests/CHAIN.json             a chain's requests and measurements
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
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError, refuse_url
from emergence_jax.files.atomic import write_json, write_text
from emergence_jax.store import migrate
from emergence_jax.store.records import ChainRecord, CohortRecord, DamagedFile, encoded, read_record

FORMAT_VERSION = 2
Damage = list[DamagedFile] | None  # Collects the records that are damaged. None: they raise.

_HEADER_KEYS = ("name", "size", "axes", "config", "cases")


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

    def cohorts(self, damage: Damage = None) -> list[CohortRecord]:
        records = (_read(path, CohortRecord.of, damage) for path in _records(self.path / "cohorts"))
        return [record for record in records if record]

    def chain_path(self, name: str) -> Path:
        return self.path / "requests" / f"{name}.json"

    def progress(self) -> dict[str, Any] | None:
        """It is only ever shown, so one that cannot be read counts as none."""
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            progress = json.loads((self.path / "progress.json").read_bytes())
            counts = [progress[name] for name in ("trained", "left", "running")]
            if min(*counts, *progress["seconds"].values()) >= 0:
                return progress
        return None

    def write_cohort(self, record: CohortRecord) -> None:
        self._write(
            self.path / "cohorts" / f"{record.name}.json", encoded(dataclasses.asdict(record))
        )

    def write_chain(self, name: str, record: ChainRecord) -> None:
        self._write(self.chain_path(name), encoded(vars(record)))

    def write_progress(self, progress: dict[str, Any]) -> None:
        with suppress(OSError):
            self._write(self.path / "progress.json", json.dumps(progress))

    def _write(self, path: Path, text: str) -> None:
        if self.writes:
            write_text(path, text)


@dataclass(frozen=True)
class Folder:
    """An existing run, in today's format whichever it is stored in."""

    path: Path
    header: dict[str, Any]  # config.json
    plan: list[dict[str, Any]]  # For each unit, its chains with their `labels`.
    released: dict[str, Any] | None = None  # The header as it is stored, if that is in format 1.
    damage: list[DamagedFile] = field(default_factory=list)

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
        if version < FORMAT_VERSION:
            return cls(path, migrate.header(header), _read_plan(path), header)
        try:
            return cls(path, header, _read_plan(path))
        except DamagedFile as error:
            return cls(path, header, _plan_of_records(path), damage=[error])

    @property
    def units(self) -> list[UnitFolder]:
        return [UnitFolder(self.path, index) for index in range(len(self.plan))]

    def chain(self, unit: UnitFolder, name: str, damage: Damage = None) -> ChainRecord:
        """An empty record if the chain has not begun."""
        planned = self.plan[unit.index][name]
        path, build, labels = unit.chain_path(name), ChainRecord.of, planned["labels"]
        if self.released:
            path = unit.path / "chains" / f"{name}.json"
            build = partial(migrate.chain, self.released, planned)
            labels = migrate.labels(self.released, planned)
        record = _read(path, build, damage) if exists(path) else None
        if record and record.labels.keys() <= labels.keys():  # The run may have gained an axis.
            record.labels = labels
        return record or ChainRecord(labels)

    def upgrade(self) -> None:
        """Stores a run of format 1 in today's. Call with the run's lease."""
        for unit, planned in zip(self.units, self.plan, strict=True) if self.released else ():
            for name in planned:
                unit.write_chain(name, self.chain(unit, name, damage=[]))
        if self.released:
            write_json(self.path / "config.json", self.header | {"format_version": FORMAT_VERSION})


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


def _records(folder: Path) -> list[Path]:
    # Not `glob`, which takes a folder that it may not read for an empty one.
    paths = sorted(folder.iterdir()) if exists(folder) else []
    return [path for path in paths if path.suffix == ".json" and path.name[0] != "."]


def _read(path: Path, build: Any, damage: Damage) -> Any:
    try:
        return read_record(path, build)
    except DamagedFile as error:
        if damage is None:
            raise
        damage.append(error)
        return None


def _read_plan(run: Path) -> list[dict[str, Any]]:
    plan = read_json(run / "plan.json")
    try:
        if all(isinstance(chain["labels"], dict) for unit in plan[:] for chain in unit.values()):
            return plan
    except (TypeError, KeyError, AttributeError):
        pass
    raise DamagedFile(run / "plan.json", "it is no list of units")


def _plan_of_records(run: Path) -> list[dict[str, Any]]:
    """Every chain that has begun. The others have nothing to lose, and are planned anew."""
    count = max((int(unit.name) + 1 for unit in run.glob("units/[0-9]*")), default=0)
    return [
        {
            path.stem: {"labels": record.labels}
            for path in _records(UnitFolder(run, index).path / "requests")
            if (record := _read(path, ChainRecord.of, []))
        }
        for index in range(count)
    ]
