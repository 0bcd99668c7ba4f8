"""Compiled programs on disk, which later runs and other processes share."""

import os
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import jax

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")


def cache_folder() -> Path:
    """All that this package keeps for a user, outside their runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "emergence_jax"


@cache
def switch_on() -> None:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    # XLA's own caches end the process when a write fails, as it may in a folder that tasks share.
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    show = warnings.showwarning

    def drop_unreadable(message: Any, *details: Any, **more: Any) -> None:
        """JAX only warns of an entry that a kill has cut short, and never writes over it."""
        if not (program := _UNREADABLE.match(str(message))):
            return show(message, *details, **more)
        folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
        for entry in folder.glob(f"{program[1]}-*") if os.access(folder, os.W_OK) else ():
            entry.unlink(missing_ok=True)

    warnings.showwarning = drop_unreadable
