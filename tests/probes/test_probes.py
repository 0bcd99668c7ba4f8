import itertools
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from emergence_jax.models.network import Architecture, Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.probes import LEFT_OUT, probe
from emergence_jax.probes.clusters import distinct, iicg, picture, prefix_ids
from emergence_jax.probes.readout import Readout
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.tasks.language.graph import GraphSettings
from emergence_jax.tasks.language.task import LanguageTask
from emergence_jax.tasks.language.vocabulary import Role

TASK = CompositionTask(n=5, p_seen=1.0, train_size=90, test_share=0.25, test_size=40)
WIDTH = TASK.vocab_size


class Lookup(nn.Module):
    """Block i writes table i's entry for positions i and i + 1 over position i + 1."""

    @nn.compact
    def __call__(self, x, segments, last, train):
        table, i = self.param("table", nn.initializers.zeros, (WIDTH,) * 3), int(self.name[-1])
        return x.at[:, i + 1].set(jnp.einsum("bi,bj,ijk->bk", x[:, i], x[:, i + 1], table))


@dataclass(frozen=True)
class Exact(Architecture):
    def block(self, name, dtype):
        return Lookup(name=name)

    def norm(self, name):
        return lambda x: 30 * x


def exact_model(seed):
    """Solves 2-Hop on one-hot states: b stands at x2 from layer 1 on, and t at x3 in layer 2."""
    tables = TASK.splits(seed).tables.results.reshape(2, TASK.n, TASK.n)
    tables = np.pad(np.eye(WIDTH)[tables], [(0, 0), *[(0, WIDTH - TASK.n)] * 2, (0, 0)])
    params = {"embedding": np.eye(WIDTH)} | {f"block_{i}": {"table": tables[i]} for i in (0, 1)}
    network = Network(Exact(width=WIDTH, positions="none"), WIDTH, 3)
    return Predictor(network, params), TASK.items(seed, TASK.splits(seed).test, 40)


@pytest.fixture(scope="module")
def found():
    return list(probe(exact_model(seed) for seed in (0, 1, 0)))


def grid(table, name, score):
    rows = table[table.iloc[:, 0] == name]
    return rows.pivot(index="layer", columns="position", values=score).to_numpy()


@pytest.mark.parametrize("lane", [0, 1])
def test_every_probe_finds_the_bridge_where_it_was_put(found, lane):
    tables = found[lane]
    gap = grid(tables["iicg"], "b", "iicg")
    np.testing.assert_allclose(gap[1:, 1], 1, atol=1e-5)
    assert np.delete(gap.ravel(), [4, 7]).max() < 0.5
    assert grid(tables["iicg"], "t", "iicg")[2, 2] == pytest.approx(1, abs=1e-5)

    effect = grid(tables["tracing"], "b", "effect")
    np.testing.assert_allclose(effect[1:], [[0, 1, 0], [0, 0, 1]], atol=1e-5)
    assert effect[0, 2] == pytest.approx(0, abs=1e-5)  # The donor has the same x3.

    rank = grid(tables["lens"], "b", "mean_rank")
    assert (rank == 1).tolist() == [[False] * 3, [False, True, False], [False, True, False]]

    points = tables["clusters"]
    assert set(points["token"]) == {"x2"}
    places = points.groupby("group")[["x", "y"]]
    assert (places.max() - places.min()).max(axis=None) < 1e-5 < points["x"].std()


def test_a_model_s_findings_do_not_depend_on_its_neighbours(found):
    for name in ("iicg", "tracing", "lens"):
        pd.testing.assert_frame_equal(found[0][name], found[2][name], atol=1e-6)
        assert not found[0][name].equals(found[1][name])


def plain_iicg(states, labels, prefixes):
    kept = {}
    for state, label, prefix in zip(states, labels, map(tuple, prefixes), strict=True):
        if label != LEFT_OUT:
            kept.setdefault((prefix, label), state / np.linalg.norm(state))
    cosines = {True: [], False: []}
    for one, other in itertools.combinations(kept, 2):
        if one[0] != other[0]:
            cosines[one[1] == other[1]].append(kept[one] @ kept[other])
    return np.mean(cosines[True]) - np.mean(cosines[False]), len(cosines[True])


def test_iicg_equals_its_definition_over_pairs():
    fast = jax.jit(iicg)
    for seed, position in itertools.product(range(10), range(3)):
        rng = np.random.default_rng(seed)
        tokens, labels = rng.integers(4, size=(60, 3)), rng.choice([LEFT_OUT, 0, 7, 900], 60)
        prefixes = prefix_ids(tokens)
        states = rng.normal(1, 1, (60, 5))[prefixes[position]]
        np.testing.assert_allclose(
            fast(states, distinct(labels, prefixes)[position], prefixes[position]),
            plain_iicg(states, labels, tokens[:, : position + 1]),
            atol=1e-5,
        )
    assert np.isnan(fast(states, np.zeros(60, int), np.arange(60))[0])  # One group has no gap.


def test_the_lens_shares_ranks_in_a_tie_and_adds_up_a_class():
    class Logits:
        def apply(self, method, states):
            return states

    readout = Readout(Logits(), np.array([LEFT_OUT, 0, 0, 1, 2]), 3)
    states = np.log([[9.0, 2, 2, 3, 1], [9, 2, 2, 1, 1], [9, 2, 2, 3, 1]])
    scores = jax.jit(readout.logit_lens)(states, np.array([0, 1, LEFT_OUT]))
    assert (scores["mean_rank"], scores["top_1"]) == ((1 + 2.5) / 2, 0.5)


def test_a_diverged_model_has_no_picture():
    assert not len(picture(np.full((6, 4), np.nan), np.arange(6) % 2)[0])


@pytest.mark.parametrize("structure", ["2-hop", "non-tree", "parallel-2-hop", "3-hop"])
def test_donors_are_in_domain_and_change_the_variable_and_the_answer(structure):
    task = CompositionTask(structure, n=6, train_size=70, chain_of_thought="bridges")
    splits, parsed = task.splits(0), task.parsed
    items = task.items(0, splits.test, 1000)
    for name, variable in items.variables.items():
        column, found = parsed.names.index(name), variable.donor_answers != LEFT_OUT
        own, donors = (
            splits.test[found],
            splits.tables.examples(variable.donors[found, : parsed.length]),
        )
        assert len(own) > 5
        assert np.array_equal(donors, np.c_[variable.donors, variable.donor_answers][found])
        assert splits.tables.in_domain(donors, splits.train(70)).all()
        assert (donors != own)[:, [column, -1]].all()
        others = sorted(set(range(parsed.length)) - parsed.sources[column])
        assert np.array_equal(donors[:, others], own[:, others])


def test_entities_are_grouped_by_class():
    task = LanguageTask("simple", graph=GraphSettings(12, 18, classes=3, density=0.9))
    items, names = task.probe_items(0), task.vocabulary.names()
    variable, at = items.variables["class"], items.positions.index("subject")
    for tokens, classes in [
        (items.tokens, items.groupings["class"]),
        (variable.donors, variable.donor_answers),
    ]:
        assert [int(names[t].removeprefix("entity")) // 4 for t in tokens[:, at]] == list(classes)
    assert (variable.values != variable.donor_answers).all()
    assert list(np.flatnonzero(items.outcomes == 1)) == list(
        task.vocabulary.tokens(Role.DESCRIPTOR)[6:12]
    )
