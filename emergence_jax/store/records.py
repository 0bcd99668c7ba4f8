"""The records that say what a run has asked for and what is done, each a checked JSON file."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from emergence_jax.analysis.tables import Request
from emergence_jax.errors import UsageError

Record = TypeVar("Record")


class DamagedFile(UsageError):
    def __init__(self, path: Path, cause: object, mend: str = "") -> None:
        self.path, self.finding = path, f"{path} is damaged ({cause})."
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

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "CohortRecord":
        return replace(cls(**fields), saves=[Save(**save) for save in fields["saves"]])

    @property
    def serial(self) -> int:
        return self.saves[-1].serial if self.saves else 0

    @property
    def states(self) -> dict[str, tuple[int, str]]:
        """Each member's step and status at the last save."""
        return {
            member: (step, status)
            for save in self.saves[-1:]
            for member, step, status in zip(self.members, save.steps, save.statuses, strict=True)
        }


@dataclass
class ChainRecord:
    """What one seed at one point of the axes has asked for, and has measured beside its metrics."""

    labels: dict[str, Any]
    requests: list[Request] = field(default_factory=list)
    measurements: dict[str, dict[str, list[Any]]] = field(default_factory=dict)  # By column.
    keys: dict[str, Any] = field(default_factory=dict)  # What each measurement depends on.
    finished: int | None = None  # The `revision` of the run's settings that needs nothing more.

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "ChainRecord":
        return replace(cls(**fields), requests=[Request(*row) for row in fields["requests"]])


def encoded(fields: dict[str, Any]) -> str:
    return json.dumps(fields | {"crc32": zlib.crc32(json.dumps(fields).encode())})


def read_record(path: Path, build: Callable[[dict[str, Any]], Record]) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("crc32", None) not in (None, zlib.crc32(json.dumps(fields).encode())):
            raise ValueError("it fails its checksum")
        return build(fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedFile(path, error, "`emergence resume` makes it again.") from None
