"""Telling a table's header from the title above it and the data below it."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from emergence_jax.errors import UsageError
from emergence_jax.files.numbers import parse_number
from emergence_jax.files.text import folded

_MOST_TITLES = 10
_UNLIKELY = 0.01

_log = logging.getLogger(__name__)


class Row(NamedTuple):
    """A row that is not blank, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)


def find_header(rows: list[Row], prose: set[int], expected: Collection[str], path: Path) -> int:
    """The index of the header: the row with the `expected` names, or the first that is no title.

    `prose` has the lines that are written as sentences are, with a space after the separator.
    """
    counts = Counter(row.extent for row in rows)
    width = max(counts, key=lambda extent: (extent > 1, counts[extent], extent))
    full = [i for i, row in enumerate(rows) if row.extent >= width and not _is_alone(row, width)]
    if len(names := set(map(folded, expected))) > 1:  # a single name could be a token too
        for i in full[:_MOST_TITLES]:
            if names <= set(map(folded, rows[i].cells)):
                return i
    top = full[_wide_titles([rows[i] for i in full], prose, path)] if full else 0
    if not looks_like_data(rows[top].cells, [row.cells for row in rows[top + 1 :]]):
        return top
    if top and rows[top - 1].extent > 1:
        return top - 1  # too short a header: the first row below it will be named
    raise UsageError(
        f"{path}, row {rows[top].line} looks like data, not like a header. Put a row above it that "
        "names the columns, with names that are not among their values."
    )


def looks_like_data(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether every cell is a number, or stands again in its column."""
    if cells == [str(i) for i in range(len(cells))]:  # the names that pandas gives
        return False
    return all(_is_numeric(cell) or cell in values for cell, values in _below(cells, rows))


def _wide_titles(rows: list[Row], prose: set[int], path: Path) -> int:
    """How many of the first rows are titles, although they are as wide as the table.

    No rule can be sure of that, so the user is told of a choice that could have gone either way.
    """
    cells, doubtful = [row.cells for row in rows], False
    for i in range(1, min(len(rows) - 1, _MOST_TITLES)):
        titles, header, body = rows[:i], rows[i], cells[i + 1 :]
        if _recurs(cells[i - 1], body) or (i > 1 and looks_like_data(cells[i - 1], body)):
            break
        if _recurs(header.cells, body) or any(map(_is_numeric, header.cells)):
            continue
        if header.line in prose and rows[i + 1].line not in prose and _is_wordy(header):
            continue  # one more line of the title
        spaced = header.line not in prose and all(row.line in prose for row in titles)
        wordy = all(map(_is_wordy, titles))
        gap = header.line - titles[-1].line > rows[i + 1].line - header.line
        marked = all(_is_marked(row, header) or row.line in prose for row in titles)
        misfit = _is_misfit(header.cells, body)
        if (spaced and wordy) or (misfit and (gap or marked)):
            _log.warning(
                "note: %s, row %d is read as the header, and what is above it as a title.",
                path,
                header.line,
            )
            return i
        doubtful |= i == 1 and (spaced or (wordy and (gap or misfit)))
    if doubtful:
        _log.warning(
            "note: %s, row %d is read as the header. If it is a title, remove it.",
            path,
            rows[0].line,
        )
    return 0


def _is_alone(row: Row, width: int) -> bool:
    return width > 2 and row.cells.count("") == len(row.cells) - 1


def _is_wordy(row: Row) -> bool:
    """Whether some cell is a phrase or a date, as the names of columns seldom are."""
    return any(" " in cell.removeprefix("# ") or cell[:1].isdigit() for cell in row.cells)


def _is_marked(row: Row, header: Row) -> bool:
    first = row.cells[0]
    return first.startswith("#") or first.endswith(":") or row.extent > len(header.cells)


def _is_misfit(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether a row of new words is unlikely to be data: its columns hold numbers, or repeat."""
    columns = [values for _, values in _below(cells, rows) if values]
    if any(all(map(_is_numeric, values)) for values in columns):
        return True
    # Good and Turing: a new word is about as likely as a word that occurs only once.
    chances = ((list(Counter(v).values()).count(1) + 1) / (len(v) + 1) for v in columns)
    return math.prod(chances) < _UNLIKELY


def _recurs(cells: list[str], rows: list[list[str]]) -> bool:
    return any(cell in values for cell, values in _below(cells, rows))


def _below(cells: list[str], rows: Sequence[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each filled cell with the values below it."""
    for i, cell in enumerate(cells):
        if cell:
            yield cell, [row[i] for row in rows if i < len(row) and row != cells]


def _is_numeric(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")
