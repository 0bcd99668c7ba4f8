"""Finding a unit's damaged files, so that what they held is trained again. Nothing is deleted."""

import sys
from collections.abc import Collection
from typing import NamedTuple

from emergence_jax.store.folder import Folder, UnitFolder, exists, set_aside
from emergence_jax.store.lease import Lease
from emergence_jax.store.records import ChainRecord, CohortRecord, DamagedFile
from emergence_jax.store.shards import read_shard
from emergence_jax.sweep import checkpoints


class Fault(NamedTuple):
    serial: int  # Of the first save that must go.
    finding: str


def repair(folder: Folder, unit: UnitFolder) -> None:
    """A unit that another process is training is left to it."""
    if not exists(unit.path) or not (lease := Lease(unit.path)).acquire():
        return
    try:
        damage: list[DamagedFile] = []
        chains = {name: folder.chain(unit, name, damage) for name in folder.plan[unit.index]}
        cohorts = unit.cohorts(damage)
        # Chains are reopened first, so that no kill leaves a finished one with unfinished members.
        asked = {request.member for record in chains.values() for request in record.requests}
        if damage:
            _reopen(unit, chains, asked.difference(*(cohort.members for cohort in cohorts)))
        for error in damage:
            aside = set_aside(unit.run, error.path.stem)
            if exists(saves := unit.run / "checkpoints" / f"{unit.index}-{error.path.stem}"):
                saves.rename(aside / saves.name)
            error.path.rename(aside / error.path.name)
            print(f"{error.finding} What it held is made again.", file=sys.stderr)
        for record in cohorts:
            if faults := _damaged_shards(unit, record) + _damaged_saves(unit, record):
                lease.check()
                _reopen(unit, chains, record.members)
                print(checkpoints.go_back(unit, record, min(faults)), file=sys.stderr)
    finally:
        lease.release()


def _reopen(unit: UnitFolder, chains: dict[str, ChainRecord], members: Collection[str]) -> None:
    for name, record in chains.items():
        if record.finished is not None and any(r.member in members for r in record.requests):
            record.finished = None
            unit.write_chain(name, record)


def _damaged_shards(unit: UnitFolder, record: CohortRecord) -> list[Fault]:
    # Those of `--evaluate-saved` come last, so their faults lie past every save.
    paused = [(record.serial, path) for path in unit.paused_shard(record)]
    for serial, path in [*enumerate(unit.shards(record), 1), *paused]:
        try:
            read_shard(path)
        except DamagedFile as error:
            return [Fault(serial, error.finding)]
    return []


def _damaged_saves(unit: UnitFolder, record: CohortRecord) -> list[Fault]:
    if not exists(unit.checkpoints(record)):  # Deleted to free the disk. The metrics still hold.
        return []
    for save in record.saves:
        try:
            if save.keep or save is record.saves[-1]:
                checkpoints.verify(unit, record, save)
        except checkpoints.DamagedCheckpoint as error:
            return [Fault(save.serial, error.finding)]
    return []
