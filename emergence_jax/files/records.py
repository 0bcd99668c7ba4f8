"""JSON, Parquet and workbooks, within the limits on size."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from emergence_jax.errors import UsageError
from emergence_jax.files.delimited import Row
from emergence_jax.files.text import MAX_BYTES, File, check_size, normalized

# Numbers keep their spelling, so that 7 and 7.0 stay two tokens.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_FILLED = re.compile(r"\S")


class Fields(NamedTuple):
    columns: dict[str, list[Any]]
    numbers: Sequence[int]


def is_binary(file: File) -> bool:
    """Whether it starts as Parquet or a workbook does."""
    return file.data.startswith((b"PAR1", b"PK\3\4"))


def read(file: File) -> tuple[str, Fields | Iterator[Row] | None]:
    """The format in words, and its named fields or its rows. Delimited text has neither."""
    if file.data.startswith(b"PAR1") and file.data.endswith(b"PAR1"):
        return "Parquet", _parquet(file)
    if file.data.startswith(b"PK\3\4"):
        return "the first sheet of a workbook", enumerate(map(texts, _sheet(file)), 1)
    rows, numbers = json_values(file)
    if not rows:
        return file.decoded[1], None
    if len(rows) == 1:
        rows = _unwrapped(rows[0], file.path)
        numbers = range(1, len(rows) + 1)
    if (kinds := set(map(type, rows))) <= {list}:
        nested = [list in map(type, row) for row in rows]
        if not any(nested) or nested[0]:
            return f"JSON, {file.decoded[1]}", zip(numbers, map(texts, rows), strict=True)
        rows, numbers = _objects(rows[0], rows[1:], file.path), numbers[1:]  # names above lists
    elif kinds != {dict}:
        stray = numbers[[isinstance(row, dict) for row in rows].index(False)]
        raise UsageError(f'{file.path}, row {stray} is no object like {{"x": "a"}}. Mend it.')
    # The fullest row gives the order of the columns, since the first may lack a key.
    names = dict.fromkeys(chain(max(rows, key=len).keys(), chain.from_iterable(rows)))
    check_size(file.path, cells=len(names) * len(rows))
    columns = {name: list(map(dict.get, rows, repeat(name))) for name in names}
    return f"JSON, {file.decoded[1]}", Fields(columns, numbers)


def spread(fields: Fields, path: Path) -> tuple[list[str], list[list[str]], Sequence[int]]:
    """Spreads a column of lists, such as `input`, over `input1`, `input2`, …; drops blank rows."""
    header, cells, numbers = list[str](), list[list[str]](), fields.numbers
    for name, values in fields.columns.items():
        names, parts = [name.strip()], [values]
        if list in (kinds := set(map(type, values))) and kinds <= {list, type(None)}:
            names, parts = by_position([v or () for v in values], path, names[0], len(cells))
        header += names
        cells += map(texts, parts)
    if not cells or "" in cells[0]:
        keep = [i for i, row in enumerate(zip(*cells, strict=True)) if any(row)]
        cells, numbers = [[column[i] for i in keep] for column in cells], [numbers[i] for i in keep]
    return header, cells, numbers


def by_position(lists: list, path: Path, stem: str = "x", beside: int = 0) -> tuple[list, list]:
    """The names and the padded columns of lists, which will stand `beside` so many others."""
    longest = max(map(len, lists))
    check_size(path, cells=(beside + longest) * max(len(lists), 64))  # A column has its own cost.
    return [f"{stem}{p + 1}" for p in range(longest)], list(zip_longest(*lists, fillvalue=""))


def texts(values: Iterable[Any]) -> list[str]:
    return [v.strip() if type(v) is str and v.isascii() else _text(v) for v in values]


def json_values(file: File) -> tuple[list[Any], Sequence[int]]:
    """The values at the top level, and the lines on which they start. Other text has none."""
    text, path = file.decoded[0], file.path
    if "json" not in path.suffix.lower() and not re.match(r'\s*(\[\s*[\[{"]|\{\s*")', text):
        return [], []
    check_size(path, cells=text.count(","))
    values, lines, start, end = [], [1], 0, 0
    while filled := _FILLED.search(text, end):
        lines.append(lines[-1] + text.count("\n", start, filled.start()))
        start = filled.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not valid JSON ({error}). Mend it.") from None
        values.append(value)
    return values, lines[1:]


def _unwrapped(value: Any, path: Path) -> list[Any]:
    """The rows of a whole document, in any of the layouts that pandas writes."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = [v for v in value.values() if isinstance(v, list)]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _objects(value["columns"], value["data"], path)
    if len(lists) == 1 and all(isinstance(row, dict | list) for row in lists[0]):
        if "schema" in value and list not in map(type, lists[0]):  # pandas numbers these rows.
            return [{key: cell for key, cell in row.items() if key != "index"} for row in lists[0]]
        return lists[0]
    if lists and len(lists) == len(value):
        if len({len(column) for column in lists}) > 1:
            raise UsageError(f"The columns of {path} differ in length. Make them equal.")
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    if value and all(isinstance(inner, dict) for inner in value.values()):
        if all(map(str.isdigit, value)):
            return list(value.values())
        index = {i: None for column in value.values() for i in column}
        check_size(path, cells=len(index) * len(value))
        return [{name: column.get(i) for name, column in value.items()} for i in index]
    return [value]


