"""Numeric settings by path: the values that they accept, and rules that tie them to a size."""

import contextlib
import dataclasses
import functools
import math
import re
import typing
from typing import Any, NamedTuple

from emergence_jax.errors import UsageError
from emergence_jax.settings import Rule, Settings, rule_of

_NUMBER = r"-?\d+(?:\.\d+)?"
_FOLLOWER = re.compile(
    rf"(\S+?) *~ *([\w.]+)(?: *\^ *({_NUMBER}))? +at +({_NUMBER})(?: +by +([1-9]\d*))?"
)
_MOST_WHOLE, _WIDEST = 2**22, 1000  # Of a range that the config leaves open.
_FARTHEST = 64  # From a whole number to one that the other settings allow.


class Follower(NamedTuple):
    """`train.batch_size ~ task.n^2 at 20 by 32`: it grows as n², has its configured value at
    n = 20, and is rounded to a multiple of 32.
    """

    path: str
    size: str
    power: float
    at: float
    multiple: int

    @classmethod
    def parse(cls, text: str) -> "Follower":
        if not (match := _FOLLOWER.fullmatch(text.strip())) or float(match[4]) <= 0:
            raise UsageError(
                f"follow holds {text!r}. Write it like 'model.width ~ task.n^0.5 at 20': the "
                "width grows as that power, and has its configured value at n = 20."
            )
        return cls(match[1], match[2], float(match[3] or 1), float(match[4]), int(match[5] or 0))

    def value(self, settings: Settings, size: float) -> Any:
        start, factor = value_at(settings, self.path), (size / self.at) ** self.power
        if isinstance(start, tuple):
            return tuple(end * factor for end in start)
        if self.multiple:
            return max(round(start * factor / self.multiple), 1) * self.multiple
        return nearest(settings, self.path, start * factor)


def value_at(settings: Settings, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), settings)


def numeric(settings: Settings, prefix: str = "") -> dict[str, tuple[type, Rule]]:
    """The type and the rule of each setting that holds one number, by its path."""
    found: dict[str, tuple[type, Rule]] = {}
    hints = typing.get_type_hints(type(settings))
    for field in dataclasses.fields(settings):
        if isinstance(value := getattr(settings, field.name), Settings):
            found |= numeric(value, f"{prefix}{field.name}.")
        for kind in (int, float):
            if hints[field.name] in (kind, kind | None):
                found[prefix + field.name] = kind, rule_of(field)
    return found


def nearest(settings: Settings, path: str, value: float) -> Any:
    """The nearest value that the setting accepts. A width, say, is a multiple of the heads."""
    section, _, name = path.rpartition(".")
    owner = value_at(settings, section)
    kind, rule = numeric(owner)[name]
    around = range(round(value) - _FARTHEST, round(value) + _FARTHEST + 1)
    for candidate in sorted(around, key=lambda x: abs(x - value)) if kind is int else [value]:
        if candidate > 0 and _within(rule, candidate):
            with contextlib.suppress(UsageError):
                dataclasses.replace(owner, **{name: candidate}).check()
                return candidate
    dataclasses.replace(owner, **{name: kind(value)}).check()  # It may name the cause.
    raise UsageError(f"{path} cannot be {value:g}. Change threshold.between or follow.")


def whole_range(settings: Settings, path: str) -> tuple[float, float]:
    """The positive values that a setting accepts, as far as a search would go."""
    (kind, rule), own = numeric(settings)[path], value_at(settings, path) or 1
    low, high = (1, _MOST_WHOLE) if kind is int else (own / _WIDEST, own * _WIDEST)
    # A share that is nearly all would leave nothing to test on.
    below = math.inf if rule.below is None else 0.95 * rule.below
    above = 0 if rule.above is None else 1.05 * rule.above
    return max(low, rule.at_least or 0, above), min(high, rule.at_most or math.inf, below)


def _within(rule: Rule, value: float) -> bool:
    return not (
        (rule.at_least is not None and value < rule.at_least)
        or (rule.above is not None and value <= rule.above)
        or (rule.at_most is not None and value > rule.at_most)
        or (rule.below is not None and value >= rule.below)
    )
