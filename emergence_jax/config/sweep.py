"""A config, checked once: a frozen study for each case, point of the axes and seed."""

import dataclasses
import importlib
import itertools
import math
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from emergence_jax.config.source import Source, suggestion
from emergence_jax.config.values import MAX_CHAINS, Field
from emergence_jax.errors import UsageError
from emergence_jax.settings import Rule, Settings, rule_of
from emergence_jax.store.folder import Labels
from emergence_jax.studies import KINDS, STUDIES
from emergence_jax.studies.study import Position, Study
from emergence_jax.training.member import MAX_SEED

_SEEDS = Field("seeds", int, Rule(at_least=0, at_most=MAX_SEED))
_SHARED = ("seeds", "study")  # No case has its own.
_OPEN = ("task.", "model.")  # The sections that take a `kind`.


@dataclass(frozen=True)
class Point:
    """One chain."""

    study: Study
    position: Position
    labels: Labels


@dataclass(frozen=True)
class Sweep:
    study: str
    seeds: list[int]
    axes: list[str]
    points: list[Point]
    cases: dict[str, dict[str, Any]]  # Every setting of each case. Without cases, the one is "".

    def merged(self) -> dict[str, Any]:
        """Every setting by path. One that has several values is the list of them."""
        merged: dict[str, Any] = {"study": self.study, "seeds": self.seeds}
        for path in dict.fromkeys(path for values in self.cases.values() for path in values):
            own = (values[path] for values in self.cases.values() if path in values)
            distinct = list(dict.fromkeys(v for x in own for v in _as_list(x)))
            merged[path] = distinct if len(distinct) > 1 or path in self.axes else distinct[0]
        return merged


def resolve(source: Source, flags: Mapping[str, Any], precision: str = "auto") -> Sweep:
    """Flags beat cases, and cases beat the rest of the file. `precision` stands in for "auto"."""
    base, cases = _split_cases(source.values)
    flags, case_flags = _split_cases(flags)
    for name in [*case_flags, *(chosen := _names(flags.pop("cases", None), cases))]:
        if name not in cases:
            known = f"The cases are: {', '.join(cases)}" if cases else "This config has none"
            raise UsageError(f"There is no case {name!r}. {known}.")
    study, kind = _study(flags.pop("study", None) or base.get("study", "grid"))
    seeds = _as_list(_SEEDS.read(_untupled(flags.pop("seeds", base.get("seeds", [0])))))
    base = {path: value for path, value in base.items() if path not in _SHARED}

    resolved = {}
    for name in chosen or [""]:
        own = cases.get(name, {}) | flags | case_flags.get(name, {})
        resolved[name] = _read_case(kind, base, own, precision)
    axes = list(dict.fromkeys(p for v, _ in resolved.values() for p in v if isinstance(v[p], list)))
    count = sum(math.prod(len(_as_list(x)) for x in v.values()) for v, _ in resolved.values())
    if count * len(seeds) > MAX_CHAINS:
        raise UsageError(
            f"The axes and seeds make {count * len(seeds):,} chains of members, and a sweep is "
            f"limited to {MAX_CHAINS:,}. Split it into several runs."
        )
    points = [
        point
        for name, (values, classes) in resolved.items()
        for point in _points(name, values, classes, axes, seeds)
    ]
    settings = {name: values for name, (values, _) in resolved.items()}
    return Sweep(study, seeds, ["case"] * bool(cases) + axes, points, settings)


def _points(
    case: str, values: dict[str, Any], classes: dict[str, type], axes: list[str], seeds: list[int]
) -> Iterator[Point]:
    own_axes = {path: value for path, value in values.items() if isinstance(value, list)}
    for combination in itertools.product(*own_axes.values()):
        at = values | dict(zip(own_axes, combination, strict=True))
        study = _build(classes, at, "")
        labels = {"case": case} if case else {}
        labels |= {p: str(at[p]) if isinstance(at[p], tuple) else at[p] for p in axes if p in at}
        for seed in seeds:
            yield Point(study, Position(seed, seeds, own_axes), {"seed": seed} | labels)


