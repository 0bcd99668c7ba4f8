"""CSV and its relatives: finding the separator and the header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from emergence_jax.errors import UsageError
from emergence_jax.files.numbers import parse_number

_SEPARATORS = "\t;|,"  # a tie goes to the one that is rarer inside a cell
_SAMPLE = 2000  # rows that decide the layout
_RULE = re.compile(r"[-=_:+| ]*[-=_]{3}[-=_:+| ]*")

Parsed = tuple[Sequence[str], Sequence[Sequence[str]], Sequence[int]]  # header, columns, numbers


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)


def find_separator(text: str) -> tuple[str, str]:
    """The text without Excel's `sep=` line, and the separator that splits most rows alike."""
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*(?=\n)', text, re.IGNORECASE):
        return text[stated.end() :], stated[1]
    sample = text[: 1 << 16].split("\n")[:200]

    def regular_rows(separator: str) -> int:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(_SEPARATORS, key=regular_rows)
    first = next((line for line in sample if line.strip() and line[0] != "#"), "")
    if regular_rows(best) < 2 <= regular_rows(" ") and " " in first.strip():
        return re.sub(r"(?m) +$", "", text), " "
    return text, best if regular_rows(best) else ","


def parse(text: str, separator: str, path: Path) -> Parsed:
    rows = _rows(text, separator, path)
    sample = list(itertools.islice(rows, _SAMPLE))
    if not sample:
        return [], [], []
    top = _find_header(sample, _prose_lines(text, separator), path)
    header = sample[top].cells
    needed, width = sample[top].extent, len(header)
    numbers, body = [], []
    for line, cells in itertools.chain(sample[top + 1 :], rows):
        if len(cells) != width or any(cells[needed:]):
            if _is_remark(cells):
                continue
            if len(cells) < needed or any(cells[needed:]):
                raise UsageError(
                    f"{path}, row {line} has {_Row(line, cells).extent} cells, but the header in "
                    f"row {sample[top].line} has {needed}. Mend the row, and put quotes around "
                    "any cell that holds the separator."
                )
        if not _is_layout(cells, header):
            numbers.append(line)
            body.append(cells)
    names, columns = [], []
    for i, name in enumerate(header[:needed]):
        column = [cells[i] for cells in body]
        is_index = i == 0 and name in ("", "Unnamed: 0") and all(map(str.isdigit, column))
        if (name or any(column)) and not is_index:  # pandas and R number the rows they write
            names.append(name.removeprefix("# ") or f"column {i + 1}")
            columns.append(column)
    return names, columns, numbers


def _rows(text: str, separator: str, path: Path) -> Iterator[_Row]:
    """The rows that are not blank, each with the line on which it starts."""
    # The empty line at the end shows whether a quote is still open there.
    lines = itertools.chain(io.StringIO(text), ["\n"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, start, cells = 1, 1, list[str]()
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(line, stripped)
            start, line = line, reader.line_num + 1
    except csv.Error:  # a cell of more than 128 kB
        start, cells = line, [""]
    if cells:
        raise UsageError(
            f'{path}, row {start} opens a quote that does not close. Write a literal " as """".'
        )


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(("# ", "```")) or (
        not any(cells[1:]) and bool(_RULE.fullmatch(cells[0]))
    )


def _is_layout(cells: list[str], header: list[str]) -> bool:
    """Whether a row is a ruled line, or the header again, as where files were joined."""
    if len(cells[0]) > 2 and _RULE.fullmatch(cells[0]):
        return all(_RULE.fullmatch(cell) for cell in cells if cell)
    return cells == header


def _prose_lines(text: str, separator: str) -> set[int]:
    """The first lines with a space after the separator, where the table itself has none."""
    lines = [(i, line) for i, line in enumerate(text[: 1 << 16].split("\n"), 1) if line.strip()]
    spaced = {number for number, line in lines if f"{separator} ".lstrip() in line.strip()}
    return spaced if separator == " " or 2 * len(spaced) < len(lines) else set()


def _find_header(rows: list[_Row], prose: set[int], path: Path) -> int:
    """The index of the header, below any title and notes.

    Those are narrower than the table. One that is not is passed over only if it is set apart and
    a later row is plainly a header, so that a row of data is never taken for one.
    """
    counts = Counter(row.extent for row in rows)
    width = max(counts, key=lambda extent: (extent > 1, counts[extent], extent))
    full = [i for i, row in enumerate(rows) if row.extent >= width and not _is_title(row, width)]
    top, cells = full[0] if full else 0, [row.cells for row in rows]
    for above, below in itertools.pairwise(full[:10]):
        first = rows[above].cells[0]
        apart = rows[below].line > rows[above].line + 1 or rows[above].extent != width
        marked = first.startswith("#") or first.endswith(":") or rows[above].line in prose
        sentence = rows[above].line in prose and rows[below].line not in prose and " " in first
        following = cells[below], cells[below + 1 :]
        if (apart or marked) and _looks_like_header(*following):
            top = below
        elif sentence and above == top and not any(map(_is_numeric, cells[below])):
            top = top if looks_like_data(*following) else below
    if not looks_like_data(cells[top], cells[top + 1 :]):
        return top
    if top and rows[top - 1].extent > 1:
        return top - 1  # too short a header: the first row below it will be named
    raise UsageError(
        f"{path}, row {rows[top].line} looks like data, not like a header. Put a row above it that "
        "names the columns, with names that are not among their values."
    )


def _is_title(row: _Row, width: int) -> bool:
    return width > 2 and row.cells.count("") == len(row.cells) - 1


def _below(cells: list[str], rows: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Each filled cell with the values below it."""
    for i, cell in enumerate(cells):
        if cell:
            yield cell, [row[i] for row in rows if i < len(row) and row != cells]


def looks_like_data(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether every cell is a number, or stands again in its column."""
    if cells == [str(i) for i in range(len(cells))]:  # the names that pandas gives
        return False
    return all(_is_numeric(cell) or cell in values for cell, values in _below(cells, rows))


def _looks_like_header(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether no cell fits its column, and some column is regular enough for that to show."""
    columns = list(_below(cells, rows))
    if any(_is_numeric(cell) or cell in values for cell, values in columns):
        return False
    return any(
        values and (all(map(_is_numeric, values)) or min(Counter(values).values()) > 1)
        for _, values in columns
    )


def _is_numeric(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")
