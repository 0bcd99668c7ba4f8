"""Where everything lies in a run folder, and the records that say what is done.

    config.json, plan.json                  what is asked for, and which unit runs which chain
    units/U/chains/CHAIN.json               a chain's members and tables
    units/U/cohorts/COHORT.json             a cohort's members and saves
    units/U/metrics/COHORT-SERIAL.parquet   the metrics between two saves
    checkpoints/U-COHORT/SERIAL/            a save

All other files are derived from these. A record is written last, so what it names is complete.
"""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import write_text

FORMAT_VERSION = 1

Labels = dict[str, Any]


@dataclass
class Save:
    """A checkpoint of all of a cohort's members, with each one's step and status."""

    serial: int
    steps: list[int]
    statuses: list[str]
    checksum: int
    keep: bool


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

    def cohorts(self) -> list[CohortRecord]:
        records = [_read_record(CohortRecord, p) for p in sorted(self.path.glob("cohorts/*.json"))]
        for record in records:
            record.saves = [Save(**save) for save in record.saves]
        return records

    def chain(self, name: str) -> ChainRecord | None:
        path = self.path / "chains" / f"{name}.json"
        return _read_record(ChainRecord, path) if path.exists() else None

    def progress(self) -> dict[str, Any] | None:
        path = self.path / "progress.json"
        return read_json(path) if path.exists() else None

    def write_cohort(self, record: CohortRecord) -> None:
        self._write(f"cohorts/{record.name}.json", dataclasses.asdict(record))

    def write_chain(self, name: str, record: ChainRecord) -> None:
        self._write(f"chains/{name}.json", vars(record))

    def write_progress(self, progress: dict[str, Any]) -> None:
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
        path = Path(path).expanduser().absolute()
        if not (path / "config.json").exists() and not (path / "units").exists():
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
        return cls(path, header, read_json(path / "plan.json"))

    @property
    def units(self) -> list[UnitFolder]:
        return [UnitFolder(self.path, index) for index in range(len(self.plan))]


def require(path: Path) -> Path:
    if not path.exists():
        raise UsageError(
            f"{path} is missing from the run. Copy the whole folder again, or use a new --workdir."
        )
    return path


def damaged(path: Path, error: Exception) -> UsageError:
    return UsageError(f"{path} is damaged ({error}). Restore it, or use a new --workdir.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(require(path).read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise damaged(path, error) from None


def _read_record(kind: type, path: Path) -> Any:
    try:
        return kind(**read_json(path))
    except TypeError as error:
        raise damaged(path, error) from None