def _objects(header: list[Any], rows: list[Any], path: Path) -> list[dict[str, Any]]:
    names = dict.fromkeys(texts(header))
    if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise UsageError(f"{path} needs a name for each column, and a cell for it in each row.")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _parquet(file: File) -> Fields:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        meta = pq.read_metadata(source := pa.BufferReader(file.data))
        groups = range(meta.num_row_groups)
        parts = [meta.row_group(g).column(i) for g in groups for i in range(meta.num_columns)]
        size = sum(part.total_uncompressed_size for part in parts)
        check_size(file.path, size=size, cells=sum(part.num_values for part in parts))
        # A text that is stored once may fill every row, so it stays in its dictionary until it is
        # measured. Texts that share prefixes have none, and come in batches that cannot be large.
        delta = {part.path_in_schema for part in parts if "DELTA_BYTE_ARRAY" in part.encodings}
        reader = pq.ParquetFile(source, read_dictionary={p.path_in_schema for p in parts} - delta)
        rows = MAX_BYTES // (size if delta else max(4096, *(c.length for c in meta.schema)))
        # pandas stores a named index last, but shows it first and writes it first in a CSV.
        index = (reader.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        names, unpacked = sorted(reader.schema_arrow.names, key=lambda name: name not in index), 0
        columns = {name: list[Any]() for name in names if not name.startswith("__index_level")}
        for batch in (batch for group in groups for batch in reader.iter_batches(rows, [group])):
            unpacked += sum(map(_unpacked_size, batch.columns))
            check_size(file.path, size=unpacked)
            for name, values in columns.items():
                if hasattr(array := batch[name], "dictionary"):  # Each text is converted once.
                    words = array.dictionary.to_pylist()
                    values += (None if i is None else words[i] for i in array.indices.to_pylist())
                else:
                    values += array.to_pylist()
    except (pa.ArrowException, OSError, KeyError) as error:
        raise UsageError(f"{file.path} is not sound Parquet ({error}). Export it again.") from None
    return Fields(columns, range(1, meta.num_rows + 1))


def _unpacked_size(array: Any) -> int:
    import pyarrow.compute as pc

    if hasattr(array, "dictionary"):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if hasattr(array, "values"):  # lists
        return _unpacked_size(array.values)
    return sum(map(_unpacked_size, array.flatten())) if hasattr(array, "field") else array.nbytes


def _sheet(file: File) -> Iterator[tuple[Any, ...]]:
    import openpyxl

    try:
        data = io.BytesIO(file.data)
        check_size(file.path, size=sum(part.file_size for part in zipfile.ZipFile(data).infolist()))
        sheet = openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        sheet.calculate_dimension(force=True)
    except (zipfile.BadZipFile, LookupError, OSError, SyntaxError, UnboundLocalError) as error:
        raise UsageError(f"{file.path} is no .xlsx workbook with cells ({error}).") from None
    check_size(file.path, cells=sheet.max_row * sheet.max_column)
    return sheet.iter_rows(values_only=True)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    value = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
    return "" if value is None else normalized(str(value)).strip()
