"""Finding a unit's damaged files, so that what they held is trained again. Nothing is deleted."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from emergence_jax.store.folder import CohortRecord, DamagedFile, UnitFolder, exists, set_aside
from emergence_jax.store.lease import Lease
from emergence_jax.store.shards import read_shard, read_shards
from emergence_jax.sweep import checkpoints


class Fault(NamedTuple):
    serial: int  # Of the first save that must go.
    finding: str


def repair(unit: UnitFolder, chains: Sequence[str]) -> None:
    """A unit that another process is training is left to it."""
    if not exists(unit.path) or not (lease := Lease(unit.path)).acquire():
        return
    try:
        for name in chains:
            try:
                unit.chain(name)
            except DamagedFile as error:
                unit.chain_path(name).rename(set_aside(unit.run, name) / f"{name}.json")
                print(f"{error.finding} It is made again.", file=sys.stderr)
        for record in unit.cohorts():
            if faults := _damaged_shards(unit, record) + _damaged_saves(unit, record):
                lease.check()
                go_back(unit, chains, record, min(faults))
    finally:
        lease.release()


def go_back(unit: UnitFolder, chains: Sequence[str], record: CohortRecord, fault: Fault) -> None:
    """Call with the unit's lease."""
    for name in chains:  # First, so that no kill leaves a finished chain with unfinished members.
        chain = unit.intact_chain(name)
        if chain and chain.done and chain.members.keys() & record.members:
            chain.done = False
            unit.write_chain(name, chain)
    print(checkpoints.go_back(unit, record, fault), file=sys.stderr)


def _damaged_shards(unit: UnitFolder, record: CohortRecord) -> list[Fault]:
    # Those of `--evaluate-saved` come last, so their faults lie past every save.
    for serial, path in enumerate(unit.shards(record), 1):
        try:
            read_shard(path)
        except DamagedFile as error:
            return [Fault(serial, error.finding)]
    try:
        read_shards(filter(exists, unit.paused_shard(record)))
    except DamagedFile as error:
        return [Fault(record.serial, error.finding)]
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
