import csv
import itertools
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from emergence_jax.errors import UsageError
from emergence_jax.theory.coverage import (
    Analysis,
    Examples,
    k_coverage,
    partitions,
    read_examples,
    within_limit,
)

REFERENCE = Path(__file__).parents[3] / "shared" / "data" / "coverage"
MAX_K = 3


def swap(words, index_set, fragment):
    new = dict(zip(index_set, fragment, strict=True))
    return tuple(new.get(p, word) for p, word in enumerate(words))


def common_contexts(train, index_set, a, b):
    """The pairs of training inputs that show a and b in one context."""
    shown = [x for x in train if tuple(x[p] for p in index_set) == a]
    return [(x, swap(x, index_set, b)) for x in shown if swap(x, index_set, b) in train]


def brute_force(train, sizes, index_sets, true_state=None):
    """For each k, every input's training answers, straight from the definition."""
    inputs = list(itertools.product(*map(range, sizes)))
    edges = []
    for index_set in index_sets:
        fragments = itertools.product(*(range(sizes[p]) for p in index_set))
        for a, b in itertools.combinations(fragments, 2):
            common = common_contexts(train, index_set, a, b)
            true = not true_state or len(set(true_state(index_set, np.array([a, b])))) == 1
            if common and true and all(train[x] == train[y] for x, y in common):
                shown = (x for x in inputs if tuple(x[p] for p in index_set) == a)
                edges += [(len(common), x, swap(x, index_set, b)) for x in shown]
    for k in range(1, MAX_K + 1):
        graph = nx.empty_graph(inputs)
        graph.add_edges_from((x, y) for strength, x, y in edges if strength >= k)
        votes = {}
        for component in nx.connected_components(graph):
            count = Counter(train[x] for x in component if x in train)
            votes |= dict.fromkeys(component, count)
        yield [votes[x] for x in inputs]


def random_task(seed):
    """A chain of random tables, sparse or dense, and all index sets or a few."""
    rng = np.random.default_rng(seed)
    length = int(rng.integers(2, 5))
    sizes = rng.integers(2, {2: 12, 3: 6, 4: 4}[length], length)
    inputs = np.array(list(itertools.product(*map(range, sizes))))
    answers = inputs[:, 0]
    for column in inputs.T[1:]:
        answers = rng.integers(rng.integers(2, 6), size=(12, 12))[answers, column]
    chosen = rng.permutation(len(inputs))[: int(len(inputs) * rng.uniform(0.1, 0.7)) + 1]
    sets = [s for n in range(1, length) for s in itertools.combinations(range(length), n)]
    if seed % 2:
        sets = [sets[i] for i in rng.permutation(len(sets))[: rng.integers(1, 4)]]
    return sizes, inputs, answers, chosen, sets


def parity(index_set, fragments):
    return (fragments.sum(axis=1) + index_set[0]) % 2


@pytest.mark.parametrize("seed", range(90))
def test_equals_brute_force(seed, monkeypatch):
    if seed % 5 == 0:
        monkeypatch.setattr(partitions, "BATCH", 8)
    sizes, inputs, answers, chosen, sets = random_task(seed)
    true_state = parity if seed % 3 == 0 else None
    train = dict(zip(map(tuple, inputs[chosen].tolist()), answers[chosen].tolist(), strict=True))
    chosen = np.concatenate([chosen, chosen[:3]])  # a repeated input is no more evidence
    found = k_coverage(
        inputs[chosen],
        answers[chosen],
        inputs,
        max_k=MAX_K,
        index_sets=sets if seed % 2 else None,
        true_state=true_state,
    )
    expected = list(brute_force(train, sizes, sets, true_state))
    for k, votes in enumerate(expected):
        commonest = [max(sorted(v), key=v.get, default=-1) for v in votes]
        assert found.answer[k].tolist() == commonest
        assert found.conflict[k].tolist() == [len(v) > 1 for v in votes]
    assert found.cutoff.tolist() == [sum(map(bool, item)) for item in zip(*expected, strict=True)]


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs data from the authors' generator")
@pytest.mark.parametrize(
    "name",
    ["two_hop_12", "two_hop_12_cot", "two_hop_50", "non_tree_10", "parallel_10", "three_hop_10"],
)
def test_equals_reference_cutoffs(name):
    folder = REFERENCE / name
    rows = csv.DictReader((folder / "cutoffs.csv").read_text().splitlines())
    analysis = Analysis(*read_examples(folder / "train.json", folder / "test.json"))
    assert analysis.cutoff.tolist() == [int(row["cutoff"]) for row in rows]


