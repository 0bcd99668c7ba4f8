"""The formats that only networks come in, as tables: KONECT, SNAP, NetworkX's, and lists."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files import delimited, records
from emergence_jax.files.delimited import ASK, Header, Row
from emergence_jax.files.tables import Table, read_table
from emergence_jax.files.text import File, folded
from emergence_jax.theory.percolation import layouts

_COMMENTS = re.compile(r"(?:[#%].*\n|[ \t]*\n)*")
_NUMBERS = re.compile(r"\d+[ \t]+\d[-+.\deE \t]*$")
_ATTRIBUTES = re.compile(r"(?m)[ \t,]\{(?:'.*)?\}$")  # as NetworkX writes them after an edge
_SIDE_NAMES = {name for pair in layouts.SIDES for name in pair}
_WHICH_LISTS = "Pass --layout adjacency if a row starts with its entity, or else --layout baskets."


def network_table(
    file: File, columns: Sequence[str] | None, header: Header, layout: str | None, neighbours: bool
) -> Table:
    """The file as a table, with a row for each item where it holds lists."""
    may_be_object = not (records.is_binary(file) or columns)
    if may_be_object and (table := _from_json_object(file, layout, neighbours)):
        return table
    form, values = records.read(file)
    if isinstance(values, records.Fields):
        if layout == "baskets":
            raise UsageError(f"{file.path} has named fields, and --layout baskets reads bare rows.")
        fields = _stacked(values, columns)
        return Table(file.path, *records.spread(fields, file.path), form=f"{form}, named fields")
    suffixes = file.path.name.lower().split(".")[1:]
    if "adjlist" in suffixes:
        layout, header = "adjacency", header or "none"
    if layout in ("adjacency", "baskets") or (layout == "lists" and values is None):
        return _from_rows_of_lists(file.path, form, _rows(file, values), header, layout)
    as_table = values is not None or columns or layout == "matrix"
    if as_table or not _is_bare_edge_list(text := file.decoded[0], suffixes, header):
        try:
            return read_table(file, columns or layouts.SIDES[0], header=header)
        except (delimited.RaggedRow, delimited.HeaderInDoubt) as error:
            raise UsageError(f"{error} If each row is a list: {_WHICH_LISTS}") from None
    # Only the pairs remain, each on its old line.
    text = _ATTRIBUTES.sub("", re.sub(r"(?m)^[#%].*", "", text))
    if not re.search(r"[^\d\s.eE+-]", text):  # KONECT mixes tabs and spaces.
        text = text.replace("\t", " ")
    table = read_table(File(file.path, text.encode()), header="none")
    if len(table.header) > 2 and all({*column} <= {"0", "1"} for column in table.columns):
        return replace(table, form=f"a matrix of numbers, {form}, no header")
    header_names = [*layouts.SIDES[0], *table.header[2:]][: len(table.header)]
    return replace(table, header=header_names, form=f"an edge list, {form}, no header")


def _is_bare_edge_list(text: str, suffixes: Sequence[str], header: Header) -> bool:
    """Whether this is one of the formats that have no header: KONECT, SNAP or NetworkX's."""
    start = _COMMENTS.match(text).end()  # type: ignore[union-attr]
    first, second, *_ = [*text[start : start + 10_000].split("\n"), ""]
    if header not in (None, "none"):
        return False
    if start and re.match(r"\d+[ \t]+\d+\s", first):  # Further cells may be dates or labels.
        return True
    if _NUMBERS.match(first):
        named_by_pandas = first in ("0\t1", "0\t1\t2")
        return not named_by_pandas or "edgelist" in suffixes
    named = _NUMBERS.match(second) or _SIDE_NAMES & set(re.findall(r"\w+", first.lower()))
    return bool(_ATTRIBUTES.search(first) or ("edgelist" in suffixes and not named))


def _stacked(fields: records.Fields, columns: Sequence[str] | None) -> records.Fields:
    """Gives each item of the properties' lists a row of its own."""
    names = list(fields.columns)
    sides = layouts.named_sides(names) or (0, 1)
    wanted = folded(columns[1] if columns else names[sides[1]] if len(names) > 1 else "")
    stacked = next((name for name in names if folded(name) == wanted), "")
    if list not in map(type, fields.columns.get(stacked, ())):
        return fields
    lists = [v if isinstance(v, list) else [v] if v else [] for v in fields.columns[stacked]]
    rows = [row for row, items in enumerate(lists) for _ in items]
    entity = folded(columns[0] if columns else names[sides[0]])
    kept = {
        name: [cells[row] for row in rows]
        for name, cells in fields.columns.items()
        if folded(name) == entity
    }
    kept[stacked] = [item for items in lists for item in items]
    return records.Fields(kept, [fields.numbers[row] for row in rows])


