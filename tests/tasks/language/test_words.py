"""Grammars with words of their own, held to NLTK's reading of the same file."""

from collections import Counter
from dataclasses import replace
from itertools import product

import jax
import jax.numpy as jnp
import nltk
import numpy as np
import pytest
from tasks.language.twins import SMALL, fit

from emergence_jax.cli import main
from emergence_jax.errors import UsageError
from emergence_jax.tasks.language.checker import check
from emergence_jax.tasks.language.evaluation import Evaluation
from emergence_jax.tasks.language.examples import unpack
from emergence_jax.tasks.language.rules import parse_rules
from emergence_jax.tasks.language.task import LanguageTask
from emergence_jax.tasks.language.vocabulary import END, Role

# `saw` is a noun and a verb, and some words are marks of the notation.
ENGLISH = """
# The start symbol's rule need not come first.
%start S
N -> 'dog' [0.6] | 'saw' [0.3] | 'New York' [0.1]
S -> N VP/N N [0.5] | \\
     N "doesn't" '|' [0.3] | '#' '->' [0.2]
VP/N -> 'saw' [0.7] | 'N' [0.2] | 'saw' VP/N [0.1]
"""


def task_of(text, folder, **settings):
    (folder / "my.pcfg").write_text(text)
    task = LanguageTask(grammar=str(folder / "my.pcfg"), graph=SMALL, mix=(1, 0, 0), **settings)
    task.check()
    return task