def _read_case(
    study: type, base: dict[str, Any], own: dict[str, Any], precision: str
) -> tuple[dict[str, Any], dict[str, type]]:
    """Every setting's checked value, defaults included, and the class of every section."""
    fields, defaults, classes = _schema(study, base | own)
    # A case that picks another kind of model leaves the first kind's settings behind.
    left_behind = _schema(study, base)[0].keys() - fields.keys() - own.keys()
    values = {f"{p}kind": _kind_name(kind) for p, kind in classes.items() if p in _OPEN} | defaults
    for path, value in (base | own).items():
        if path in fields:
            values[path] = fields[path].read(value)
        elif path in _SHARED:
            raise UsageError(f"All cases share one value of {path}. Set it outside them.")
        elif path not in left_behind and path not in values:
            known = [*values, *_SHARED]
            group = [k for k in known if k.rpartition(".")[0] == path.rpartition(".")[0]]
            inner = [k for k in known if k.startswith(f"{path}.")]
            mend = (
                suggestion(path, known) or f"The settings are {', '.join(inner or group or known)}."
            )
            raise UsageError(f"There is no setting {path}. {mend.strip()}")
    if values.get("train.precision") == "auto":
        values["train.precision"] = precision
    elif "auto" in _as_list(values.get("train.precision")):
        raise UsageError("train.precision cannot list auto. Write float32,bfloat16.")
    steps = _as_list(values.get("train.steps"))
    if len(steps) > 1 and 0 in _as_list(values["optimizer.cooldown"]):
        raise UsageError(
            "train.steps cannot be an axis under a constant learning rate: a shorter run is the "
            f"start of a longer one. Train {max(steps)} steps and read the earlier ones."
        )
    return values, classes


def _schema(
    kind: type, values: Mapping[str, Any], prefix: str = ""
) -> tuple[dict[str, Field], dict[str, Any], dict[str, type]]:
    fields: dict[str, Field] = {}
    defaults: dict[str, Any] = {}
    classes = {prefix: kind}
    hints = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        path, hint = prefix + field.name, hints[field.name]
        if isinstance(hint, type) and issubclass(hint, Settings):
            chosen = values.get(f"{path}.kind") if f"{path}." in _OPEN else None
            inner = _section_class(path, chosen, field.default_factory, hint)
            for whole, part in zip(
                (fields, defaults, classes), _schema(inner, values, f"{path}."), strict=True
            ):
                whole.update(part)  # type: ignore[attr-defined]
        elif field.default is dataclasses.MISSING:
            raise UsageError(f"{kind.__name__}.{field.name} needs a default: use `setting(…)`.")
        else:
            fields[path], defaults[path] = Field(path, hint, rule_of(field)), field.default
            if hint is float:
                defaults[path] = float(field.default)
    return fields, defaults, classes


def _section_class(path: str, chosen: Any, default: Any, base: type) -> type:
    if chosen is None or chosen == _kind_name(default):
        return default
    if isinstance(chosen, str) and chosen in KINDS:
        module, name = KINDS[chosen].split(":")
        chosen = getattr(importlib.import_module(module), name)
    if not (isinstance(chosen, type) and issubclass(chosen, base)):
        raise UsageError(
            f"{path}.kind is {chosen!r}, which is no {base.__name__}. Give one name "
            f"({', '.join(KINDS)}) or class that is. To compare kinds, use cases."
        )
    if missing := ", ".join(sorted(getattr(chosen, "__abstractmethods__", ()))):
        raise UsageError(f"{path}.kind: {chosen.__name__} still needs {missing}.")
    if any(isinstance(value, dataclasses.Field) for value in vars(chosen).values()):
        raise UsageError(f"{path}.kind: put @dataclass(frozen=True) above {chosen.__name__}.")
    return chosen


def _kind_name(kind: type) -> str:
    names = {target: name for name, target in KINDS.items()}
    return names.get(f"{kind.__module__}:{kind.__name__}", kind.__name__)


def _study(chosen: Any) -> tuple[str, type]:
    if isinstance(chosen, type) and issubclass(chosen, Study):
        return chosen.__name__, chosen
    if not isinstance(chosen, str) or chosen not in STUDIES:
        raise UsageError(f"study is {chosen!r}, which is none of {', '.join(STUDIES)}.")
    module = importlib.import_module(f"emergence_jax.studies.{chosen}")
    return str(chosen), getattr(module, STUDIES[chosen])


def _build(classes: dict[str, type], values: dict[str, Any], prefix: str) -> Any:
    arguments = {
        field.name: values[path] if path in values else _build(classes, values, f"{path}.")
        for field in dataclasses.fields(classes[prefix])
        for path in [prefix + field.name]
    }
    settings = classes[prefix](**arguments)
    settings.check()
    return settings


def _split_cases(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    rest: dict[str, Any] = {}
    cases: dict[str, dict[str, Any]] = {}
    for path, value in values.items():
        if path.startswith("cases."):
            name, _, inner = path.removeprefix("cases.").partition(".")
            cases.setdefault(name, {}).update({inner: value} if inner else {})
        else:
            rest[path] = value
    return rest, cases


def _names(chosen: Any, cases: Mapping[str, Any]) -> list[str]:
    if isinstance(chosen, str):
        return [name.strip() for name in chosen.split(",")]
    return list(cases if chosen is None else chosen)


def _untupled(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
