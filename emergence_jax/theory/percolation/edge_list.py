"""A network as people publish it, as a graph."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from emergence_jax.errors import UsageError
from emergence_jax.files import records
from emergence_jax.files.delimited import Header
from emergence_jax.files.tables import Table, log
from emergence_jax.files.text import File, check_size, folded, read_file
from emergence_jax.theory.lookalikes import starts_with_units
from emergence_jax.theory.percolation import declared, layouts
from emergence_jax.theory.percolation import graph as graphs
from emergence_jax.theory.percolation.formats import network_table
from emergence_jax.theory.percolation.graph import BipartiteGraph

LAYOUTS = ("pairs", "matrix", "lists", "adjacency", "baskets")


class _Pairs(NamedTuple):
    entities: Sequence[str]
    properties: Sequence[str]
    weights: np.ndarray | None = None  # None: each pair counts once.
    nodes: tuple[Sequence[str], Sequence[str]] = (), ()  # those that may have no edge


def read_edge_list(
    path: str | Path,
    columns: tuple[str, str] | None = None,
    *,
    header: Header = None,
    layout: str | None = None,
    neighbours: bool = False,
) -> BipartiteGraph:
    """Reads a table of pairs, a matrix or lists; or KONECT, SNAP, Pajek, NetworkX, Matrix Market.

    Args:
        path: The file, compressed or not.
        columns: Those of the entity and of the property. By default `entity` and `property`,
            `source` and `target`, or the first two.
        header: As in `read_table`.
        layout: "pairs", "matrix" or "lists" settles a table that reads two ways. Rows of lists
            are "adjacency" if each starts with its entity, and "baskets" if they have no names.
        neighbours: For one kind of node: each is an entity whose properties are its neighbours.

    Returns:
        A graph whose nodes and edges are sorted by the names, which are text. So the order of the
        rows does not change what is simulated from it.

    Example:
        >>> read_edge_list("examples/countries_train.csv", ("person", "answer")).shape
        (5, 7)
    """
    if layout not in (None, *LAYOUTS):
        raise UsageError(f"The layout is one of {', '.join(LAYOUTS)}, not {layout!r}.")
    file = read_file(path, member="out.*")  # KONECT's archives also hold notes.
    if not records.is_binary(file):
        if not neighbours:
            declared.refuse_one_mode(file, layout)
        if file.decoded[0][:14].lower() == "%%matrixmarket":
            return _finished(_from_matrix_market(file), neighbours)
        if declared.is_pajek(file.decoded[0]):
            return _graph(_from_pajek(file), neighbours)
        file = declared.without_removed_edges(file)
    layout = layout or ("pairs" if columns else None)
    table = network_table(file, columns, header, layout, neighbours)
    return _graph(_from_table(table, columns, layout), neighbours)


def _from_table(table: Table, columns: tuple[str, str] | None, layout: str | None) -> _Pairs:
    used = table.unnumbered() if len(table.header) > 2 else list(range(len(table.header)))
    if len(used) < 2:
        raise UsageError(
            f"{table.path} ({table.form}) has only the column {table.header[0]!r}. An edge list "
            "needs two: the entity, then the property."
        )
    sides = tuple(map(table.index, columns)) if columns else layouts.named_sides(table.header)
    if not (layout or sides):
        layout = layouts.of([table.header[i] for i in used], [table.column(i) for i in used])
        if layout is None:
            raise UsageError(
                f"{table.path} could be a matrix with a row for each entity, or a list of pairs. "
                "Pass --layout matrix or --layout pairs."
            )
    if layout == "matrix":
        return _from_matrix(table, used)
    split = layout in ("lists", "adjacency") and bool(table.separator)
    return _from_pairs(table, sides or used[:2], split)


def _from_pairs(table: Table, sides: Sequence[int], split: bool) -> _Pairs:
    first, second = (table.header[i] for i in sides)
    if sides[0] == sides[1]:
        raise UsageError(f"{first!r} is given as both columns. Name two different ones.")
    entities, properties = map(table.filled, sides)
    table.announce(f"pairs of {first} and {second}")
    if {"source", "target"} <= {*map(folded, table.header)} - {folded(first), folded(second)}:
        log.warning("note: If the pairs are the source and the target, name them with --columns.")
    if starts_with_units([entities, properties]):
        log.warning("note: %s alone has no numbers. Is it data?", table.where(0))
    for i, name in enumerate(table.header):
        if i not in sides and {"0", "0.0"} & set(table.column(i)) and _is_weight(name, table, i):
            log.warning("note: Rows in which %r is 0 count as pairs too.", name)
    if all(cell[0] + cell[-1] == "[]" for cell in properties):  # as pandas writes lists in a CSV
        lists = [_listed(cell) for cell in properties]
    elif split:
        lists = [[item.strip() for item in re.split("[;|,]", cell)] for cell in properties]
    else:
        if any(cell.startswith(("{'", '{"')) for cell in properties[:10]):
            raise UsageError(f"{table.where(0)}: {second!r} holds an object, not a name or a list.")
        if len(set(entities)) == len(table) and re.search("[;|,]", "".join(properties)):
            log.warning("note: If a cell of %r lists several, pass --layout lists.", second)
        return _Pairs(entities, properties)
    pairs = [(e, item) for e, items in zip(entities, lists, strict=True) for item in items if item]
    return _Pairs([entity for entity, _ in pairs], [item for _, item in pairs])


def _is_weight(name: str, table: Table, column: int) -> bool:
    cells = set(table.column(column))
    return folded(name) in ("weight", "value", "count") or cells <= {"0", "1", "0.0", "1.0"}


def _listed(cell: str) -> list[str]:
    """The items of "['a', 'b']", with or without their quotes and commas."""
    quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)
    return [a or b for a, b in quoted] or cell[1:-1].replace(",", " ").split()


def _from_matrix(table: Table, used: Sequence[int]) -> _Pairs:
    labelled = layouts.are_labels(table.column(used[0]))
    entities = table.filled(used[0]) if labelled else [f"row {n}" for n in table.row_numbers]
    columns = list(used[1:] if labelled else used)
    remarks = [i for i in columns if all(layouts.entry(cell) is None for cell in table.column(i))]
    if len(remarks) < len(columns):
        columns = [i for i in columns if i not in remarks]
        for i in remarks:
            log.warning("note: The column %r holds only words, and is left out.", table.header[i])
    rows, properties, weights = [], [], []
    for i in columns:
        cells = table.column(i)
        entries = {cell: layouts.entry(cell) for cell in set(cells)}
        for row, cell in enumerate(cells):
            if (value := entries[cell]) is None or value < 0:
                raise UsageError(
                    f"{table.where(row)}: {table.header[i]!r} is {cell!r}. A matrix holds numbers "
                    "from 0 up."
                )
            if value:
                rows.append(entities[row])
                properties.append(table.header[i])
                weights.append(value)
    named = f", named by {table.header[used[0]]}" if labelled else ""
    table.announce(f"a matrix with {len(columns):,} properties and an entity in each row{named}")
    for name in (entities[-1], table.header[columns[-1]]):
        if folded(name) in ("total", "totals", "sum", "all"):
            log.warning("note: %r counts as a node. If it holds sums, remove it.", name)
    return _Pairs(
        rows, properties, np.array(weights), (entities, [table.header[i] for i in columns])
    )


def _from_matrix_market(file: File) -> BipartiteGraph:
    from scipy.io import mminfo, mmread

    data = file.decoded[0].encode()
    try:
        rows, columns, entries, *_ = mminfo(io.BytesIO(data))
        check_size(file.path, cells=entries)
        graph = graphs.as_graph(sparse.coo_array(mmread(io.BytesIO(data))))
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{file.path} cannot be read as Matrix Market: {error}") from None
    used = f"{rows:,} entities by {columns:,} properties; {entries:,} entries"
    log.info("read %s: Matrix Market, %s, no header; %s", file.path, file.decoded[1], used)
    return graph


def _from_pajek(file: File) -> _Pairs:
    pairs, nodes = declared.pajek(file)
    log.info("read %s: Pajek, %s; edges: %d", file.path, file.decoded[1], len(pairs))
    return _Pairs([entity for entity, _ in pairs], [prop for _, prop in pairs], nodes=nodes)


def _graph(pairs: _Pairs, neighbours: bool) -> BipartiteGraph:
    names = [sorted({*cells, *more}) for cells, more in zip(pairs[:2], pairs.nodes, strict=True)]
    layouts.note_lookalikes(names)
    if neighbours:
        names = [sorted({*names[0], *names[1]})] * 2
    elif shared := [name for name in {*names[0]} & {*names[1]} if not name.isdigit()]:
        mend = "If there is one kind of node, pass --neighbours"
        log.warning("note: A name on both sides, such as %r, is two nodes. %s.", min(shared), mend)
    edges = np.empty((len(pairs.entities), 2), np.int64)
    for side, cells in enumerate(pairs[:2]):
        number = {name: i for i, name in enumerate(names[side])}
        edges[:, side] = [number[cell] for cell in cells]
    weights = np.ones(len(edges)) if pairs.weights is None else pairs.weights
    graphs.check_size(shape := (len(names[0]), len(names[1])))
    graph = graphs.as_graph(sparse.coo_array((weights, tuple(edges.T)), shape=shape))
    labels = np.array(names[0], object), np.array(names[1], object)
    return _finished(replace(graph, names=labels), neighbours)


def _finished(graph: BipartiteGraph, neighbours: bool) -> BipartiteGraph:
    if not len(graph.edges):
        raise UsageError("The network has no pairs: all its entries are 0.")
    if neighbours:
        if graph.shape[0] != graph.shape[1]:
            raise UsageError(f"--neighbours needs a square matrix, not one of shape {graph.shape}.")
        matrix = graph.matrix()
        graph = replace(graphs.as_graph(matrix.maximum(matrix.T)), names=graph.names)
    return graph
