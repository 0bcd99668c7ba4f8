"""Graphs, T(n) and growing clusters, against the paper's example and against NetworkX."""

import math
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from emergence_jax.errors import UsageError
from emergence_jax.theory import percolation as P
from emergence_jax.theory.percolation import newman_ziff

PAPER = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1]])
PAIRS = [("Alice", "walk"), ("Alice", "ride"), ("astronaut", "walk"), ("telephone", "ring")]


def random_edges(seed, most=14):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, most, 2).tolist())
    return rng.integers(0, shape, (rng.integers(0, 1.5 * sum(shape)), 2)), shape


def to_networkx(edges, shape):
    graph = nx.Graph()
    for side, count in enumerate(shape):
        graph.add_nodes_from([(side, i) for i in range(count)], bipartite=side)
    graph.add_edges_from(((1, p), (0, e)) for e, p in edges.tolist())
    return graph


def test_the_papers_example():
    assert P.concept_propagation_matrix(PAPER, 0).toarray().tolist() == PAPER.tolist()
    first = P.concept_propagation_matrix(PAPER, 1).toarray()
    assert first.tolist() == [[3, 2, 0], [2, 1, 0], [0, 0, 1]]
    assert (P.propagation_support(PAPER).toarray() == (first > 0)).all()
    assert P.connected_shares(PAPER, [0, 1, 10**9, math.inf]) * 9 == pytest.approx([4, 5, 5, 5])


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        pd.DataFrame(PAIRS),
        np.array(PAIRS),
        PAPER * 7.0,
        sparse.csc_matrix(PAPER),
        sparse.coo_array(([1, 1, 1, 1, 0], ([0, 0, 1, 2, 2], [0, 1, 0, 2, 0]))),
        to_networkx(np.argwhere(PAPER), (3, 3)),
    ],
)
def test_every_form_gives_the_same_density_matrix(source):
    density = P.concept_density_matrix(source)
    assert density.nnz == 4
    assert density.toarray() == pytest.approx(PAPER)


def test_repeats_are_weights_and_a_name_on_both_sides_is_two_nodes():
    pairs = [("a", "a"), ("b", "a"), ("a", "a")]
    assert P.concept_density_matrix(pairs).toarray().tolist() == [[1], [0.5]]
    assert [names.tolist() for names in P.as_graph(pairs).names] == [["a", "b"], ["a"]]


@pytest.mark.parametrize("seed", range(25))
def test_paths_agree_with_networkx(seed):
    edges, shape = random_edges(seed, most=150 if seed < 3 else 14)
    twin = to_networkx(edges, shape)
    order = np.full(shape, np.inf)
    for entity in range(shape[0]):
        for (side, node), hops in nx.shortest_path_length(twin, (0, entity)).items():
            if side:
                order[entity, node] = hops // 2
    assert (P.propagation_order(twin) == order).all()
    for n in (0, 1, 2, 5, 10**12, math.inf):
        expected = np.isfinite(order) & (order <= n)
        assert (P.propagation_support(twin, n).toarray() == expected).all()
        assert P.connected_share(twin, n) == pytest.approx(expected.mean())


