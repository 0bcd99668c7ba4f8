"""What the graph of seen pairs predicts, with no model: T(n) at the end, and D(t) on the way."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from emergence_jax.tasks.language.graph import TypeGraph
from emergence_jax.tasks.language.items import Items, draw_items
from emergence_jax.tasks.language.language import Language
from emergence_jax.tasks.language.replay import first_seen
from emergence_jax.tasks.language.vocabulary import END, Role
from emergence_jax.theory.percolation import BipartiteGraph, percolation_onset, propagation_order

_POINTS, _POINTS_A_DECADE = 60, 10

Properties = Int[np.ndarray, "N K"]


class Replay(NamedTuple):
    """D(t) of one member, in steps that are split as if a batch's examples came one by one."""

    percolates: float | None
    auc: dict[float, float]  # By step.


def propagation_auc(task: Language, seed: int, orders: Iterable[int]) -> dict[str, float]:
    """`pairs/auc` of T(n), as `graph_1`, `graph_2`, … and `graph_inf`."""
    graph = task.type_graph(seed)
    items, order = (
        draw_items(graph, task.vocabulary, task.eval.items, seed),
        propagation_order(graph.seen),
    )
    scores = {}
    for n in (*sorted(set(orders)), math.inf):
        support = np.isfinite(order) & (order <= n)
        connected = functools.partial(np.take_along_axis, support, axis=1)
        scores[f"graph_{n:g}"] = _auc(task, items, connected)
    return scores


@functools.lru_cache(maxsize=256)  # Members that differ only in their optimizer see the same data.
def replay(task: Language, seed: int, batch_size: int, steps: int) -> Replay:
    """When D(t) percolates, and `pairs/auc` of a judge that accepts what its paths join."""
    graph = task.type_graph(seed)
    items = draw_items(graph, task.vocabulary, task.eval.items, seed)
    shown = first_seen(task, seed, batch_size, steps)
    order = np.lexsort([np.random.default_rng(seed).random(len(shown)), shown])
    times = _within_steps(shown[order])
    edges, shape = np.stack(graph.edges, axis=1)[order[: len(times)]], graph.seen.shape

    def auc(count: int) -> float:
        entity, prop = BipartiteGraph(edges[:count], shape).clusters()
        return _auc(task, items, lambda properties: prop[properties] == entity[:, None])

    counts = np.unique(np.ceil(len(edges) ** np.linspace(0, 1, _POINTS)).astype(int))
    curve = {0.0: 0.5} | {
        float(times[count - 1]): auc(count) for count in counts[counts <= len(edges)] if count
    }
    curve[float(steps)] = auc(len(edges))
    onset = percolation_onset(edges, shape)
    return Replay(None if onset is None else float(times[onset - 1]), curve)


def seen_graph(task: Language, seed: int, batch_size: int, steps: int) -> Iterator[dict[str, Any]]:
    """`connected_pairs` of D(t), and the `auc` that they give, at steps even in log."""
    graph, first = task.type_graph(seed), first_seen(task, seed, batch_size, steps)
    points = np.geomspace(1, steps, 2 + int(_POINTS_A_DECADE * np.log10(steps)))
    for step in np.unique(points.round().astype(int)).tolist():
        shares = connected_pairs(graph, first <= step)
        right, wrong = np.array([shares["unseen"], shares["invalid"]], float)
        yield {"step": step} | shares | {"auc": (1 + right - wrong) / 2}


def connected_pairs(graph: TypeGraph, shown: Bool[np.ndarray, " E"]) -> dict[str, Any]:
    """The share of the edges that are `shown`, and of each kind of pair that a path of them joins.

    `valid` is the support of T(∞) within classes. The other kinds are those of the task's tests:
    `unseen` and `invalid` leave out every edge, and distances start from the classes that share.
    """
    entity, prop = graph.edges
    seen_so_far = BipartiteGraph(np.stack([entity, prop], axis=1)[shown], graph.seen.shape)
    entity_cluster, property_cluster = seen_so_far.clusters()
    sizes, distances = np.bincount(graph.entity_class), graph.distances
    # For each class and property: how many entities there are, and how many a path joins to it.
    pairs = np.repeat(sizes[:, None], len(property_cluster), 1)
    members = np.zeros((len(sizes), sum(graph.seen.shape)), int)
    np.add.at(members, (graph.entity_class, entity_cluster), 1)
    joined = members[:, property_cluster]

    def share(kind: np.ndarray) -> float | None:
        total = pairs[kind].sum()
        return float(joined[kind].sum() / total) if total else None

    shares = {"shown": float(shown.mean()), "valid": share(distances == 0)}
    edges = graph.entity_class[entity], prop
    np.subtract.at(pairs, edges, 1)
    np.subtract.at(joined, edges, entity_cluster[entity] == property_cluster[prop])
    sharing = (distances == 1).any(1, keepdims=True) | ~(distances == 1).any()
    shares |= {"unseen": share(distances == 0), "invalid": share(distances > 0)}
    return shares | {f"distance_{d}": share(sharing & (distances == d)) for d in range(3)}


def _auc(
    task: Language, items: Items, connected: Callable[[Properties], Bool[np.ndarray, "N K"]]
) -> float:
    """The metric `pairs/auc`, on the same items, of a judge that accepts the connected pairs.

    `connected` is given K properties for each entity.
    """
    first = task.vocabulary.tokens(Role.DESCRIPTOR).start
    unseen, invalid = np.asarray(items.unseen), np.asarray(items.invalid)
    scored = (unseen[:, 0] != END) & (invalid[:, 0] != END)
    if not scored.any():
        return np.nan
    right, wrong = (connected(np.maximum(t - first, 0))[scored].mean() for t in (unseen, invalid))
    return float(1 + right - wrong) / 2


def _within_steps(shown: Float[np.ndarray, " E"]) -> Float[np.ndarray, " seen"]:
    """Spreads the new edges of each step over it, as if its examples came one by one.

    One large batch can percolate the graph, and whole steps would then hide every trend. New edges
    come at a pace in proportion to those still missing.
    """
    steps = shown[np.isfinite(shown)]
    before, after = (np.searchsorted(steps, steps, side) for side in ("left", "right"))
    missing = len(shown) + 0.5 - before
    done = np.log1p(-(np.arange(1, len(steps) + 1) - before) / missing)
    return steps - 1 + done / np.log1p(-(after - before) / missing)
