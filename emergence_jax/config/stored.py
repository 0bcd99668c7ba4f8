"""A run's stored settings as a config. A user's code comes only from a file that they name."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from emergence_jax.config import source as sources
from emergence_jax.config.kinds import KINDS
from emergence_jax.config.source import Source
from emergence_jax.errors import UsageError
from emergence_jax.settings import stored
from emergence_jax.store.folder import Folder

Definitions = Mapping[str, Any]  # Classes and functions, by the name that config.json has for them.

_KIND_SETTINGS = ("task.kind", "model.kind", "optimizer.kind")
_FUNCTION = re.compile(r"\w+\(\)")


def stored_source(folder: Folder, definitions: Definitions) -> Source:
    header = folder.header
    values = {"seeds": header["config"]["seeds"], **header["page"]}
    for case, settings in header["cases"].items():
        prefix = f"cases.{case}." if case else ""
        values |= {prefix + path: value for path, value in settings.items()}
    require_definitions(folder, values, definitions)
    values = with_definitions(values, definitions)
    return Source(header["name"], header["size"], values, copies=copies_in(folder))


def require_definitions(
    folder: Folder, settings: Mapping[str, Any], definitions: Definitions
) -> None:
    if missing := undefined_names(settings, definitions):
        raise UsageError(
            f"{folder.path} was made with {', '.join(missing)}, and a run holds no code. Add "
            "--config FILE, with the file that defines your classes and functions as they were."
        )


def copies_in(folder: Folder) -> dict[str, dict[str, str]]:
    """For each setting that names files, where each is to be read now."""
    return {
        path: {given: str(folder.path / copy) for given, copy in copies.items()}
        for path, copies in folder.header.get("files", {}).items()
    }


def undefined_names(settings: Mapping[str, Any], definitions: Definitions) -> list[str]:
    """The user's classes and functions that a run's settings name, and `definitions` lack."""
    named = (v for path, value in settings.items() for v in _items(value) if _is_code(path, v))
    return [name for name in dict.fromkeys(named) if name not in definitions]


def with_definitions(values: Mapping[str, Any], definitions: Definitions) -> dict[str, Any]:
    def defined(path: str, value: Any) -> Any:
        if isinstance(value, list):
            return [defined(path, item) for item in value]
        return definitions.get(value, value) if _is_code(path, value) else value

    return {path: defined(path, value) for path, value in values.items()}


def definitions_in(config: str | None, size: str, snapshot: Path | None = None) -> Definitions:
    """Executes a config or script, or an earlier `snapshot` of it."""
    if config is None:
        return {}
    path, named_size = sources.locate(config)
    module = sources.load(path, snapshot)
    found = [value for value in vars(module).values() if isinstance(value, type | FunctionType)]
    if hasattr(module, "get_config"):
        settings = sources.flatten(sources.config_of(module, named_size or size))
        found += [item for value in settings.values() for item in _items(value) if callable(item)]
    return {v.__name__ if isinstance(v, type) else stored(v): v for v in found}


def as_json(value: Any) -> Any:
    """As it is read back: a tuple becomes a list."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _is_code(path: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if path.endswith(_KIND_SETTINGS):
        return value not in KINDS
    return bool(_FUNCTION.fullmatch(value))


def _items(value: Any) -> Iterator[Any]:
    yield from value if isinstance(value, list) else [value]
