"""Checking one setting's value against its type and rule. A list of values is an axis."""

import math
import numbers
import operator
import re
import typing
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.settings import Rule

MAX_CHAINS = 100_000

_BOUNDS = (
    ("at_least", operator.ge),
    ("above", operator.gt),
    ("at_most", operator.le),
    ("below", operator.lt),
)
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


class Flag(str):
    """A value as it was typed on the command line."""


@dataclass(frozen=True)
class Field:
    path: str
    hint: Any
    rule: Rule

    def read(self, value: Any) -> Any:
        """The checked value, or for an axis the list of them."""
        value = self._parse(value) if isinstance(value, Flag) else value
        if isinstance(value, np.ndarray | range):
            self._check_length(len(value))
            value = np.asarray(value).tolist()
        if not isinstance(value, list):
            return self._one(value)
        if self._is_tuple and not any(isinstance(v, tuple | list) for v in value):
            return self._one(tuple(value))
        values = [self._one(v) for v in value]
        if not values:
            raise UsageError(f"{self.path} is an empty list. Give it at least one value.")
        if len(set(values)) < len(values):
            twice = next(v for i, v in enumerate(values) if v in values[:i])
            raise UsageError(f"{self.path} lists {twice} twice. List each value once.")
        return values

    @property
    def _optional(self) -> bool:
        return type(None) in typing.get_args(self.hint)

    @property
    def _type(self) -> Any:
        either = self._optional or self.takes_function
        return typing.get_args(self.hint)[0] if either else self.hint

    @property
    def takes_function(self) -> bool:
        kinds = typing.get_args(self.hint)
        return any((typing.get_origin(kind) or kind) is Callable for kind in kinds)

    @property
    def _is_tuple(self) -> bool:
        return typing.get_origin(self._type) is tuple

    @property
    def _element(self) -> type:
        return typing.get_args(self._type)[0] if self._is_tuple else self._type

    def _parse(self, text: str) -> Any:
        text = str(text)
        if self._optional and text.strip().lower() == "none":
            return None
        if self._is_tuple:
            groups = re.findall(r"[(\[]([^()\[\]]*)[)\]]", text)
            if not groups or re.sub(r"[(\[][^()\[\]]*[)\]]", "", text).strip(", "):
                raise UsageError(f"{self.path} is a tuple, which takes brackets: '({text})'.")
            tuples = [tuple(self._words(g.rstrip(", "))) if g.strip() else () for g in groups]
            return tuples if len(tuples) > 1 else tuples[0]
        if self._element is str and not self.rule.choices:  # Free text is never split.
            return text
        values = self._words(text.strip().removeprefix("[").removesuffix("]"))
        return values if len(values) > 1 else values[0]

    def _words(self, text: str) -> list[Any]:
        values: list[Any] = []
        for word in (word.strip().strip("'\"") for word in text.split(",")):
            if span := re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", word):
                first, last = int(span[1]), int(span[2])
                if last < first:
                    raise UsageError(f"{self.path}: {word} is empty. Write {last}..{first}.")
                self._check_length(len(values) + last - first + 1)
                values += range(first, last + 1)
            else:
                values.append(word if self._element is str else _literal(word))
        return values

    def _check_length(self, length: int) -> None:
        if length > MAX_CHAINS:
            raise UsageError(
                f"{self.path} has {length:,} values, and a sweep is limited to {MAX_CHAINS:,} "
                "combinations. Split it into several runs."
            )

    def _one(self, value: Any) -> Any:
        if value is None and self._optional:
            return None
        if self._element is int and value in self.rule.choices:  # A word in place of a number.
            return value
        if self.takes_function and callable(value) and isinstance(value, Hashable):
            return value
        if not self._is_tuple:
            return self._scalar(value)
        if not isinstance(value, tuple | list):
            raise UsageError(f"{self.path} must be a tuple, not {value!r}.")
        return tuple(map(self._scalar, value))

    def _scalar(self, value: Any) -> Any:
        kind, rule = self._element, self.rule
        if kind in (int, float):
            real = isinstance(value, numbers.Real) and not isinstance(value, bool)
            fits = real and abs(value) < 1e300 and (kind is float or value == math.floor(value))
        else:
            fits = isinstance(value, kind)
        if not fits:
            raise UsageError(f"{self.path} must be {_NOUNS.get(kind, kind)}, not {value!r}.")
        value = kind(value) if kind in _NOUNS else value
        for name, holds in _BOUNDS:
            if (bound := getattr(rule, name)) is not None and not holds(value, bound):
                words = name.replace("_", " ")
                raise UsageError(f"{self.path} must be {words} {bound:,}, not {value:,}.")
        if rule.traced and kind is int and abs(value) >= 2**31:
            raise UsageError(f"{self.path} must be below {2**31:,}, not {value:,}.")
        if kind is str and rule.choices and value not in rule.choices:
            choices = ", ".join(rule.choices) + (" or a function" if self.takes_function else "")
            raise UsageError(f"{self.path} must be one of {choices}, not {value!r}.")
        return value


def _literal(word: str) -> Any:
    for read in (int, float):
        try:
            return read(word)
        except ValueError:
            pass
    return {"true": True, "false": False, "none": None}.get(word.lower(), word)