@pytest.mark.parametrize("seed", range(25))
def test_growing_clusters_agree_with_networkx(seed):
    edges, shape = random_edges(seed)
    curve = P.cluster_curve(edges, shape)
    percolates = []
    for k in range(len(edges) + 1):
        twin = to_networkx(edges[:k], shape)
        clusters = nx.connected_components(twin)
        sides = np.array([np.bincount([side for side, _ in c], minlength=2) for c in clusters])
        sizes = np.sort(sides.sum(axis=1))
        assert curve.largest_cluster[k] == sizes[-1] / sum(shape)
        assert curve.connected_pairs[k] == sides.prod(axis=1).sum()
        assert [curve.entity_squares[k], curve.property_squares[k]] == (sides**2).sum(0).tolist()
        assert curve.mean_cluster_size()[k] == sizes[:-1] @ sizes[:-1] / max(sizes[:-1].sum(), 1)
        forks = [sum(d * (d - 1) for (s, _), d in twin.degree if s == side) for side in (0, 1)]
        percolates.append(k > 0 and math.prod(forks) >= twin.number_of_edges() ** 2)
    onset = next((k for k in range(len(percolates)) if all(percolates[k:])), None)
    assert P.percolation_onset(edges, shape) == onset
    at = [0, len(edges) // 2, len(edges) // 2, len(edges)]
    assert (P.cluster_curve(edges, shape, at).connected_pairs == curve.connected_pairs[at]).all()


@pytest.mark.parametrize("shape", [(6, 9), (9, 6)])
def test_strengths_agree_with_dense_products_and_have_a_limit(shape):
    rng = np.random.default_rng(0)
    blocks = [rng.random(shape) * (rng.random(shape) < 0.6), np.zeros((1, 1)), np.full((2, 2), 0.1)]
    density = sparse.block_diag(blocks).toarray()
    expected = np.linalg.matrix_power(density @ density.T, 3) @ density
    assert P.concept_propagation_matrix(density, 3).toarray() == pytest.approx(expected)
    limit = P.concept_propagation_matrix(density, math.inf, normalised=True).toarray()
    late = P.concept_propagation_matrix(density, 10**9, normalised=True).toarray()
    assert late == pytest.approx(limit)
    assert limit[-2:, -2:] == pytest.approx(0.5)  # The weak cluster does not fade away.


def test_the_limit_of_a_large_cluster():
    density = np.random.default_rng(0).random((210, 220))
    u, _, vt = np.linalg.svd(density)
    limit = P.concept_propagation_matrix(density, math.inf, normalised=True).toarray()
    np.testing.assert_allclose(limit, np.outer(u[:, 0], vt[0]))


def test_a_graph_that_outgrows_the_cache_agrees_with_scipy():
    """Only there does the loop look ahead, which must stop short of the last edges."""
    shape = newman_ziff._CACHED_NODES, 30_000
    edges = np.random.default_rng(0).integers(0, shape, (2 * sum(shape), 2))
    curve = P.cluster_curve(edges, shape)
    for k in (10, len(edges) // 4, len(edges) - 20, len(edges)):
        ends = edges[:k, 0], shape[0] + edges[:k, 1]
        twin = sparse.coo_array((np.ones(k), ends), shape=(sum(shape),) * 2)
        count, labels = sparse.csgraph.connected_components(twin, directed=False)
        e, p = (np.bincount(side, minlength=count) for side in np.split(labels, shape[:1]))
        assert curve.largest_entities[k] + curve.largest_properties[k] == (e + p).max()
        sums = curve.connected_pairs[k], curve.entity_squares[k], curve.property_squares[k]
        assert sums == (e @ p, e @ e, p @ p)


def test_counts_exceed_32_bits():
    nodes = np.arange(70_000)
    stars = np.concatenate([np.stack([nodes, 0 * nodes], 1), np.stack([0 * nodes, nodes], 1)])
    curve = P.cluster_curve(stars, (70_000, 70_000), [len(stars)])
    assert curve.connected_pairs[0] == 70_000**2
    assert curve.mean_cluster_size()[0] == 0
    graph = P.BipartiteGraph.from_indices(stars, (70_000, 70_000))
    assert P.connected_share(graph) == 1
    with pytest.raises(UsageError, match="limit"):
        P.propagation_support(graph, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.as_graph(np.array([[0, 5], [1, 2]])), "from_indices"),
        (lambda: P.as_graph(np.array([[1.0, -1.0]])), r"\(0, 1\)"),
        (lambda: P.as_graph([]), "at least one"),
        (lambda: P.as_graph("pairs.csv"), "read_edge_list"),
        (lambda: P.as_graph([("a", None)]), "missing"),
        (lambda: P.as_graph(nx.path_graph(3)), "bipartite"),
        (lambda: P.cluster_curve([[0, 0], [0, 3]], (3, 3)), "Edge 1"),
        (lambda: P.cluster_curve([[0, 0]], (3, 3), at=[2]), "at most 1"),
        (lambda: P.cluster_curve([[0, 0]], (3, 10**9)), "limit"),
        (lambda: P.connected_share(PAPER, 1.5), "order"),
        (lambda: P.concept_propagation_matrix(PAPER * 1e9, 100), "overflows"),
        (lambda: P.concept_propagation_matrix(PAPER, math.inf), "normalised"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_the_theory_package_loads_no_jax():
    code = """
import importlib, pkgutil, sys, emergence_jax.theory as theory
for module in pkgutil.walk_packages(theory.__path__, "emergence_jax.theory."):
    importlib.import_module(module.name)
assert "emergence_jax.theory.percolation.graph" in sys.modules
assert not {"jax", "jaxlib", "flax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
