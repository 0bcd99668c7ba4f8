"""Making a run folder, or growing one. Whatever is refused is refused before any write."""

import shutil
import subprocess
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from emergence_jax import __version__
from emergence_jax.config.source import Source
from emergence_jax.config.sweep import Point, Sweep
from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import write_json
from emergence_jax.store.folder import FORMAT_VERSION, Folder
from emergence_jax.store.lease import Lease
from emergence_jax.store.run import Run
from emergence_jax.sweep import devices
from emergence_jax.training.member import Member, metric_names

CHAINS_PER_UNIT = 256

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy")
_FIRST_FILES = ("plan.json", "lease")  # All that a start which was cut short can leave.


def existing(path: Path) -> Folder | None:
    """The run in this folder, or None where a new one may start."""
    if path.is_file():
        raise UsageError(f"{path} is a file. Give a folder as --workdir.")
    found = [p.name for p in path.glob("[!.]*") if p.name not in _FIRST_FILES]
    if not found:
        return None
    if "config.json" not in found and "units" not in found:
        raise UsageError(f"{path} holds {found[0]} but no run. Give a new folder as --workdir.")
    return Folder.open(path)


def chains_of(sweep: Sweep) -> dict[str, Point]:
    chains: dict[str, Point] = {}
    for point in sweep.points:
        first = chains.setdefault(point.study.chain_id(point.position.seed), point)
        if first is not point:
            differ = [k for k in point.labels if point.labels[k] != first.labels.get(k)]
            raise UsageError(
                f"Two values of {', '.join(differ)} would train the very same members. Keep one."
            )
    return chains


def step_budget(point: Point) -> int:
    return getattr(getattr(point.study, "train", None), "steps", 0)


def check(path: Path, sweep: Sweep, chains: dict[str, Point], seeds: Collection[int]) -> None:
    """A run may gain seeds, axis values, cases and steps. It may lose or change nothing.

    The data of the new members of `seeds` is built on trial.
    """
    folder = existing(path)
    planned = {name: unit[name] for unit in (folder.plan if folder else []) for name in unit}
    if folder and any(
        name not in chains or step_budget(chains[name]) < old["steps"]
        for name, old in planned.items()
    ):
        raise UsageError(
            f"{path} holds a different run:\n{_differences(folder.header['config'], sweep)}\n"
            "A run can gain seeds, axis values and, under a constant learning rate, steps. For "
            "any other change give a new --workdir."
        )
    if folder:
        Run(path)  # It names a file that is missing.
    new = (
        point
        for name, point in chains.items()
        if name not in planned and point.position.seed in seeds
    )
    _try_members(member for point in new for member in point.study.preview(point.position.seed))


def _try_members(members: Iterable[Member]) -> None:
    """Some faults show only in a seed's data, or in the metrics that a task turns out to have."""
    built, rules = set(), set()
    for member in members:
        task, stop = member.task, member.train.stop
        new_rule = stop.reads and (type(task), stop) not in rules
        if new_rule or (task, member.data_seed) not in built:
            built.add((task, member.data_seed))
            data = task.build(member.data_seed)
        if new_rule:
            rules.add((type(task), stop))
            stop.check_metrics(metric_names(member, data))


def write_plan(
    path: Path,
    source: Source,
    sweep: Sweep,
    chains: dict[str, Point],
    units: int | None,
    hardware: str | None = None,
) -> None:
    """New chains get new units, so the old units replay exactly as they ran."""
    with Lease(path):
        folder = existing(path)
        groups = [list(unit) for unit in folder.plan] if folder else []
        planned = {name for group in groups for name in group}
        if not planned <= chains.keys():
            raise UsageError(f"Another process has just changed {path}. Run the command again.")
        new = [name for name in chains if name not in planned]
        count = min(units or -(-len(new) // CHAINS_PER_UNIT), len(new))
        groups += [new[i * len(new) // count : (i + 1) * len(new) // count] for i in range(count)]
        plan = [{name: _planned(chains[name]) for name in group} for group in groups]
        header = folder.header if folder else _first_header(source, hardware)
        header |= {"axes": sweep.axes, "config": sweep.merged(), "cases": sweep.cases}
        write_json(path / "plan.json", plan)
        write_json(path / "config.json", header)


def _planned(point: Point) -> dict[str, Any]:
    return {"labels": point.labels, "steps": step_budget(point), "extent": point.study.extent}


def _first_header(source: Source, hardware: str | None) -> dict[str, Any]:
    versions = {"emergence_jax": __version__} | {p: metadata.version(p) for p in _PACKAGES}
    return {
        "format_version": FORMAT_VERSION,
        "name": source.name,
        "size": source.size,
        "versions": versions,
        "git_commit": _git_commit(),
        "devices": hardware or devices.describe(),
    }


def _git_commit() -> str | None:
    """Of the checkout that this package runs from."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None


def _differences(old: dict[str, Any], sweep: Sweep) -> str:
    def plain(value: Any) -> Any:
        return [plain(v) for v in value] if isinstance(value, list | tuple) else value

    def shown(value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return text if len(text) < 60 else f"{text[:40]}…{text[-15:]}"

    new = {path: plain(value) for path, value in sweep.merged().items()}
    paths = [path for path in old if path in new and old[path] != new[path]]
    lines = [f"  {path}: {shown(old[path])} there, {shown(new[path])} here" for path in paths]
    return "\n".join(lines) or "  its cases differ, or the content of a file that a setting names"
