"""A table's layout in rows of cells: its separator, its title, its header and its data."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from emergence_jax.errors import UsageError
from emergence_jax.files.text import check_size, folded

Row = tuple[int, Sequence[str]]  # its number in the file, and its cells
Header = int | str | None  # the number of its row, "none", or None to look for it

ASK = "Pass --header none if no row names the columns, or --header ROW for the row that does."
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_SAMPLE, _WIDEST, _MOST_TITLES = 2000, 50, 20  # the rows and columns that decide
_NUMBER = re.compile(r"[+−-]?\.?\d[\d.,]*([eE][+-]?\d+)?").fullmatch
_RULE = re.compile(r"[-=_:+| ]*[-=_]{3}[-=_:+| ]*").fullmatch
_COMMENT = re.compile(r"[#%]+ |```").match
_PHRASE = re.compile(r"(?m)^\d|\w,? \S|:$").search  # or a date, as names of columns seldom are
_QUOTED = re.compile(r'"[^"\n]*"')
_TITLES = re.compile(r"\A(?:[^\t;\n]*, [^\t;\n]*\n\s*){1,10}(?=.*[\t;])")  # would vote for commas
_SENTENCE = r"^[A-Z]\S*(:| [a-z\d])|^[a-z ]+$"  # where spaces also separate the cells
# A TSV has no quoting if a quote stands alone in a cell, or stays open past a tab and a line end.
_BARE_QUOTE = re.compile(r'"(?<![^\t\n]")(?:[\t\n]|[^"\t]*\t[^"\n]*\n)')


class HeaderInDoubt(UsageError):
    names: Sequence[str] = ()  # the row's cells, if only some of them look like data


class RaggedRow(UsageError):
    """A row has more or fewer cells than the header."""


def find_separator(text: str) -> tuple[str, str]:
    """The text without Excel's `sep=` line, and the separator that splits most rows alike."""
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*(?=\n)', text, re.IGNORECASE):
        return text[stated.end() :], stated[1]
    sample = _QUOTED.sub("_", _TITLES.sub("", text[: 1 << 16].lstrip("\n"))).split("\n")[:200]

    def alike(separator: str) -> int:
        return max(Counter(filter(None, (s.count(separator) for s in sample))).values(), default=0)

    best = max("\t;,|", key=alike)  # A tie goes to the first.
    phrases = [" " in line.strip() for line in sample if line.strip() and line[0] != "#"]
    if sum(best in line for line in sample) < min(2, sum(phrases)) and phrases[0]:
        text = re.sub(r"\A([#%] .*\n+)+", lambda comments: "\n" * comments[0].count("\n"), text)
        return re.sub(r"(?m) +$", "", text), " "
    return text, best if alike(best) else ","


def rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    check_size(path, cells=text.count(separator) + text.count("\n"))
    quote = None if separator == "\t" and _BARE_QUOTE.search(text) else '"'
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if any(stripped := tuple(map(str.strip, cells))):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        fault = f"opens a quote that does not close at the end of its cell ({error})"
        raise UsageError(f'{path}, row {line} {fault}. Write " as """".') from None


def prose(text: str, separator: str) -> set[int]:
    """The first lines that are written as a sentence is, unless most of them are."""
    mark = _SENTENCE if separator == " " else rf"{re.escape(separator)} |^[#\w ]+:"
    lines = _QUOTED.sub("_", text[: 1 << 16]).split("\n")
    marked = {i for i, line in enumerate(lines, 1) if re.search(mark, line.strip())}
    return marked if separator == " " or 2 * len(marked) < sum(map(bool, lines)) else set()


def named_columns(
    rows: Iterator[Row], path: Path, header: Header, expected: Collection[str], prose: set[int]
) -> tuple[int, list[str], list[list[str]], list[int]]:
    """The header's number or 0, the names, the columns, and each row's number."""
    sample, choice = list(itertools.islice(rows, _SAMPLE)), str(header or "auto").lower()
    if sample and choice in ("auto", *(str(number) for number, _ in sample)):
        top = _find(sample, path, expected, prose) if choice == "auto" else int(choice)
        (_, names), *sample = (row for row in sample if row[0] >= top)
        if sample and all(_is_named(cells, i, len(names)) for i, (_, cells) in enumerate(sample)):
            names = ["", *names]
    elif choice == "none" or not sample:
        sample = list(itertools.dropwhile(lambda row: _COMMENT(row[1][0]), sample))
        top, names = 0, [""] * len(sample[0][1]) if sample else []
    else:
        raise UsageError(f"{path} has no filled row {header!r} to take as the header. {ASK}")
    width = _width(names) if top else len(names)
    numbers, body = [], []
    for number, cells in itertools.chain(sample, rows):
        if len(cells) < width or any(cells[width:]):
            if _COMMENT(cells[0] + " ") or _RULE("".join(cells)):
                continue
            raise RaggedRow(
                f"{path}, row {number} has {_width(cells)} cells, but row {top or sample[0][0]} "
                f"has {width}. Mend it, and quote any cell that holds the separator. {ASK}"
            )
        ruled = _RULE(cells[0]) and all(map(_RULE, filter(None, cells)))
        if not ruled and cells != names:  # Joined files repeat the header.
            numbers.append(number)
            body.append(cells)
    kept, columns = [], []
    for i, name in enumerate(names[:width]):
        column = [cells[i] for cells in body]
        is_index = top and i == 0 and name in ("", "Unnamed: 0") and all(map(str.isdigit, column))
        if (name or any(column)) and not is_index:  # pandas and R number the rows they write.
            kept.append(name.removeprefix("# ") or f"column {i + 1}")
            columns.append(column)
    return top, kept, columns, numbers


