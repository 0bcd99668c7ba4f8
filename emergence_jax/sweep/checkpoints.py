"""Cohorts' states on disk, through Orbax. Row i of each array belongs to the record's member i."""

import shutil
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.store.folder import CohortRecord, Folder, Save, UnitFolder
from emergence_jax.training.packing import Packed, unpack

Arrays = dict[str, np.ndarray]


class DamagedCheckpoint(UsageError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"The checkpoint {path} is damaged or missing.")
        self.serial = int(path.name)


def save(unit: UnitFolder, record: CohortRecord, serial: int, arrays: Arrays) -> int:
    """Writes a checkpoint that no record names yet, and gives its checksum."""
    folder = unit.checkpoints(record)
    if unit.writes:
        prune(unit, record)  # Orbax refuses to write over what a killed process has left.
        folder.mkdir(parents=True, exist_ok=True)
    orbax, _ = _orbax()
    # Every host must call this, or the first waits for ever. Only the first writes NumPy arrays.
    orbax.save(folder / str(serial), arrays, custom_metadata={"members": record.members})
    return _checksum(arrays)


def load(unit: UnitFolder, record: CohortRecord, save: Save) -> Arrays:
    path = unit.checkpoints(record) / str(save.serial)
    orbax, context = _orbax()
    try:
        with context:
            arrays = {name: np.array(array) for name, array in orbax.load(path).items()}
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        raise DamagedCheckpoint(path) from error
    if _checksum(arrays) != save.checksum:
        raise DamagedCheckpoint(path)
    return arrays


def prune(unit: UnitFolder, record: CohortRecord) -> None:
    """Deletes the checkpoints that the record does not name."""
    named = {str(save.serial) for save in record.saves}
    for path in unit.checkpoints(record).glob("*") if unit.writes else ():
        if path.name not in named:
            shutil.rmtree(path, ignore_errors=True)


def weights_in(unit: UnitFolder, record: CohortRecord, member: str, step: int | None) -> Any:
    row = record.members.index(member)
    begun = [save for save in record.saves if save.statuses[row] != "waiting"]
    if not begun:
        raise UsageError(f"Member {member} is still waiting for its turn, and has no weights yet.")
    saves = [save for save in begun if step in (None, save.steps[row])]
    if not saves:
        steps = ", ".join(map(str, sorted({save.steps[row] for save in begun})))
        raise UsageError(
            f"Member {member} has no weights saved at step {step}, only at {steps}. "
            "train.keep_steps says which steps a run keeps."
        )
    return params_in(load(unit, record, saves[-1]), record, member)


def params_in(arrays: Arrays, record: CohortRecord, member: str) -> Any:
    row = record.members.index(member)
    packed = Packed(*(arrays[f"weights_{part}"][row] for part in Packed._fields))
    return unpack(packed, record.layout)


def load_weights(run: Path | str, member: str, step: int | None = None) -> Any:
    """One member's weights as a Flax parameter tree, at a saved step or at its last."""
    for unit in Folder.open(run).units:
        for record in unit.cohorts():
            if member in record.members and record.saves:
                return weights_in(unit, record, member, step)
    raise UsageError(f"{run} has no saved member {member!r}. Its members.csv lists them.")


def _checksum(arrays: Arrays) -> int:
    """Of the names, shapes and types too, since Orbax checks none of them."""
    value = 0
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), value)
        value = zlib.crc32(np.ascontiguousarray(array).data, value)
    return value


def _orbax() -> tuple[Any, AbstractContextManager[Any]]:
    from orbax.checkpoint import v1  # Slow to import.

    # The arrays are whole and on the host, so this host need not wait for any other.
    me, context = jax.process_index(), v1.Context()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = me, {me}
    context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    return v1, context
