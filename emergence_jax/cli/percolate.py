"""Find the percolation threshold and curves of a complete graph or of your own pairs.

An edge list is CSV, TSV, JSON or Parquet with a header. It has the columns `entity` and
`property`, or else its first two are those. Its threshold is Eq. 2 on its own degrees: the share of
its pairs that must be kept for a giant cluster. The curves and their figure are written to --out.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    import numpy as np

    from emergence_jax.theory.percolation import BipartiteGraph, CompleteGraph

EXAMPLE = "emergence percolate --entities 1000 --properties 1000"

_REACH = 8  # The curves run from p_c / 8 to 8 p_c.
_POINTS = 49
_MAX_NODES = 2_000_000
_MAX_REPEATS = 10_000
_SOURCES = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entities", type=int, metavar="N", help="entities of a complete graph")
    add("--properties", type=int, metavar="M", help="its properties")
    add("--edges", type=Path, metavar="FILE", help="a table with one pair a row")
    add("--columns", nargs=2, metavar=("ENTITY", "PROPERTY"), help="the columns of FILE")
    add("--orders", default="0,1,2,4,8", metavar="LIST", help="the n of T(n) (default: 0,1,2,4,8)")
    add("--repeats", type=int, metavar="COUNT", help="simulations (default: 32, fewer if large)")
    add("--seed", type=int, default=0, help="the seed of the first simulation")
    add("--out", type=Path, metavar="DIR", help="default: runs/percolate-NAME")
    add("--json", action="store_true", help="print JSON, with the curves")


def run(args: argparse.Namespace) -> None:
    orders = _checked(args)

    import numpy as np

    from emergence_jax.report.percolation_curves import curve_table
    from emergence_jax.theory import percolation

    graph: BipartiteGraph | CompleteGraph
    if args.edges:
        graph = percolation.read_edge_list(args.edges, args.columns)
        pairs, name = len(graph.edges), args.edges.stem
    else:
        graph = percolation.CompleteGraph(args.entities, args.properties)
        pairs, name = math.prod(graph.shape), f"{args.entities}x{args.properties}"
    theory = percolation.Ensemble.of(graph)
    threshold = theory.threshold
    top = 1 if args.edges else min(_REACH * threshold, 1)
    densities = np.geomspace(min(threshold, 1) / _REACH, top, _POINTS)
    work = max(int(pairs * top), sum(graph.shape))
    repeats = args.repeats or min(max(1_000_000 // work, 1), 32)
    seeds, sources = range(args.seed, args.seed + repeats), _SOURCES if work < 50_000 else 64
    simulated = percolation.bond_percolation(graph, densities, seeds, orders, sources=sources)
    curves = curve_table(simulated, theory)

    result: dict[str, Any] = {
        "entities": graph.shape[0],
        "properties": graph.shape[1],
        "pairs": pairs,
        "threshold": _finite(threshold),
        "percolates": threshold < 1,
        "repeats": repeats,
    }
    if isinstance(graph, percolation.BipartiteGraph):
        result["now"] = _now(graph, orders)
    if args.json:
        result["curves"] = {key: list(map(_finite, values)) for key, values in curves.items()}
        print(json.dumps(result, allow_nan=False))
    else:
        _print(result, curves)
    if threshold >= 1:
        print(_why_not(threshold, bool(args.edges)), file=sys.stderr if args.json else sys.stdout)
    label = "share p of the pairs that is kept" if args.edges else "density p"
    _write(args.out or Path("runs", f"percolate-{name}"), curves, threshold, label)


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
    if args.columns and sides:
        raise UsageError("--columns names two columns of --edges FILE. Leave it out.")
    if args.repeats is not None and not 1 <= args.repeats <= _MAX_REPEATS:
        raise UsageError(f"--repeats lies between 1 and {_MAX_REPEATS:,}, not {args.repeats}.")
    if args.seed < 0:
        raise UsageError(f"--seed is 0 or more, not {args.seed}.")
    words = [word for word in args.orders.replace(",", " ").split() if word != "inf"]
    if not all(word.isdecimal() and len(word) < 7 for word in words):
        raise UsageError(f"--orders is a list of numbers such as 0,1,4, not {args.orders!r}.")
    return sorted(set(map(int, words)))


def _now(graph: BipartiteGraph, orders: list[int]) -> dict[str, Any]:
    """How connected the pairs are as they stand."""
    from emergence_jax.theory.percolation import cluster_curve, connected_shares

    clusters = cluster_curve(graph.edges, graph.shape, [len(graph.edges)])
    ns = [*orders, math.inf]
    sources = max(64, 2_000_000_000 // len(graph.edges))  # About a second for each n.
    shares = connected_shares(graph, ns, sources=sources)
    return {
        "density": len(graph.edges) / math.prod(graph.shape),
        "clusters": int(graph.clusters()[0].max()) + 1,
        "largest_entities": int(clusters.largest_entities[0]),
        "largest_properties": int(clusters.largest_properties[0]),
        "connected_pairs": int(clusters.connected_pairs[0]),
        "connected_share": {f"{n:g}": share for n, share in zip(ns, shares.tolist(), strict=True)},
        "finite_orders_exact": sources >= min(graph.shape),
    }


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
    for row in range(0, _POINTS, 4):
        print("".join(f"{curves[name][row]:10.3g}" for name in names))


def _why_not(threshold: float, own_pairs: bool) -> str:
    cause = (
        f"Eq. 2 gives a threshold of {threshold:.3g}, and no more than all pairs can be kept"
        if math.isfinite(threshold)
        else "on one side no node has a second edge"
    )
    mend = "more pairs that share entities and properties" if own_pairs else "more nodes a side"
    return f"This graph cannot percolate: {cause}. It needs {mend}."


def _write(folder: Path, curves: dict[str, np.ndarray], threshold: float, label: str) -> None:
    import matplotlib as mpl

    from emergence_jax.files.atomic import atomic
    from emergence_jax.files.tables import write_csv
    from emergence_jax.report import style
    from emergence_jax.report.percolation_curves import draw_curves

    rows = zip(*(column.tolist() for column in curves.values()), strict=True)
    write_csv(folder / "curves.csv", list(curves), rows)
    with mpl.rc_context(style.RC):
        figure = draw_curves(curves, threshold, label)
        for form in ("png", "pdf"):
            with atomic(folder / f"curves.{form}") as scratch:
                figure.savefig(scratch, format=form, dpi=150)
    print(f"wrote curves.csv, curves.png and curves.pdf in {folder}", file=sys.stderr)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
