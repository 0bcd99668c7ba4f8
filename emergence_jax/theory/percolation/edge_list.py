"""A user's file of pairs as a graph."""

from pathlib import Path

import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.files.tables import Table, read_table
from emergence_jax.theory.percolation.graph import BipartiteGraph

_NAMES = "entity", "property"


def read_edge_list(path: str | Path, columns: tuple[str, str] | None = None) -> BipartiteGraph:
    """Reads one pair a row from CSV, TSV, JSON or Parquet. Names are text.

    The entity and the property are the named `columns`, else the columns `entity` and `property`,
    else the first two. Nodes and edges are sorted by name, so the rows' order changes no result.
    """
    table = read_table(path, columns or _NAMES)
    sides = [table.filled(column) for column in _columns(table, columns)]
    names = [sorted(set(cells)) for cells in sides]
    edges = np.empty((len(sides[0]), 2), np.int64)
    for side, cells in enumerate(sides):
        number = {name: i for i, name in enumerate(names[side])}
        edges[:, side] = [number[cell] for cell in cells]
    return BipartiteGraph.from_indices(
        edges[np.lexsort(edges.T)],
        (len(names[0]), len(names[1])),
        tuple(np.array(side, object) for side in names),
    )


def _columns(table: Table, names: tuple[str, str] | None) -> tuple[int, int]:
    if names is None and None not in map(table.find, _NAMES):
        names = _NAMES
    if names is not None:
        first, second = map(table.index, names)
        if first == second:
            raise UsageError(f"{names[0]!r} is given as both columns. Name two different ones.")
        return first, second
    if len(table.header) < 2:
        raise UsageError(
            f"{table.path} has only the column {table.header[0]!r}. An edge list needs two: the "
            "entity, then the property."
        )
    numbered = len(table.header) > 2 and table.header[0] == "Unnamed: 0"  # By pandas.
    return (1, 2) if numbered else (0, 1)
