"""The generating functions, the simulation and finite-size scaling, each against the others."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from emergence_jax.errors import UsageError
from emergence_jax.theory import percolation as P
from emergence_jax.theory.finite_size import collapse, critical_point
from emergence_jax.theory.percolation import DegreeDistribution as Degrees
from emergence_jax.theory.percolation import bond

POISSON = P.Ensemble(Degrees.poisson(4), Degrees.poisson(0.4))


def test_the_threshold_of_a_complete_graph():
    assert P.percolation_threshold(P.CompleteGraph(1000, 1000)) == pytest.approx(1 / 999)
    assert P.percolation_threshold(np.ones((5, 10))) == pytest.approx(1 / 6)
    assert P.percolation_threshold(P.as_graph(P.CompleteGraph(5, 10))) == pytest.approx(1 / 6)
    assert P.percolation_threshold(P.CompleteGraph(1, 10)) == math.inf


def test_generating_functions_in_closed_form():
    x = np.linspace(0, 1, 5)
    assert POISSON.entities.g0(x, p=0.5) == pytest.approx(np.exp(2 * (x - 1)))
    assert Degrees.observed(3).g1(x, p=0.5) == pytest.approx(((1 + x) / 2) ** 2)
    zeta = special.zeta([1.5, 2.5, 3.5])
    assert Degrees.power_law(3.5).mean == pytest.approx(zeta[1] / zeta[2])
    assert Degrees.power_law(3.5).mean_excess == pytest.approx(zeta[0] / zeta[1] - 1, rel=1e-5)
    assert Degrees.power_law(1, 1, 2).mean == pytest.approx(4 / 3)


def test_poisson_giant_clusters_by_formula_and_by_simulation():
    assert POISSON.giant_cluster() == pytest.approx([0.5406, 0.1945], abs=5e-5)
    clusters = P.bond_percolation(P.CompleteGraph(50_000, 500_000), 4 / 500_000, range(16)).clusters
    assert clusters.largest_entities.mean() / 50_000 == pytest.approx(0.5406, abs=0.005)
    assert clusters.largest_properties.mean() / 500_000 == pytest.approx(0.1945, abs=0.002)


def test_theory_matches_simulation_on_uneven_degrees():
    rng = np.random.default_rng(0)
    entity = np.repeat(np.arange(20_000), rng.choice([1, 2, 9], 20_000))
    edges = np.stack([entity, rng.permutation(len(entity)) // 3], axis=1)
    graph = P.BipartiteGraph.from_indices(edges, (20_000, edges[:, 1].max() + 1))
    theory = P.Ensemble.of(graph)
    p = theory.threshold * np.array([0.4, 0.7, 1.5, 2.5])
    result = P.bond_percolation(graph, p, range(8), orders=[0, 2], sources=1000)
    clusters = result.clusters
    assert clusters.largest_cluster.mean(0) == pytest.approx(theory.largest_cluster(p), abs=0.01)
    assert result.shares[math.inf].mean(0) == pytest.approx(theory.connected_share(p), abs=0.01)
    for side in (0, 1):
        expected = theory.mean_cluster_size(p, side)
        assert clusters.mean_cluster_size(side).mean(0) == pytest.approx(expected, rel=0.05)
    for n in (0, 2):
        expected = theory.finite_step_share(p, n, graph.shape[1])
        assert result.shares[n].mean(0) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("gammas", "beta"),
    [((5, 5), 1), ((3.5, 3.5), 2), ((6, 3.4), 2.5), ((2.5, 2.5), 2), ((2.5, 6), 3)],
)
def test_beta_is_the_slope_of_the_giant_cluster(gammas, beta):
    theory = P.Ensemble(*(Degrees.power_law(gamma, smallest=3) for gamma in gammas))
    near, far = theory.largest_cluster(theory.threshold + np.array([1e-6, 1e-5]))
    assert theory.beta == pytest.approx(beta)
    assert np.log10(far / near) == pytest.approx(beta, rel=0.01)


def test_the_ends_of_the_range():
    theory = P.Ensemble.of(P.CompleteGraph(11, 11))
    assert theory.largest_cluster([0, 0.1, 1]).tolist() == [0, 0, 1]
    assert theory.mean_cluster_size([0, 0.1, 1]).tolist() == [1, math.inf, 0]
    assert theory.finite_step_share([0, 0.1, 1], 2, 11) == pytest.approx([0, 0.3, 1])
    empty = P.Ensemble.of(np.zeros((2, 2)))
    assert (empty.largest_cluster(), empty.mean_cluster_size()) == (0, 1)
    shares = P.bond_percolation(P.CompleteGraph(3, 4), [0, 1], [0], [0]).shares
    assert shares[0].tolist() == shares[math.inf].tolist() == [[0, 1]]


def test_each_edge_is_kept_independently():
    """On 2 by 3 nodes, the distribution of the connected pairs is a sum over 64 graphs."""
    exact = np.zeros(7)
    for kept in itertools.product([0.0, 1.0], repeat=6):
        pairs = P.propagation_support(np.reshape(kept, (2, 3))).nnz
        exact[pairs] += 0.4 ** sum(kept) * 0.6 ** (6 - sum(kept))
    result = P.bond_percolation(P.CompleteGraph(2, 3), [0.1, 0.4, 0.7], range(2000))
    counts = np.bincount(result.clusters.connected_pairs[:, 1], minlength=7)
    assert stats.chisquare(counts[exact > 0], 2000 * exact[exact > 0]).pvalue > 0.001


def test_every_order_is_as_likely_across_buckets(monkeypatch):
    monkeypatch.setattr(bond, "_BUCKET", 4)
    rng, edges = np.random.default_rng(0), np.arange(8, dtype=np.int32).reshape(4, 2)
    orders = Counter(bond._shuffled(edges, rng).tobytes() for _ in range(2400))
    assert len(orders) == 24
    assert stats.chisquare(list(orders.values())).pvalue > 0.001


def test_a_whole_curve_ends_at_the_whole_graph():
    graph = P.random_subgraph(P.CompleteGraph(40_000, 40_000), 2 / 40_000)
    curve = P.percolation_curve(graph, seed=1)
    assert len(curve.connected_pairs) == len(graph.edges) + 1
    assert curve.connected_share[-1] == P.connected_share(graph)


def test_scaling_recovers_planted_exponents():
    rng, sizes = np.random.default_rng(0), [16, 32, 64, 128]
    x = [0.59 + np.linspace(-0.8, 1.2, 15) * size**-0.75 for size in sizes]
    y = [
        size**-0.1 * special.expit(3 * (at - 0.59) * size**0.75) * rng.normal(1, 0.01, (40, 15))
        for size, at in zip(sizes, x, strict=True)
    ]
    (fit,) = critical_point(sizes, x, y, correction=False)
    for estimate, truth in ((fit.critical, 0.59), (fit.nu, 4 / 3), (fit.beta, 0.4 / 3)):
        assert estimate.low < truth < estimate.high < estimate.low + 0.2 * truth


def test_scaling_recovers_the_mean_field_exponents():
    sides = [250, 1000, 4000, 16_000]
    x = [1 + np.linspace(-1, 1, 9) * (2 * side) ** (-1 / 3) for side in sides]
    runs = [
        P.bond_percolation(P.CompleteGraph(side, side), at / (side - 1), range(400)).clusters
        for side, at in zip(sides, x, strict=True)
    ]
    largest, mean = critical_point(
        sides, x, [run.largest_cluster for run in runs], [run.mean_cluster_size() for run in runs]
    )
    assert largest.critical.value == pytest.approx(1, abs=0.02)
    assert [largest.beta.value, mean.beta.value] == pytest.approx([1, -1], abs=0.25)


def test_learning_curves_collapse():
    rng, sizes, steps = np.random.default_rng(0), [10, 40, 160], np.arange(0, 2000, 20.0)
    curves = [
        steps**3 / (steps**3 + (20 * size**0.7) ** 3) + rng.normal(0, 0.02, (5, len(steps)))
        for size in sizes
    ]
    curves[0][0, 50:] = np.nan
    fit = collapse(sizes, [steps] * 3, curves)
    assert fit.exponent.low < 0.7 < fit.exponent.high < fit.exponent.low + 0.05
    assert fit.misfit < 0.02 < 0.1 < fit.misfit_unscaled


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Degrees([1, 2], [1, -1]), "negative"),
        (lambda: Degrees.power_law(2), "gamma above 2"),
        (lambda: POISSON.giant_cluster(1.5), "between 0 and 1"),
        (lambda: P.bond_percolation(np.eye(2), [0.5, 0.2]), "rising"),
        (lambda: P.bond_percolation(P.CompleteGraph(10**6, 10**6), 0.5), "limit"),
        (lambda: collapse([1], [range(9)], [range(9)]), "2 different"),
        (lambda: collapse([1, 2], [range(9)] * 2, [np.ones(9)] * 2), "curves that change"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()