@pytest.mark.parametrize("seed", range(40))
def test_every_chain_meets_the_definition(seed):
    _, inputs, answers, chosen, sets = random_task(seed)
    examples = Examples.of(inputs[chosen], answers[chosen])
    analysis = Analysis(examples, Examples.of(inputs), max_k=MAX_K, index_sets=sets)
    train = {examples[i]: examples.answers[i] for i in range(len(examples))}
    for item in range(0, len(inputs), len(inputs) // 8 + 1):
        cutoff = analysis.cutoff[item]
        assert analysis.explain(item).k == cutoff
        if cutoff < MAX_K:
            assert analysis.explain(item, cutoff + 1).source is None
        for k in range(1, cutoff + 1):
            explanation, now = analysis.explain(item, k), analysis.test[item]
            for step in explanation.chain:
                a, b = (tuple(x[p] for p in step.index_set) for x in (now, step.after))
                assert step.index_set in sets
                assert (step.before, step.after) == (now, swap(now, step.index_set, b))
                common = common_contexts(train, step.index_set, a, b)
                assert len(common) >= k and all(train[x] == train[y] for x, y in common)
                assert sorted((examples[i], examples[j]) for i, j in step.evidence) == sorted(
                    common
                )
                now = step.after
            assert now == examples[explanation.source]
            assert train[now] == analysis.implied(k)[item]


def two_hop(n, seed):
    rng = np.random.default_rng(seed)
    f1, f2 = rng.integers(n, size=(2, n, n))
    inputs = rng.permutation(list(itertools.product(range(n), repeat=3)))
    return inputs, lambda x: f2[f1[x[:, 0], x[:, 1]], x[:, 2]]


@pytest.mark.parametrize("k", [2, 3])
def test_suggestions_keep_their_promise_and_beat_random_labels(k):
    inputs, label = two_hop(16, seed=k)
    train, test, spare = np.split(inputs, [350 * k, 350 * k + 500])

    def covered(extra):
        rows = np.concatenate([train, extra])
        return np.sum(k_coverage(rows, label(rows), test, max_k=k).cutoff >= k)

    analysis = Analysis(Examples.of(train, label(train)), Examples.of(test))
    suggestions = analysis.suggest(30, k)
    asked = np.array([words for s in suggestions for words in s.inputs], int)
    assert len(asked) == 30
    assert len(np.unique(np.concatenate([train, test, asked]), axis=0)) == len(train) + 530
    before, kept = covered(spare[:0]), 0
    for suggestion in suggestions:
        extra = np.array(suggestion.inputs, int)
        if suggestion.needed in ((), tuple(map(str, label(extra)))):
            kept += covered(extra) - before >= suggestion.covers
    # A new label can also refute a link that held by chance, so a promise may fail.
    assert kept >= 0.6 * len(suggestions)
    assert covered(asked) - before > 2 * (covered(spare[:30]) - before)


@pytest.mark.parametrize("seed", range(30))
def test_suggestions_are_new_and_distinct(seed):
    _, inputs, answers, chosen, sets = random_task(seed)
    train, test = Examples.of(inputs[chosen], answers[chosen]), Examples.of(inputs[::4])
    analysis = Analysis(train, test, max_k=MAX_K, index_sets=sets)
    asked = [words for s in analysis.suggest(6, seed % MAX_K + 1) for words in s.inputs]
    old = {examples[i] for examples in (train, test) for i in range(len(examples))}
    assert len(set(asked) - old) == len(asked) <= 6


def test_rare_words_do_not_count_towards_the_limit():
    rare = np.arange(10, 2010)[:, None] + np.zeros(4, int)
    core = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 10, 11]])
    answers = np.concatenate([[5, 5, 6], np.arange(2000)])
    test = [[1, 1, 10, 11], [1, 1, 10, 12], [1, 1, 10, 9999]]
    found = k_coverage(np.concatenate([core, rare]), answers, np.array(test), max_k=2)
    assert found.cutoff.tolist() == [1, 0, 0]
    assert found.answer[0].tolist() == [6, -1, -1]


def test_too_large_a_problem_is_refused_until_narrowed():
    inputs = np.random.default_rng(0).integers(100, size=(20_000, 4))
    answers = inputs.sum(axis=1) % 7
    assert not within_limit([100] * 4, len(inputs), None)
    with pytest.raises(UsageError, match="--index-sets"):
        k_coverage(inputs, answers, inputs[:5])
    assert within_limit([100] * 4, len(inputs), [(0, 1), (2, 3)])
    found = k_coverage(inputs, answers, inputs[:5], index_sets=[(0, 1), (2, 3)])
    assert found.cutoff.tolist() == [8] * 5


@pytest.mark.parametrize(
    ("inputs", "answers", "options", "message"),
    [
        ([[0, 1], [0, 1]], [0, 1], {}, "answers differ"),
        ([[0] * 9], [0], {}, "9 tokens"),
        ([[0]], [0], {}, "at least two tokens"),
        ([[0, 1]], [0], {"max_k": 0}, "largest k"),
        ([[0, 1]], [0], {"index_sets": [(0, 1)]}, "not all"),
    ],
)
def test_bad_arguments(inputs, answers, options, message):
    with pytest.raises(UsageError, match=message):
        k_coverage(inputs, answers, inputs, **options)


def test_empty_sets():
    none, one = np.zeros((0, 3), int), np.zeros((1, 3), int)
    assert k_coverage(none, none[:, 0], one).cutoff.tolist() == [0]
    assert k_coverage(one, one[:, 0], none).answer.shape == (8, 0)
