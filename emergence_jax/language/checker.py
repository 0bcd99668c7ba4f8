"""Judges any tokens on the device: are they a sentence, and do they keep the type constraints?"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int, UInt8, UInt32

from emergence_jax.language.grammar import START, Grammar
from emergence_jax.language.graph import TypeGraph
from emergence_jax.language.sampler import latest
from emergence_jax.language.vocabulary import END, FIRST_ENTITY, Role, Vocabulary

Chart = UInt32[Array, "length start symbols words"]  # One bit a sentence, 32 to a word.


class Types(NamedTuple):
    """The type graph by token."""

    word_class: Int[Array, " V"]  # An entity's class; the class of a verb's objects; else 0.
    accepts: Bool[Array, "classes V"]  # The subjects, descriptors and verbs that suit a class.
    seen: UInt8[Array, "N bytes"]  # One bit for each entity and descriptor.


class Check(NamedTuple):
    """How many words of each sentence a constraint applies to, and how many of them keep it."""

    kept: Int[Array, " B"]
    total: Int[Array, " B"]

    @property
    def passed(self) -> Bool[Array, " B"]:
        return self.kept == self.total


class Verdict(NamedTuple):
    lengths: Int[Array, " B"]  # The words before the first `<end>`.
    grammatical: Bool[Array, " B"]
    subjects: Check  # Each earlier subject is of the last subject's class.
    descriptive: Check  # Each descriptor is valid for the last subject.
    relative: Check  # Each verb suits the last subject, and each object its verb.
    unseen: Int[Array, " B"]  # The valid descriptors that are no seen neighbour.

    @property
    def valid(self) -> Bool[Array, " B"]:
        typed = self.subjects.passed & self.descriptive.passed & self.relative.passed
        return self.grammatical & typed


def types(graph: TypeGraph, vocabulary: Vocabulary) -> Types:
    entities, verbs = vocabulary.tokens(Role.SUBJECT), vocabulary.tokens(Role.VERB)
    classes = np.arange(len(graph.class_properties))[:, None]
    word_class = np.zeros(len(vocabulary), np.int32)
    accepts = np.zeros((len(classes), len(vocabulary)), bool)
    word_class[entities] = graph.entity_class
    accepts[:, entities] = classes == graph.entity_class
    accepts[:, vocabulary.tokens(Role.DESCRIPTOR)] = graph.class_properties
    if verbs:
        word_class[verbs] = graph.verb_object_class
        accepts[:, verbs] = classes == graph.verb_subject_class
    seen = np.packbits(graph.seen.toarray(), axis=1, bitorder="little")
    return Types(word_class, accepts, seen)  # type: ignore[arg-type]


def check(
    grammar: Grammar, vocabulary: Vocabulary, types: Types, tokens: Int[Array, "B L"]
) -> Verdict:
    """Judges the words before each row's first `<end>`. A row with none is ungrammatical.

    The parse says which entities are objects. Where there is no parse, those after a verb are.
    """
    place = jnp.arange(tokens.shape[1])
    lengths = jnp.where(tokens == END, place, len(place)).min(1)
    tokens = jnp.where(place < lengths[:, None], tokens, END)
    can_play = jnp.asarray(vocabulary.can_play())[tokens]
    entity, verb, descriptor = (
        can_play[..., r] for r in (Role.SUBJECT, Role.VERB, Role.DESCRIPTOR)
    )
    grammatical, parsed_as_subject = _parse(grammar, can_play[:, :-1], lengths)
    parsed_as_subject = jnp.pad(parsed_as_subject, ((0, 0), (0, 1)))
    verb_before = latest(verb)
    subject = entity & jnp.where(grammatical[:, None], parsed_as_subject, verb_before < 0)

    def at(index: Array) -> Array:
        return jnp.take_along_axis(tokens, index, 1, mode="clip")

    word_class = jnp.asarray(types.word_class)
    last = jnp.where(subject, place, -1).max(1, keepdims=True)
    suits_subject = jnp.asarray(types.accepts)[word_class[at(last)], tokens]
    governor = jnp.where(verb_before >= 0, verb_before, verb_before[:, -1:])
    suits_verb = word_class[at(governor)] == word_class[tokens]
    described = descriptor & (last >= 0)
    related = (verb & (last >= 0)) | (entity & ~subject & (governor >= 0))
    column = tokens - vocabulary.tokens(Role.DESCRIPTOR).start
    seen = (jnp.asarray(types.seen)[at(last) - FIRST_ENTITY, column >> 3] >> (column & 7)) & 1

    def tally(applies: Array, kept: Array) -> Check:
        return Check((applies & kept).sum(1), applies.sum(1))

    return Verdict(
        lengths,
        grammatical,
        subjects=tally(subject & (place < last), suits_subject),
        descriptive=tally(described, suits_subject),
        relative=tally(related, jnp.where(verb, suits_subject, suits_verb)),
        unseen=(described & suits_subject & (seen == 0)).sum(1),
    )


def _parse(
    grammar: Grammar, can_play: Bool[Array, "B L roles"], lengths: Int[Array, " B"]
) -> tuple[Bool[Array, " B"], Bool[Array, "B L"]]:
    """The CYK algorithm, on 32 sentences a machine word.

    Returns whether each is a sentence, and which of its words some parse makes a subject.
    """
    count, longest, _ = can_play.shape
    leaves, branches = grammar.leaves > 0, grammar.branches > 0
    left, right = grammar.pairs.T
    symbols = np.arange(len(leaves))[:, None]
    k, start = np.arange(1, longest + 1)[:, None], np.arange(longest)

    def spans(chart: Chart, length: Array | np.ndarray, first: Array | np.ndarray) -> Array:
        # Length 0 holds nothing, so it stands for every span outside the chart.
        exists = (length > 0) & (first >= 0) & (first + length <= longest)
        return chart[jnp.where(exists, length, 0), jnp.where(exists, first, 0)]

    def grow(n: Array, inside: Chart) -> Chart:
        halves = inside[1:, :, left] & spans(inside, n - k, start + k)[:, :, right]
        return inside.at[n].set(_any_of(branches, _either(halves, 0)))

    words = _any_of(leaves, _to_bits(can_play))
    inside = jnp.zeros((longest + 1, *words.shape), jnp.uint32).at[1].set(words)
    inside = jax.lax.fori_loop(2, longest + 1, grow, inside)
    ends = _to_bits(lengths[:, None] == np.arange(longest + 1))
    grammatical = _from_bits(_either(inside[:, 0, START] & ends, 0), count)
    if not (grammar.uses(Role.OBJECT) and grammar.uses(Role.SUBJECT)):
        return grammatical, can_play[..., Role.SUBJECT] & grammar.uses(Role.SUBJECT)

    def shrink(i: Array, outside: Chart) -> Chart:
        """Marks the symbols whose span of n words the rest of a sentence could be built around."""
        n = longest - i
        as_left = _any_of(branches.T, spans(outside, n + k, start))
        as_left &= spans(inside, k, start + n)[:, :, right]
        as_right = _any_of(branches.T, spans(outside, n + k, start - k))
        as_right &= spans(inside, k, start - k)[:, :, left]
        found = _any_of(symbols == left, _either(as_left, 0))
        return outside.at[n].set(
            outside[n] | found | _any_of(symbols == right, _either(as_right, 0))
        )

    outside = jnp.zeros_like(inside).at[1:, 0, START].set(ends[1:])
    outside = jax.lax.fori_loop(1, longest, shrink, outside)
    return grammatical, _from_bits(_any_of(leaves.T, outside[1])[:, Role.SUBJECT], count)


def _either(bits: Array, axis: int) -> Array:
    return jax.lax.reduce(bits, np.uint32(0), jax.lax.bitwise_or, (axis % bits.ndim,))


def _any_of(matrix: Bool[np.ndarray, "I J"], bits: UInt32[Array, "*rest J W"]) -> Array:
    """The Boolean matrix product along J, reading only the matrix's entries that are set."""
    width = max(matrix.sum(1).max(initial=0), 1)
    padded = np.pad(matrix, ((0, 0), (0, 1)))
    columns = np.argsort(~padded, axis=1, kind="stable")[:, :width]
    mask = np.where(np.take_along_axis(padded, columns, 1), ~np.uint32(0), np.uint32(0))
    return _either(bits.take(columns, axis=-2, mode="clip") & mask[..., None], -2)


def _to_bits(flags: Bool[Array, "B *rest"]) -> UInt32[Array, "*rest W"]:
    flags = jnp.moveaxis(flags, 0, -1)
    flags = jnp.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 32)])
    grouped = flags.reshape(*flags.shape[:-1], -1, 32).astype(jnp.uint32)
    return _either(grouped << np.arange(32, dtype=np.uint32), -1)


def _from_bits(bits: UInt32[Array, "*rest W"], count: int) -> Bool[Array, "B *rest"]:
    flags = (bits[..., None] >> np.arange(32, dtype=np.uint32)) & 1
    return jnp.moveaxis(flags.reshape(*bits.shape[:-1], -1)[..., :count] == 1, -1, 0)
