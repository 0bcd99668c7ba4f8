"""Find the percolation threshold and curves of a complete graph or of your own pairs.

FILE is a table of pairs, a matrix or lists of properties, or it is KONECT, SNAP, Pajek, a NetworkX
edge list or Matrix Market. Pairs have the columns `entity` and `property`, or else the first two.
The threshold is Eq. 2 on the network's own degrees: the share of its pairs that must be kept for a
giant cluster. The curves and their figure are written to --out.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emergence_jax.cli import reading
from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    import numpy as np

    from emergence_jax.theory.percolation import BipartiteGraph, CompleteGraph

EXAMPLE = "emergence percolate --entities 1000 --properties 1000"

_MAX_NODES = 2_000_000
_MAX_REPEATS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entities", type=int, metavar="N", help="entities of a complete graph")
    add("--properties", type=int, metavar="M", help="its properties")
    add("--edges", type=Path, metavar="FILE", help="your own network")
    add("--columns", nargs=2, metavar=("ENTITY", "PROPERTY"), help="the columns of FILE")
    layouts = ["pairs", "matrix", "lists", "adjacency", "baskets"]
    add("--layout", choices=layouts, help="what FILE holds, if in doubt")
    add("--neighbours", action="store_true", help="one kind of node: each against its neighbours")
    reading.add_header(parser)
    add("--orders", default="0,1,2,4,8", metavar="LIST", help="the n of T(n) (default: 0,1,2,4,8)")
    add("--repeats", type=int, metavar="COUNT", help="simulations (default: 32, fewer if large)")
    add("--seed", type=int, default=0, help="the seed of the first simulation")
    add("--out", type=Path, metavar="DIR", help="default: runs/percolate-NAME")
    add("--json", action="store_true", help="print JSON, with the curves")


def run(args: argparse.Namespace) -> None:
    orders = _checked(args)

    from emergence_jax.analysis.percolation import curve_table
    from emergence_jax.report.network import write_curves
    from emergence_jax.theory.percolation import CompleteGraph, read_edge_list
    from emergence_jax.theory.percolation.survey import survey

    graph: BipartiteGraph | CompleteGraph
    if args.edges:
        options = {"header": args.header, "layout": args.layout, "neighbours": args.neighbours}
        graph = read_edge_list(args.edges, args.columns, **options)
        name, label = args.edges.stem, "share p of the pairs that is kept"
    else:
        graph = CompleteGraph(args.entities, args.properties)
        name, label = f"{args.entities}x{args.properties}", "density p"
    found = survey(graph, orders, args.repeats, args.seed)
    curves, threshold = curve_table(found.simulated, found.theory), found.theory.threshold

    if args.json:
        listed = {key: list(map(_finite, values)) for key, values in curves.items()}
        print(json.dumps(found.summary | {"curves": listed}, allow_nan=False))
    else:
        _print(found.summary, curves)
    if threshold >= 1:
        print(_why_not(threshold, bool(args.edges)), file=sys.stderr if args.json else sys.stdout)
    folder = args.out or Path("runs", f"percolate-{name}")
    write_curves(folder, curves, threshold, label)
    print(f"wrote curves.csv, curves.png and curves.pdf in {folder}", file=sys.stderr)


def _checked(args: argparse.Namespace) -> list[int]:
    """Refuses what does not fit together, and returns the finite orders."""
    sides = [side for side in (args.entities, args.properties) if side is not None]
    if len(sides) != (0 if args.edges else 2):
        raise UsageError("Give either --entities N and --properties M, or --edges FILE.")
    if sides and not (min(sides) >= 1 and sum(sides) <= _MAX_NODES):
        raise UsageError(
            f"--entities and --properties are each at least 1, and their limit is {_MAX_NODES:,} "
            f"together, not {sides[0]:,} and {sides[1]:,}. A complete graph's threshold is "
            "1/sqrt((N-1)(M-1)) at any size."
        )
    if sides and (args.columns or args.layout or args.header or args.neighbours):
        raise UsageError("--columns, --layout, --header and --neighbours need --edges FILE.")
    if args.repeats is not None and not 1 <= args.repeats <= _MAX_REPEATS:
        raise UsageError(f"--repeats lies between 1 and {_MAX_REPEATS:,}, not {args.repeats}.")
    if args.seed < 0:
        raise UsageError(f"--seed is 0 or more, not {args.seed}.")
    words = [word for word in args.orders.replace(",", " ").split() if word != "inf"]
    if not all(word.isdecimal() and len(word) < 7 for word in words):
        raise UsageError(f"--orders is a list of numbers such as 0,1,4, not {args.orders!r}.")
    return sorted(set(map(int, words)))


def _print(result: dict[str, Any], curves: dict[str, np.ndarray]) -> None:
    print("{entities:,} entities, {properties:,} properties, {pairs:,} pairs".format(**result))
    if result["percolates"]:
        needed = result["threshold"] * result["pairs"]
        print(f"threshold {result['threshold']:.6g}: about {needed:,.0f} of these pairs, at random")
    if now := result.get("now"):
        print(
            "now: clusters {clusters:,}; the largest has {largest_entities:,} entities and "
            "{largest_properties:,} properties".format(**now)
        )
        shares = ", ".join(f"n={n}: {share:.4g}" for n, share in now["connected_share"].items())
        estimated = "" if now["finite_orders_exact"] else " (finite n from a sample of nodes)"
        print(f"share of all pairs that T(n) connects now: {shares}{estimated}")
    print(f"\nmeans of {result['repeats']} simulations; under each n, the share of connected pairs")
    names = [name for name in curves if not name.endswith("theory")]
    titles = ["p", "largest", "mean size", *(f"n={name.split('_')[-1]}" for name in names[3:])]
    print("".join(f"{title:>10}" for title in titles))
    for row in range(0, len(curves["p"]), 4):
        print("".join(f"{curves[name][row]:10.3g}" for name in names))


def _why_not(threshold: float, own_pairs: bool) -> str:
    cause = (
        f"Eq. 2 gives a threshold of {threshold:.3g}, and no more than all pairs can be kept"
        if math.isfinite(threshold)
        else "on one side no node has a second edge"
    )
    mend = "more pairs that share entities and properties" if own_pairs else "more nodes a side"
    return f"This graph cannot percolate: {cause}. It needs {mend}."


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
