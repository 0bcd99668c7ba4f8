"""Finding the run in a folder, and writing a plan into it. The write of config.json commits."""

import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from emergence_jax.config.source import Source
from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import write_json
from emergence_jax.runner import copies, fingerprints
from emergence_jax.runner.plan import ON_SLURM, Plan
from emergence_jax.store.folder import FORMAT_VERSION, Folder, exists
from emergence_jax.store.lease import Lease
from emergence_jax.store.run import Run
from emergence_jax.sweep import devices
from emergence_jax.version import VERSION

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy")
# All that a start which was cut short can leave.
_FIRST_FILES = ("plan.json", "lease", "files", fingerprints.FILE)


def existing(path: Path) -> Folder | None:
    """The run in this folder, or None where a new one may start."""
    if not exists(path):
        return None
    if not path.is_dir():
        raise UsageError(f"{path} is a file. Give a folder as --workdir.")
    names = sorted(entry.name for entry in path.iterdir() if entry.name[0] != ".")
    if "config.json" in names or "units" in names:
        return Folder.open(path)
    if found := [name for name in names if name not in _FIRST_FILES or "lease" not in names]:
        raise UsageError(f"{path} holds {found[0]} but no run. Give a new folder as --workdir.")
    return None


def is_blank(run: Run) -> bool:
    """Whether a failed start has left it, so that the corrected command may take it over."""
    return not (
        run.damage
        or run.header["devices"].startswith(ON_SLURM)
        or any(cohort.saves for cohort in run.cohorts)
        or any(record.finished is not None for record in run.chains.values())
        or any(Lease(unit.path).is_held() for unit in run.folder.units)
    )


def commit(path: Path, run: Run | None, plan: Plan, source: Source, facts: dict[str, Any]) -> None:
    """Call with the folder's lease. Without a `run`, what a failed start has left is cleared.

    `facts` go into config.json. Its `devices` stay those of the first start.
    """
    header: dict[str, Any]
    if run:
        run.folder.upgrade()
        header = run.header | {"format_version": FORMAT_VERSION}
        facts = {name: value for name, value in facts.items() if name != "devices"}
    else:
        for table in [path / "members.csv", *path.glob("tables/*.csv")]:
            table.unlink(missing_ok=True)
        if exists(path / "units"):
            shutil.rmtree(path / "units")
        header = _first_header(source)
    header |= plan.header | facts
    known = header.get("files", {})
    if not run and source.copies:  # A blank run is resumed with other settings.
        known = Folder.open(path).header["files"]
    if files := copies.keep(path, plan.chains.values(), known):
        header["files"] = files
    units = [{name: {"labels": p.labels} for name, p in unit.items()} for unit in plan.units]
    if not run or run.folder.damage or units != run.folder.plan:
        write_json(path / "plan.json", units)
    if not run or header != run.header:
        write_json(path / "config.json", header)


def _first_header(source: Source) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "name": source.name,
        "size": source.size,
        "versions": {"emergence_jax": VERSION} | {p: metadata.version(p) for p in _PACKAGES},
        "git_commit": _git_commit(),
        "devices": devices.describe(),
    }


def _git_commit() -> str | None:
    """Of the checkout that this package runs from."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None
