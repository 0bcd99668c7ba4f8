"""Training and test examples whose tokens are words, from tables or from Python."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from emergence_jax.errors import UsageError
from emergence_jax.files.tables import Table, read_table

_TAG = re.compile(r"<[^<>]*>")
_LAST_TAG = re.compile(r"(<[^<>]*>)\s*(?:</a>)?$")


@dataclass(frozen=True)
class Examples:
    """Inputs of one length, kept by position. An unknown answer is the empty text."""

    names: Sequence[str]
    columns: Sequence[Sequence[str]]
    answers: Sequence[str]
    answer_name: str = "answer"
    table: Table | None = None

    @classmethod
    def of(cls, inputs: Iterable[Iterable[object]], answers: Iterable[object] = ()) -> Examples:
        """From rows of tokens, each of which counts as its `str`. A text is split at spaces."""
        rows = [row.split() if isinstance(row, str) else list(map(str, row)) for row in inputs]
        labels = ["" if answer is None else str(answer) for answer in answers] or [""] * len(rows)
        if not rows or len(labels) != len(rows):
            raise UsageError("Give at least one input, and one answer for each input or none.")
        return cls(*_by_position(rows, None), labels)

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, row: int) -> tuple[str, ...]:
        return tuple(column[row] for column in self.columns)

    def row_number(self, row: int) -> int:
        """The row's number in its file, or else its index."""
        return self.table.row_numbers[row] if self.table else row


def read_examples(
    train: str | Path,
    test: str | Path,
    *,
    inputs: Sequence[str] | None = None,
    answer: str | None = None,
) -> tuple[Examples, Examples]:
    """Reads two tables, or two files in the format of Chang et al.

    By default the answer is the training column `answer`, or else the last, and all others are
    the input. The test table's columns are matched by name, and it may lack the answer.
    """
    first = read_table(train, [*(inputs or ()), *([answer] if answer else ())])
    if _is_tagged(first) and not (inputs or answer):
        known = _from_tags(first)
    else:
        named = None if "answer" in (inputs or ()) else first.find("answer")
        default = len(first.header) - 1 if named is None else named
        target = first.index(answer) if answer else default
        others = [i for i in range(len(first.header)) if i != target]
        used = [first.index(name) for name in inputs] if inputs else others
        if not used or target in used or len(set(used)) < len(used):
            raise UsageError(
                f"{first.path} needs input columns, each used once, and another for the answer "
                f"(now {first.header[target]!r}). Name them with --inputs and --answer."
            )
        known = _from_columns(first, used, target)
    if "" in known.answers:
        raise UsageError(
            f"{first.where(known.answers.index(''))} has no answer. Fill it in or remove the row."
        )
    second = read_table(test, known.names)
    if _is_tagged(second) and not (inputs or answer):
        asked = _from_tags(second)
    else:
        asked = _from_columns(second, *_matching_columns(known, first, second))
    if len(asked.columns) != len(known.columns):
        raise UsageError(
            f"{second.where(0)} has {len(asked.columns)} input tokens, but the inputs of "
            f"{first.path} have {len(known.columns)}. Give two files of the same task."
        )
    return known, asked


def _matching_columns(known: Examples, train: Table, test: Table) -> tuple[list[int], int | None]:
    names = known.names
    if (text := _source_column(known, train)) and test.find(text) is not None:
        names = [text]
    if not any(test.find(name) is not None for name in names):  # other names: go by position
        width = len(test.header)
        if all(name in column for name, column in zip(test.header, known.columns, strict=False)):
            raise UsageError(f"{test.path} has no header. Add one: {','.join(names)}")
        if width == len(names) + 1 and test.find(known.answer_name) in (None, len(names)):
            return list(range(len(names))), len(names)
        if width == len(names) and test.find(known.answer_name) is None:
            return list(range(width)), None
    try:
        used = [test.index(name) for name in names]
    except UsageError as error:
        raise UsageError(
            f"{error} If that is no input of {train.path}, name those with --inputs and the answer "
            "with --answer."
        ) from None
    return used, test.find(known.answer_name)


def _source_column(known: Examples, train: Table) -> str | None:
    """The one column whose text was split into the input's tokens, if that is how they came."""
    stem = known.names[0].removesuffix("1")
    return stem if known.names[0] not in train.header and stem in train.header else None


def _from_columns(table: Table, used: Sequence[int], target: int | None) -> Examples:
    names: Sequence[str] = [table.header[table.index(table.header[i])] for i in used]
    columns: Sequence[Sequence[str]] = [table.filled(i) for i in used]
    if len(used) == 1:
        names, columns = _by_position([text.split() for text in columns[0]], table, names[0])
    if target is None:
        return Examples(names, columns, [""] * len(table), table=table)
    return Examples(names, columns, table.column(target), table.header[target], table)


def _is_tagged(table: Table) -> bool:
    return table.find("input_text") is not None and table.column("input_text")[0].startswith("<")


def _from_tags(table: Table) -> Examples:
    """`input_text` is like `<t_1><t_5><t_2>`. `target_text` ends with the answer and `</a>`."""
    texts = table.filled("input_text")
    rows = list(map(_TAG.findall, texts))
    if "".join(map("".join, rows)) != "".join(texts):
        for i, text in enumerate(texts):
            if _TAG.sub("", text).strip():
                raise UsageError(f"{table.where(i)}: {text!r} is not a run of <tokens>. Mend it.")
    answers = [""] * len(texts)
    if table.find("target_text") is not None:
        for i, (text, target) in enumerate(zip(texts, table.column("target_text"), strict=True)):
            if last := _LAST_TAG.search(target.removeprefix(text)):
                answers[i] = last[1] if last[1] != "</a>" else ""
    return Examples(*_by_position(rows, table), answers, table=table)


def _by_position(
    rows: Sequence[Sequence[str]], table: Table | None, stem: str = "x"
) -> tuple[Sequence[str], Sequence[Sequence[str]]]:
    lengths = list(map(len, rows))
    usual = max(dict.fromkeys(lengths), key=lengths.count)
    if lengths.count(usual) < len(rows):
        i = next(i for i, length in enumerate(lengths) if length != usual)
        raise UsageError(
            f"{table.where(i) if table else f'Input {i}'} has {lengths[i]} input tokens, but most "
            f"have {usual}. All inputs need the same length: mend the row or pad it."
        )
    return [f"{stem}{p + 1}" for p in range(usual)], list(zip(*rows, strict=True))
