import itertools

import networkx as nx
import numpy as np
import pytest

from emergence_jax.errors import UsageError
from emergence_jax.theory.coverage import theorem


def draws_until_connected(n, k, seed):
    """Adds one draw at a time, from the same stream, until every evidence graph is connected."""
    rng = np.random.default_rng([seed, n])
    bridge = rng.integers(n, size=n * n)
    graphs = {b: nx.empty_graph(np.flatnonzero(bridge == b).tolist()) for b in set(bridge)}
    contexts = [set() for _ in bridge]
    for size in itertools.count():
        if all(map(nx.is_connected, graphs.values())):
            return size
        if size % (4 * n * n) == 0:
            draws = iter(rng.integers(n**3, size=4 * n * n).tolist())
        a, x3 = divmod(next(draws), n)
        contexts[a].add(x3)
        graph = graphs[bridge[a]]
        graph.add_edges_from([(a, b) for b in graph if len(contexts[a] & contexts[b]) >= k])


@pytest.mark.parametrize(("n", "seed"), [(4, 0), (6, 1), (9, 2)])
def test_connection_sizes_are_exact(n, seed):
    ks = [3, 1, 2]
    expected = [draws_until_connected(n, k, seed) for k in ks]
    assert theorem.connection_sizes(n, ks, seed) == expected


def test_isolated_fragments_predict_the_median():
    sizes = np.median([theorem.connection_sizes(24, [1, 3], seed) for seed in range(25)], axis=0)
    assert sizes == pytest.approx([theorem.isolation_threshold(24, k) for k in (1, 3)], rel=0.1)


def test_intersection_threshold_is_the_proofs_p_times_n_cubed():
    p = (6 * 2 * np.log(200) / 200) ** (0.5 / 3) / np.sqrt(200)
    assert theorem.intersection_threshold(200, 3) == pytest.approx(p * 200**3)


@pytest.mark.parametrize("n", [2, theorem.MAX_N + 1])
def test_sizes_out_of_range_are_refused(n):
    with pytest.raises(UsageError, match="Choose one from 3"):
        theorem.connection_sizes(n, [3], 0)