def _find(sample: list[Row], path: Path, expected: Collection[str], prose: set[int]) -> int:
    """The row with the expected names, or else the first that is as wide as the table."""
    counts = Counter(_width(cells) for _, cells in sample if not _COMMENT(cells[0]))
    usual = max(counts, key=lambda width: (width > 1, counts[width], width), default=0)
    # A title may be one cell far to the right. Of two columns, so may a header with no corner.
    not_alone = [row for row in sample if usual < 2 or sum(map(bool, row[1])) > 1]
    rows = [row for row in (not_alone if usual > 2 else sample) if _width(row[1]) >= usual]
    names = set(map(folded, expected))
    for number, cells in rows[:_MOST_TITLES]:
        if len(names) > 1 and names <= set(map(folded, cells)):  # One name could be a token.
            return number
    rows = [row for row in rows if not (row[0] in prose and _COMMENT(row[1][0]))] or sample
    number, cells = rows[0]
    if _may_be_title(rows, prose):
        raise UsageError(f"{path}, row {number} could be a title or the header. {ASK}")
    data = _like_data(rows)
    has_expected_name = names & set(map(folded, set(cells) - set(data)))
    has_empty_corner = not cells[0] and rows[-1][1][0]  # as a matrix has
    named_by_pandas = len(cells) > 2 and list(cells) == list(map(str, range(len(cells))))
    if not data or has_expected_name or has_empty_corner or named_by_pandas:
        return number
    above = [row for row in not_alone if row[0] < number]
    if above and not _like_data([above[-1], *rows]):
        return above[-1][0]  # It is written as a comment, or lacks a cell for the row names.
    doubt = HeaderInDoubt(f"{path}, row {number} looks like data, as {data[0]!r} does. {ASK}")
    if len(data) < len(cells[:_WIDEST]):
        doubt.names = cells
    raise doubt


def _may_be_title(rows: list[Row], prose: set[int]) -> bool:
    """Whether the first row is a phrase, or stands apart above a row that could be the header."""
    lines, (line, first) = [number for number, _ in rows], rows[0]
    wordy, comment = _PHRASE("\n".join(first)), _COMMENT(first[0])
    for i in range(1, min(len(rows) - 1, _MOST_TITLES)):
        if 2 * len(_like_data(rows[i - 1 :])) > len(rows[i - 1][1][:_WIDEST]):
            break  # The row above it is mostly data.
        after_blank_row = lines[i] - lines[i - 1] > lines[i + 1] - lines[i]
        apart = after_blank_row or (i == 1 and (line in prose or comment))
        above_numbers = any(column and all(map(_NUMBER, column)) for _, column in _below(rows[i:]))
        titled = wordy or comment or first[0].istitle()
        doubtful = (titled or above_numbers) if apart else (wordy and above_numbers and i == 1)
        if doubtful and not _like_data(rows[i:]):
            return True
    return bool(wordy) and line in prose and len(rows) > 2


def _like_data(rows: list[Row]) -> list[str]:
    """The first row's cells that are numbers above numbers, or whose words recur below."""
    found = []
    for cell, column in _below(rows):
        same_kind = any(bool(_NUMBER(other)) == bool(_NUMBER(cell)) for other in column)
        if not same_kind and len(column) > 4:  # A word above numbers, or the reverse, is a name.
            return []
        recurs = cell in column or (" " in cell and {*cell.split()} <= {*" ".join(column).split()})
        if recurs or (same_kind and _NUMBER(cell)):
            found.append(cell)
    return found


def _below(rows: list[Row]) -> Iterator[tuple[str, list[str]]]:
    (_, first), *body = rows
    for i, cell in enumerate(first[:_WIDEST]):
        if cell:
            yield cell, [cells[i] for _, cells in body if i < len(cells) and cells != first]


def _is_named(cells: Sequence[str], i: int, width: int) -> bool:
    """Whether R put a number or name before this row, for which its header has no cell."""
    named = not _NUMBER(cells[0]) and all(map(_NUMBER, cells[1:]))
    return len(cells) == width + 1 and (named or cells[0] == str(i + 1))


def _width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return max(i for i, cell in enumerate(cells, 1) if cell)
