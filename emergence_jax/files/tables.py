"""The one reader of users' tables, and a CSV writer that is safe to open in a spreadsheet."""

import csv
import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from emergence_jax.errors import UsageError
from emergence_jax.files import delimited, records
from emergence_jax.files.atomic import atomic
from emergence_jax.files.numbers import is_number, parse_number
from emergence_jax.files.text import decode, folded, read_bytes

_FORMULA = re.compile(r"'*\s*[=+\-@]")


@dataclass(frozen=True)
class Table:
    """Named columns of text. A missing value is the empty text."""

    path: Path
    header: Sequence[str]
    columns: Sequence[Sequence[str]]
    row_numbers: Sequence[int]
    """Where each row stands in the file: its line, or its place among the records, from 1."""
    separator: str = ""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def where(self, row: int) -> str:
        """The start of a message about the row with this index."""
        return f"{self.path}, row {self.row_numbers[row]}"

    def find(self, name: str) -> int | None:
        """The index of a column. Case, spaces and underscores count only where they must."""
        for form in (str, folded):
            found = [i for i, other in enumerate(self.header) if form(other) == form(name)]
            if len(found) > 1:
                raise UsageError(f"{self.path} has two columns named {name!r}. Rename one.")
            if found:
                return found[0]
        return None

    def index(self, name: str) -> int:
        if (index := self.find(name)) is None:
            close = difflib.get_close_matches(name, self.header, n=1)
            raise UsageError(
                f"{self.path} has no column {name!r}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + f"Its columns are: {', '.join(self.header[:40])}."
            )
        return index

    def column(self, name: str | int) -> Sequence[str]:
        """A column by name or index."""
        return self.columns[name if isinstance(name, int) else self.index(name)]

    def filled(self, name: str | int) -> Sequence[str]:
        """A column in which no value may be missing."""
        if "" in (cells := self.column(name)):
            name = self.header[name] if isinstance(name, int) else name
            raise UsageError(
                f"{self.where(cells.index(''))}: {name!r} is empty. Fill it in or remove the row."
            )
        return cells

    def numbers(self, name: str | int, decimal: str | None = None) -> list[float]:
        """A column of finite numbers. Without `decimal`, the column must show its decimal mark."""
        cells = self.filled(name)
        name = self.header[name] if isinstance(name, int) else name
        marks = decimal or (".," if self.separator == ";" or "," in "".join(cells) else ".")
        readings = [[parse_number(cell, mark) for cell in cells] for mark in marks]
        best = min(readings, key=lambda values: values.count(None))
        if None in best:
            row = best.index(None)
            raise UsageError(
                f"{self.where(row)}: {name!r} is {cells[row]!r}, which is not a finite number. "
                "Mend it or remove the row."
            )
        for other in readings:
            if other != best and None not in other:
                row = next(i for i, value in enumerate(best) if value != other[i])
                raise UsageError(
                    f"{self.where(row)}: {name!r} is {cells[row]!r}, which could be {best[row]:g} "
                    f"or {other[row]:g}. Write it without a thousands mark, or name the decimal "
                    "mark (`emergence fit --decimal`)."
                )
        return [value for value in best if value is not None]


def read_table(path: str | Path, expected: Collection[str] = ()) -> Table:
    """Reads CSV, TSV, JSON, JSON Lines or Parquet, told apart by content. Cells stay text.

    The names of `expected` columns help to tell the header from a title. They need not be there.
    """
    path = Path(path)
    data, separator = read_bytes(path), ""
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        header, columns, numbers = records.parse_parquet(data, path)
    elif records.is_json(text := decode(data, path), path):
        header, columns, numbers = records.parse_json(text, path)
    else:
        text, separator = delimited.find_separator(text)
        header, columns, numbers = delimited.parse(text, separator, path, expected)
        if "'" in text:
            header, *columns = ([_unescaped(c) for c in cells] for cells in (header, *columns))
    if not numbers:
        raise UsageError(f"{path} has no rows of data. It needs a header and at least one row.")
    return Table(path, header, columns, numbers, separator)


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes UTF-8 atomically. None and NaN become empty cells.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table`
    takes off again. Numbers, negative ones too, are written as they are.
    """
    try:
        with atomic(Path(path)) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(_escaped, header))
            writer.writerows(map(_escaped, row) for row in rows)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(f"Cannot write {path}: {reason}. Choose another file.") from None


def _escaped(cell: object) -> object:
    if not isinstance(cell, str):
        return cell if cell == cell else None
    return "'" + cell if _FORMULA.match(cell) and not is_number(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _escaped(cell[1:]) == cell else cell
