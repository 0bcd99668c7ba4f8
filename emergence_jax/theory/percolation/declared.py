"""What a network's file declares: one kind of node, edges that are removed, Pajek's two sides."""

import re
import shlex

from emergence_jax.errors import UsageError
from emergence_jax.files.text import File, check_size

# How each format says that it has one kind of node, and the layout that overrules it, if any.
_ONE_MODE = {
    r"\A\s*%\s*sym\b.*": None,  # KONECT
    r"\A\s*%\s*asym\b.*": "pairs",
    r"^#\s*undirected graph\b.*": None,  # SNAP
    r"^#\s*directed graph\b.*": "pairs",
    r"\A%%MatrixMarket.*(symmetric|hermitian)": "matrix",
    r"^\*vertices[ \t]+\d+[ \t]*$": None,  # Pajek
}
_DYNAMIC = re.compile(r"\s*%\s*(bip|sym|asym)\s+dynamic\b")
is_pajek = re.compile(r"(?:(?:%.*|\*network.*|[ \t]*)\n)*\*vertices\s", re.IGNORECASE).match


def refuse_one_mode(file: File, layout: str | None) -> None:
    """Read as two sides, such a file would give whichever end of an edge was written first."""
    for pattern, other in _ONE_MODE.items():
        said = re.search(pattern, file.decoded[0][:10_000], re.IGNORECASE | re.MULTILINE)
        if said and not (layout and layout == other):
            raise UsageError(
                f"{file.path} says that it has one kind of node ({said[0].strip()!r}), and "
                "percolation needs entities and properties. Pass --neighbours to take the nodes "
                "against their neighbours"
                + (f", or --layout {other} to take it as it is written." if other else ".")
            )


def without_removed_edges(file: File) -> File:
    """In KONECT's dynamic networks, a row `from to -1 time` removes an edge. The latest counts."""
    if not (kind := _DYNAMIC.match(file.decoded[0])):
        return file
    lines, events = file.decoded[0].split("\n"), []
    for i, line in enumerate(lines):
        if (cells := line.split()) and not cells[0].startswith("%"):
            try:
                first, second, change, *time = map(float, cells)
            except ValueError:
                raise UsageError(f"{file.path}, row {i + 1} is not `from to ±1 time`.") from None
            edge = frozenset((first, second)) if kind[1] == "sym" else (first, second)
            events.append((time, i, edge, change))
    latest = {edge: (i, change) for _, i, edge, change in sorted(events)}
    kept = {i for i, change in latest.values() if change > 0}
    text = "\n".join(line if i in kept or "%" in line else "" for i, line in enumerate(lines))
    return File(file.path, text.encode())


def pajek(file: File) -> tuple[list[tuple[str, str]], tuple[list[str], list[str]]]:
    """The pairs, and all the entities and properties. `*Vertices 9 4` has 4 entities first.

    NetworkX's `parse_pajek` fails on that line, so its readers of edges get a section each.
    """
    import networkx as nx

    labels, edges, sizes = dict[int, str](), list[tuple[int, int]](), [0]
    for section in re.split(r"(?m)^\*", re.sub(r"(?m)^%.*", "", file.decoded[0]))[1:]:
        head, *lines = filter(None, map(str.strip, f"*{section}".split("\n")))
        name, *words = head.lower().split()
        try:
            if name == "*vertices":
                sizes = [int(words[0]), *map(int, words[1:2])]
                labels = {int(n): rest[0] for n, *rest in map(shlex.split, lines) if rest}
            elif name in ("*edges", "*arcs"):
                edges += nx.parse_edgelist(lines, "%", None, nx.DiGraph, int, data=False).edges
            elif name in ("*edgeslist", "*arcslist"):
                edges += nx.parse_adjlist(lines, "%", None, nx.DiGraph, int).edges
            elif name != "*network":
                raise ValueError("only *Vertices, *Edges, *Arcs and their lists are read")
        except (ValueError, TypeError, IndexError) as error:
            raise UsageError(f"{file.path} has a fault under {head!r}: {error}") from None
    check_size(file.path, cells=sizes[0])
    vertices = range(1, sizes[0] + 1)
    sides = (vertices[: sizes[1]], vertices[sizes[1] :]) if sizes[1:] else (vertices, vertices)
    if any(len({labels.get(n, str(n)) for n in side}) < len(side) for side in sides):
        labels = {}  # Two vertices with one label must stay two.
    entities, properties = ({n: labels.get(n, str(n)) for n in side} for side in sides)
    pairs = []
    for low, high in map(sorted, edges):
        if low not in entities or high not in properties:
            raise UsageError(f"{file.path}: the edge {low} {high} does not join its two sides.")
        pairs.append((entities[low], properties[high]))
    return pairs, (list(entities.values()), list(properties.values()))