def _rows(file: File, values: Iterable[Row] | None) -> list[Row]:
    if values is None:
        comment = r"(?m)^#.*" if ".adjlist" in file.path.suffixes else r"(?m)^# .*"  # not #tag
        text, separator = delimited.find_separator(re.sub(comment, "", file.decoded[0]))
        values = delimited.rows(text, separator, file.path)
    return [(number, cells) for number, cells in values if any(cells)]


def _from_rows_of_lists(
    path: Path, form: str, rows: list[Row], header: Header, layout: str
) -> Table:
    """Rows of any length: an entity and then its properties, or a basket of properties alone."""
    named = bool(rows) and folded(rows[0][1][0]) in _SIDE_NAMES
    if header is None and named:
        header = rows[0][0]
    if header != "none" and not str(header).isdigit():
        raise UsageError(f"The first row of {path} could be data or a header. {ASK}")
    top = 0 if header == "none" else int(header or 0)
    rows = [(n, [f"row {n}", *row] if layout == "baskets" else row) for n, row in rows if n > top]
    if layout == "lists" and not (named and top):
        counts = Counter(cell for _, cells in rows for cell in cells)
        if again := [cells[0] for _, cells in rows if cells[0] and counts[cells[0]] > 1]:
            raise UsageError(
                f"In {path}, {again[0]!r} starts a row and occurs again, so it could be an entity "
                f"or an item. {_WHICH_LISTS}"
            )
    found = [(n, cells[0], item) for n, cells in rows for item in cells[1:] if item]
    numbers, *columns = zip(*found, strict=True) if found else [()]
    form = f"rows of lists, {form}, " + (f"header in row {top}" if top else "no header")
    return Table(path, layouts.SIDES[0], columns, numbers, separator=",", form=form)


def _from_json_object(file: File, layout: str | None, neighbours: bool) -> Table | None:
    """An object that has a list for each entity, or NetworkX's nodes and links."""
    start = file.decoded[0][:2000]
    if not re.match(r'\s*\{\s*"[^"]*"\s*:\s*\[|\s*\{.*"nodes"', start, re.DOTALL):
        return None
    (found, *others), _ = records.json_values(file)
    if others:
        return None
    links = found.get("links", found.get("edges"))
    if "nodes" in found and isinstance(links, list) and links and isinstance(links[0], dict):
        nodes = [node for node in found["nodes"] if isinstance(node, dict)]
        flipped = {node.get("id") for node in nodes if node.get("bipartite") == "1"}
        ends = [(link.get("source"), link.get("target")) for link in links]
        pairs = [(b, a) if a in flipped else (a, b) for a, b in ends]
        on_both_sides = {a for a, _ in pairs} & {b for _, b in pairs}
        if found.get("directed") is False and on_both_sides and not neighbours:
            raise UsageError(
                f"{file.path} is undirected, and its links do not run from one kind of node to "
                "another. Give each node `bipartite` 0 or 1, or pass --neighbours to take the "
                "nodes against their neighbours."
            )
        used = "links from source to target"
    elif _are_lists_by_entity(found, layout, file.path):
        pairs = [(entity, item) for entity, items in found.items() for item in items]
        used = "a list of properties for each entity"
    else:
        return None
    columns = [records.texts(side) for side in zip(*pairs, strict=True)]
    form = f"JSON, {file.decoded[1]}, {used}"
    return Table(file.path, layouts.SIDES[0], columns, range(1, len(pairs) + 1), form=form)


def _are_lists_by_entity(found: dict[str, Any], layout: str | None, path: Path) -> bool:
    """Tells them from an object of columns, whose lists are equally long and repeat names."""
    lists = list(found.values())
    if not all(isinstance(v, list) and not {*map(type, v)} & {list, dict} for v in lists):
        return False
    if layout or layouts.named_sides(list(found)):
        return layout == "lists"
    if len({len(items) for items in lists}) > 1:
        return True
    if any(len(set(items)) < len(items) for items in lists):
        return False
    if len(lists) == 2:
        raise UsageError(
            f"{path} could hold two columns, or the properties of two entities. Pass --layout "
            "pairs or --layout lists."
        )
    return True
