"""JSON, JSON Lines and Parquet as columns of text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files.delimited import Parsed
from emergence_jax.files.header import looks_like_data
from emergence_jax.files.text import normalized

MAX_CELLS = 2**25

# Numbers keep their spelling, so that 7 and 7.0 stay two tokens.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_SPACE = re.compile(r"\s*")


def is_json(text: str, path: Path) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return re.match(r'\s*(\[\s*[\[{"]|\{\s*")', text) is not None


def parse_json(text: str, path: Path) -> Parsed:
    """A list of objects or of rows, one of them a line, or an object of columns."""
    found = dict(_documents(text, path))
    rows = list(found.values())
    numbers: Sequence[int] = [line for line, _ in found]
    if len(rows) == 1:
        rows = _unwrapped(rows[0], path)
        numbers = range(1, len(rows) + 1)
    if rows and isinstance(rows[0], list):
        header, numbers = _texts(rows[0]), numbers[1:]
        for number, row in zip(numbers, rows := rows[1:], strict=True):
            if not isinstance(row, list) or len(row) != len(header):
                raise UsageError(
                    f"{path}, row {number} is not a list of {len(header)} cells like the header "
                    "in the first row. Mend it."
                )
        if len(set(header)) < len(header) or looks_like_data(header, list(map(_texts, rows[:999]))):
            raise UsageError(f"{path} must start with a row that names each column. Add one.")
        rows = [dict(zip(header, row, strict=True)) for row in rows]
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise UsageError(f'{path}, row {number} is not an object like {{"x1": "a"}}. Mend it.')
    names = {name: None for row in rows for name in row}
    _check_size(len(names) * len(rows), path)
    return _flattened({name: [row.get(name) for row in rows] for name in names}, numbers)


def parse_parquet(data: bytes, path: Path) -> Parsed:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        _check_size(file.metadata.num_rows * file.metadata.num_columns, path)
        columns = file.read().to_pydict()
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{path} is not sound Parquet ({error}). Export it again.") from None
    columns.pop("__index_level_0__", None)
    # pandas stores a named index last, but shows it first and writes it first in a CSV.
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    columns = {name: columns[name] for name in index if str(name) in columns} | columns
    return _flattened(columns, range(1, file.metadata.num_rows + 1))


def _documents(text: str, path: Path) -> Iterator[tuple[tuple[int, int], Any]]:
    """Each value at the top level, with the line and the offset at which it starts."""
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}, column {error.colno} is not valid JSON "
                f"({error.msg}). Mend it."
            ) from None
        except RecursionError:
            raise UsageError(f"{path}, line {line} is nested too deeply. Flatten it.") from None
        yield (line, start), value


def _unwrapped(value: Any, path: Path) -> list[Any]:
    """The rows of a whole document, in any of the layouts that pandas writes."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = [v for v in value.values() if isinstance(v, list)]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]
    if "schema" in value and len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
        return [{name: cell for name, cell in row.items() if name != "index"} for row in lists[0]]
    if len(lists) == 1 and all(isinstance(row, dict | list) for row in lists[0]):
        return lists[0]
    if lists and len(lists) == len(value):
        if len({len(column) for column in lists}) > 1:
            raise UsageError(f"The columns of {path} differ in length. Make them equal.")
        return [list(value), *map(list, zip(*lists, strict=True))]
    if value and all(isinstance(inner, dict) for inner in value.values()):
        if all(map(str.isdigit, value)):
            return list(value.values())
        index = {i: None for column in value.values() for i in column}
        return [{name: column.get(i) for name, column in value.items()} for i in index]
    return [value]


def _flattened(columns: Mapping[str, list[Any]], numbers: Sequence[int]) -> Parsed:
    """Spreads a column of lists, such as `input`, over `input1`, `input2`, …; drops blank rows."""
    header, cells = [], []
    for name, values in columns.items():
        if list in (kinds := set(map(type, values))) and kinds <= {list, type(None)}:
            for i in range(max(len(v or ()) for v in values)):
                header.append(f"{name.strip()}{i + 1}")
                cells.append(_texts([v[i] if v and i < len(v) else None for v in values]))
        else:
            header.append(name.strip())
            cells.append(_texts(values))
    if not cells or "" in cells[0]:
        keep = [i for i, row in enumerate(zip(*cells, strict=True)) if any(row)]
        cells, numbers = [[column[i] for i in keep] for column in cells], [numbers[i] for i in keep]
    return header, cells, numbers


def _texts(values: list[Any]) -> list[str]:
    return [v.strip() if type(v) is str and v.isascii() else _text(v) for v in values]


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else normalized(str(value)).strip()


def _check_size(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise UsageError(f"{path} has {cells:,} cells, and the limit is {MAX_CELLS:,}. Use a part.")
