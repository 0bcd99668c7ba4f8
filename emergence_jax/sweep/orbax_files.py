"""Whole NumPy arrays to a folder and back, through Orbax."""

import logging
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from emergence_jax.errors import UsageError

_PLAIN_NAME = re.compile(r"[\w-]+(\.[a-z0-9]+)*", re.ASCII)
_SYNTAX = re.compile(r"[\[\]\\*?]|/\.\./")


def write(path: Path, arrays: dict[str, np.ndarray], metadata: dict[str, Any]) -> None:
    """Every host must call this, with the same path, or the others wait for ever. One writes."""
    if jax.process_count() > 1:
        _orbax().save(path, arrays, custom_metadata=metadata)
        return
    with _plain(path.parent) as folder, _this_host():
        _orbax().save(folder / path.name, arrays, custom_metadata=metadata)


def check_path(run: Path) -> None:
    """Several hosts must all give Orbax one path, so they cannot each use a link of their own."""
    if jax.process_count() > 1 and (found := _SYNTAX.search(str(run))):
        raise UsageError(
            f"On several hosts, a run's path cannot hold `{found[0]}`, as {run} does. "
            "Choose another --workdir."
        )


def read(path: Path) -> dict[str, np.ndarray]:
    """A host can do this alone."""
    with _plain(path.parent) as folder, _this_host():
        return {name: np.array(array) for name, array in _orbax().load(folder / path.name).items()}


@contextmanager
def _plain(folder: Path) -> Iterator[Path]:
    """The folder by a plain name: Orbax and TensorStore read `[`, `\\` and `..` as syntax."""
    if all(map(_PLAIN_NAME.fullmatch, folder.parts[1:])):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "checkpoints")
        link.symlink_to(folder, target_is_directory=True)
        yield link


def _this_host() -> Any:
    """A context in which Orbax waits for no other host."""
    # Orbax numbers hosts by their distributed id, which on a TPU pod is not `jax.process_index()`.
    me, context = _orbax().multihost.process_index(), _orbax().Context()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = me, {me}
    context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    return context


@cache
def _orbax() -> Any:
    from orbax.checkpoint import v1  # Slow to import.

    _hide_tracebacks()
    return v1


def _hide_tracebacks() -> None:
    """Orbax raises an error once, and prints it again for each array that was under way."""
    others = sys.unraisablehook

    def is_not_orbax(record: logging.LogRecord) -> bool:
        # A read that Orbax has left behind names only TensorStore, in its error.
        text = f"{record.pathname} {record.getMessage()} {record.exc_info}"
        return "orbax" not in text and "tensorstore" not in text

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            others(unraisable)

    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(is_not_orbax)
    sys.unraisablehook = hook
    warnings.filterwarnings("ignore", "coroutine 'Orbax.* was never awaited")
