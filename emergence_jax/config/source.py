"""Finding a config and reading it into settings by dotted path."""

import difflib
import inspect
import sys
import traceback
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files.text import read_text
from emergence_jax.settings import digest

SIZES = ("smoke", "plain", "paper")


@dataclass(frozen=True)
class Source:
    name: str
    size: str
    values: dict[str, Any]


def shipped() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped_configs"
    folder = in_wheel if in_wheel.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def read(config: str) -> Source:
    """`config` is a path or a shipped name, and may end in a size such as `:smoke`."""
    where, colon, size = config.rpartition(":")
    if not colon or Path(config).is_file() or not size.isidentifier():
        where, size = config, "plain"
    if size not in SIZES:
        raise UsageError(f"{config}: the size {size!r} is none of {', '.join(SIZES)}.")
    path = Path(where).expanduser()
    if not path.is_file():
        known = shipped()
        if where not in known:
            raise UsageError(
                f"There is no config {where!r}. {suggestion(path.stem, known)}"
                f"Give a Python file or one of: {', '.join(known)}."
            )
        path = known[where]
    return Source(path.stem, size, flatten(_run(path, size)))


def extend(name: str, size: str) -> Any:
    """A shipped config as its file returns it, for another to start from."""
    return _run(shipped()[name], size)


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in (config.to_dict() if hasattr(config, "to_dict") else config).items():
        if isinstance(value, Mapping) or hasattr(value, "to_dict"):
            if prefix == "cases." and "." in str(key):
                raise UsageError(f"The case {key!r} has a dot, which splits a path. Rename it.")
            inner = flatten(value, f"{prefix}{key}.")
            # A case that changes nothing is still a case.
            values |= inner or ({f"{prefix}{key}.": None} if prefix == "cases." else {})
        else:
            values[f"{prefix}{key}"] = value
    return values


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    same_end = [k for k in known if k.rpartition(".")[2] == word.rpartition(".")[2]]
    close = same_end or difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}? " if close else ""


def _run(path: Path, size: str) -> Any:
    module = types.ModuleType(f"emergence_config_{digest(str(path.resolve()))}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # Dataclasses that a config defines look it up.
    text = read_text(path)
    try:
        exec(compile(text, module.__file__, "exec"), vars(module))
        if not callable(get_config := getattr(module, "get_config", None)):
            raise UsageError(f"{path} defines no function get_config(size).")
        takes_size = bool(inspect.signature(get_config).parameters)
        if size != "plain" and not takes_size:
            raise UsageError(f"{path} has no sizes: its get_config takes no argument.")
        config = get_config(size) if takes_size else get_config()
    except UsageError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == module.__file__]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise UsageError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    if not isinstance(config, Mapping) and not hasattr(config, "to_dict"):
        raise UsageError(f"get_config in {path} must return a ConfigDict, not {config!r}.")
    return config
