"""CSV and its relatives: finding the separator, and splitting the rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from emergence_jax.errors import UsageError
from emergence_jax.files.header import Row, find_header

_SEPARATORS = "\t;|,"  # a tie goes to the one that is rarer inside a cell
_SAMPLE = 2000  # rows that decide the layout
_QUOTED = re.compile(r'"[^"]*"')
_TITLES = re.compile(r"(?:[^\t;\n]*, [^\t;\n]*\n\s*){1,10}(?=.*[\t;])")
_RULE = re.compile(r"[-=_:+| ]*[-=_]{3}[-=_:+| ]*")

Parsed = tuple[Sequence[str], Sequence[Sequence[str]], Sequence[int]]  # header, columns, numbers


def find_separator(text: str) -> tuple[str, str]:
    """The text without Excel's `sep=` line, and the separator that splits most rows alike."""
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*(?=\n)', text, re.IGNORECASE):
        return text[stated.end() :], stated[1]
    start = text[: 1 << 16].lstrip("\n")
    if titles := _TITLES.match(start[:2000]):  # their commas could outvote tabs or semicolons
        start = start[titles.end() :]
    sample = start.split("\n")[:200]

    def regular_rows(separator: str) -> int:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(_SEPARATORS, key=regular_rows)
    first = next((line for line in sample if line.strip() and line[0] != "#"), "")
    if regular_rows(best) < 2 <= regular_rows(" ") and " " in first.strip():
        return re.sub(r"(?m) +$", "", text), " "
    return text, best if regular_rows(best) else ","


def parse(text: str, separator: str, path: Path, expected: Collection[str]) -> Parsed:
    rows = _rows(text, separator, path)
    sample = list(itertools.islice(rows, _SAMPLE))
    if not sample:
        return [], [], []
    _pad_header_of_r(sample)
    top = find_header(sample, _prose_lines(text, separator), expected, path)
    header = sample[top].cells
    needed, width = sample[top].extent, len(header)
    numbers, body = [], []
    for line, cells in itertools.chain(sample[top + 1 :], rows):
        if len(cells) != width or any(cells[needed:]):
            if _is_remark(cells):
                continue
            if len(cells) < needed or any(cells[needed:]):
                raise UsageError(
                    f"{path}, row {line} has {Row(line, cells).extent} cells, but the header in "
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


def _rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    # The empty line at the end shows whether a quote is still open there.
    lines = itertools.chain(io.StringIO(text), ["\n"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, start, cells = 1, 1, list[str]()
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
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
    """The first lines with a space after the separator, where the table itself has none.

    Between spaces, any line could be a sentence.
    """
    lines = [(i, line) for i, line in enumerate(text[: 1 << 16].split("\n"), 1) if line.strip()]
    if separator == " ":
        return {number for number, _ in lines}
    spaced = {number for number, line in lines if f"{separator} " in _QUOTED.sub("", line).strip()}
    return spaced if 2 * len(spaced) < len(lines) else set()


def _pad_header_of_r(rows: list[Row]) -> None:
    """R's `write.table` numbers its rows, and gives that column no cell in the header."""
    names, *body = (row.cells for row in rows)
    numbered = all(
        cells[0] == str(number) and len(cells) == len(names) + 1
        for number, cells in enumerate(body, 1)
    )
    if body and numbered:
        names.insert(0, "")