def sentences(task, count):
    data, names = task.build(0), task.vocabulary.names()
    keys = jax.random.split(jax.random.key(0), count // 50)
    batches = jax.jit(lambda: jax.lax.map(lambda key: task.batch(data, key, 50), keys))()
    rows = jax.tree.map(lambda x: np.reshape(x, (-1, x.shape[-1])), batches)
    return [tuple(names[token] for token in example[1:-1]) for example in unpack(rows)]


def test_words_stand_between_roles_with_their_probabilities(tmp_path):
    task = task_of("S -> subject Is descriptor\nIs -> 'seems' [0.1] | 'is' [0.9]", tmp_path)
    drawn, seen = sentences(task, 3000), task.type_graph(0).seen.toarray()
    assert fit(Counter(word for _, word, _ in drawn), {"is": 0.9, "seems": 0.1}) > 1e-3
    for entity, _, descriptor in drawn:
        assert seen[int(entity.removeprefix("entity")), int(descriptor.removeprefix("descriptor"))]
    assert [task.vocabulary.label(terminal) for terminal in task.rules.frame] == ["subject", "is"]


def test_sentences_are_drawn_and_judged_as_nltk_parses_them(tmp_path):
    task, grammar = task_of(ENGLISH, tmp_path, length_limit=5), nltk.PCFG.fromstring(ENGLISH)
    words = sorted({s for rule in grammar.productions() for s in rule.rhs() if isinstance(s, str)})
    texts = [text for length in (2, 3, 4) for text in product(words, repeat=length)]
    parser = nltk.InsideChartParser(grammar)
    likely = (text for text in texts if len(text) < 4 or text[1] == "saw")
    exact = {text: sum(tree.prob() for tree in parser.parse(text)) for text in likely}
    total = sum(exact.values())
    assert task.rules.share_kept == pytest.approx(total)
    assert fit(Counter(sentences(task, 4000)), {t: p / total for t, p in exact.items()}) > 1e-3

    token = {word: task.vocabulary.names().index(word) for word in words}
    rows = np.array([[*map(token.get, text), *[END] * (5 - len(text))] for text in texts])
    judge = jax.jit(lambda rows: check(task.rules, task.vocabulary, task.build(0).types, rows))
    assert judge(rows).grammatical.tolist() == [exact.get(text, 0) > 0 for text in texts]


def test_a_grammar_without_roles_runs_under_a_config_that_lists_metrics_of_roles(tmp_path, capsys):
    rules = tmp_path / "tides.rules"
    rules.write_text(
        "S -> A B\nA -> 'seas' [0.6] | 'bays' [0.4]\nB -> 'ebb' [0.25] | 'rise' [0.75]"
    )
    flags = ["--config=phases", "--config.cases=complex", f"--config.task.grammar={rules}"]
    assert main(["sample", *flags, "-n", "1000"]) == 0
    out, notes = capsys.readouterr()
    assert out.count("seas rise <end>") == pytest.approx(450, abs=50)
    assert [notes.count(f"{group!r} metrics") for group in ("conditional", "pairs")] == [1, 1]


def test_a_grammar_without_roles_is_scored(tmp_path):
    class Copier:
        def generate(self, prompts, *args, **options):
            return jnp.roll(prompts, 3, axis=1)  # `<unscramble> a b <sep>` goes on with `a b`.

    task = task_of("S -> 'la' 'la'", tmp_path)
    task = replace(task, mix=(0, 1, 0))
    metrics = jax.jit(lambda: task.evaluate(task.build(0), Copier(), jax.random.key(0)))()
    assert metrics["unscramble/per_token"] == 1


def test_only_the_metrics_that_a_grammar_allows_are_scored(tmp_path):
    def groups(*metrics):
        return task_of("S -> subject 'sings'", tmp_path, eval=Evaluation(metrics)).metric_groups

    assert groups("free", "unscramble", "pairs") == ("free",)
    with pytest.raises(UsageError, match="cannot hold 'pairs'"):
        groups("pairs")
    with pytest.raises(UsageError, match="cannot hold 'pears'"):
        groups("free", "pears")


@pytest.mark.parametrize(
    ("rules", "places"),
    [
        ("S -> 'so' 'so' 'far' [0.5] | 'so' 'so' 'near' 'by' [0.5]", (0, 2)),
        ("S -> subject 'sings'", (0, 1)),
        ("S -> 'the' subject 'sings'", (1, 0)),
        ("S -> descriptor 'indeed'", (1, 0)),
        ("S -> 'the' subject 'is' descriptor", (1, 3)),
        ("S -> 'ha' S [0.5] | 'ha' [0.5]", (0, -1)),
    ],
)
def test_a_conditional_prompt_names_two_different_words(rules, places, tmp_path):
    task = replace(task_of(rules, tmp_path, length_limit=6), mix=(0, 0, 1))
    for first, second, _, *sentence in sentences(task, 100):
        assert [first, second] == [[*sentence, "<free>"][place] for place in places]


def test_a_lexicon_of_thousands_is_one_terminal(tmp_path):
    lexicon = "\n".join(f"N -> 'noun{i}' [0.0005]" for i in range(2000))
    task = task_of(f"S -> subject N\n{lexicon}", tmp_path)
    assert len(task.rules.word_sets) == 1
    assert task.vocab_size == 5 + SMALL.entities + SMALL.properties + 2000


def test_more_terminals_than_a_byte_counts(tmp_path):
    rules = (f"S -> 'a{i}' 'b{i}' [1/150]" for i in range(150))
    drawn = sentences(task_of("\n".join(rules), tmp_path, length_limit=3), 2000)
    assert set(drawn) == {(f"a{i}", f"b{i}") for i in range(150)}


def test_a_word_that_a_role_has_too_is_one_token(tmp_path):
    vocabulary = task_of("S -> subject link 'is' 'so' descriptor", tmp_path).vocabulary
    assert vocabulary.names()[-3:] == ["is", "has", "so"]
    assert vocabulary.tokens_of(vocabulary.word_sets[0]) == [vocabulary.tokens(Role.LINK)[0]]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("S -> 'A' 'subject'\nA -> verb", ("A", "subject")),
        ("S -> 'A' 'subject' ‘so’\nA -> verb", ("'A'", "subject", "'so'")),
        ("S -> A 'A'\nA -> 'A'", ("A", "'A'")),
        ("S -> subject '[1]' # isn't 'read'", ("subject", "'[1]'")),
    ],
)
def test_what_quotes_mean(text, right):
    assert parse_rules(text)[0].right == right


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S -> subject is", "line 1: unknown symbol `is`.* put it in quotes"),
        ("S -> subject Be\nBe -> 'is [0.9] | 'has' [0.1]", "line 2: a quote is not closed"),
        ("S -> subject ''", "a word is empty"),
        ("%start T\nS -> subject 'is'", "`T`, which has no rule"),
        ("S -> subject '<end>'", "'<end>', which already names a mark"),
        ("S -> subject 'entity3'", "'entity3', which already names"),
    ],
)
def test_a_bad_word_is_named(text, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        task_of(text, tmp_path)
