"""A run's own copy of each file that a setting names, so that it can go on without the original."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from emergence_jax.experiment.point import Point
from emergence_jax.files.atomic import atomic
from emergence_jax.settings import sections, with_values

MAX_BYTES = 100 * 10**6  # Of a larger file, only the absolute path is kept.

Copies = dict[str, dict[str, str]]  # By setting and then by its value: a path within the run.


def keep(run: Path, points: Iterable[Point], known: Copies) -> Copies:
    """Copies the files that are not `known` yet, and gives all."""
    copies = {setting: dict(files) for setting, files in known.items()}
    for setting, given, file in _named_files(points):
        kept = copies.get(setting, {}).get(given)
        if file.is_relative_to(run / "files") or (kept and (run / kept).exists()):
            continue
        place = file if file.stat().st_size > MAX_BYTES else _copy(run, file)
        copies.setdefault(setting, {})[given] = place.as_posix()
    return copies


def _copy(run: Path, file: Path) -> Path:
    # Under its own name, whose suffix says how to read it.
    place = Path("files", hashlib.sha256(file.read_bytes()).hexdigest()[:8], file.name)
    with atomic(run / place) as scratch:
        shutil.copyfile(file, scratch)
    return place


def _named_files(points: Iterable[Point]) -> Iterator[tuple[str, str, Path]]:
    experiments = {point.experiment for point in points}
    for prefix, section in {pair for one in experiments for pair in sections(one)}:
        contents = section.files()
        for name in contents:
            given = getattr(section, name, None)
            if not isinstance(given, str) or not os.path.isfile(os.path.expanduser(given)):  # noqa: PTH111, PTH113 (`Path` raises on odd text)
                continue
            file = Path(given).expanduser().absolute()
            # A shipped name may also be that of some other file.
            if with_values(section, {name: str(file)}).files() == contents:
                yield prefix + name, given, file
