"""The three tasks (section 3.2), formatted and packed on the device.

<free> entity3 is descriptor7 <end>
<unscramble> descriptor7 entity3 is <sep> entity3 is descriptor7 <end>
<conditional> entity3 descriptor7 <sep> entity3 is descriptor7 <end>
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, PRNGKeyArray, UInt32

from emergence_jax.tasks.language.derivation import lookup
from emergence_jax.tasks.language.grammar import Grammar
from emergence_jax.tasks.language.layout import Layout, Stream, prompt_length
from emergence_jax.tasks.language.sampler import (
    Sentences,
    WordLists,
    bits_needed,
    draw_sentences,
    latest,
    random_bits,
    shuffled,
)
from emergence_jax.tasks.language.vocabulary import CONDITIONAL, END, FREE, SEP, UNSCRAMBLE, Role
from emergence_jax.training.task import Batch


class Examples(NamedTuple):
    tasks: Int[Array, " B"]
    sentences: Sentences
    scrambled: Int[Array, " S"]
    operands: Int[Array, "B 2"]


def draw_examples(
    grammar: Grammar, lists: WordLists, layout: Layout, key: PRNGKeyArray
) -> Examples:
    stream = layout.stream
    count = len(stream.starts)
    scrambles, conditions = UNSCRAMBLE in layout.tasks, CONDITIONAL in layout.tasks
    kind_bits, sentence_bits, order_bits, operand_bits = random_bits(
        key,
        count,
        bits_needed(grammar, stream),
        scrambles * len(stream.offsets),
        conditions * count,
    )
    kinds = layout.strata.draw(kind_bits)
    sentences = draw_sentences(grammar, lists, stream, lookup(layout.words, kinds), sentence_bits)
    words = sentences.words
    return Examples(
        lookup(layout.tasks, kinds),
        sentences,
        lookup(words, shuffled(sentences, stream, order_bits)) if scrambles else words,
        _operands(sentences, stream, operand_bits) if conditions else jnp.zeros((count, 2), int),
    )


def _operands(sentences: Sentences, stream: Stream, bits: UInt32[Array, " B"]) -> Int[Array, "B 2"]:
    """The last subject, and the property at or before a random word (or else the last property).

    In place of one that it lacks, a sentence gives its first word that is not the other operand.
    If it has no such word, `<free>` stands there.
    """
    roles, first = sentences.roles, stream.starts
    last = first + sentences.lengths - 1
    chosen = first + (bits % sentences.lengths.astype(jnp.uint32)).astype(jnp.int32)
    properties = latest((roles == Role.DESCRIPTOR) | (roles == Role.VERB))
    prop = lookup(properties, jnp.where(lookup(properties, chosen) >= first, chosen, last))
    subject = lookup(latest(roles == Role.SUBJECT), last)
    words, only_property = sentences.words, (subject < first) & (prop >= first)
    given = lookup(words, jnp.where(only_property, prop, jnp.maximum(subject, first)))
    differs = jnp.where(words != lookup(given, stream.sentence), jnp.arange(len(words)), len(words))
    spare = lookup(jax.lax.cummin(differs, reverse=True), first)
    place = jnp.where((subject >= first) & (prop >= first), prop, spare)
    other = jnp.where(place <= last, lookup(words, jnp.minimum(place, last)), FREE)
    operands = jnp.stack([given, other], 1)
    return jnp.where(only_property[:, None], operands[:, ::-1], operands)


def pack(examples: Examples, layout: Layout, loss_on_prompt: bool) -> Batch:
    """Writes each example into its room in the rows. Segment 0 is padding."""
    example, offsets = layout.example, layout.offsets
    task, length = lookup(examples.tasks, example), lookup(examples.sentences.lengths, example)
    prompt, start = prompt_length(task, length), layout.stream.starts[example]
    size = len(examples.scrambled)
    source = jnp.concatenate(
        [examples.sentences.words, examples.scrambled, examples.operands.ravel()]
    )

    def token(at: np.ndarray) -> Int[Array, "R T"]:
        given = jnp.where(task == UNSCRAMBLE, size + start, 2 * size + 2 * example) + at - 1
        word = source.take(jnp.where(at < prompt, given, start + at - prompt), mode="clip")
        word = jnp.where(at < prompt + length, word, END)
        return jnp.where(at == 0, task, jnp.where(at == prompt - 1, SEP, word))

    filled = offsets < prompt + length
    scored = filled if loss_on_prompt else filled & (offsets >= prompt - 1)
    batch = Batch(token(offsets), token(offsets + 1), jnp.float32(scored))
    if not layout.packed:
        return batch
    return batch._replace(positions=offsets * filled, segments=(example + 1) * filled)


def unpack(batch: Batch) -> list[list[int]]:
    """Each example's tokens, with its marks if it has any."""
    examples: list[list[int]] = []
    for tokens, targets in zip(batch.tokens.tolist(), batch.targets.tolist(), strict=True):
        ended = True
        for token, target in zip(tokens, targets, strict=True):
            if token == END:
                continue
            if ended:
                examples.append([token])
            examples[-1].append(target)
            ended = target == END
    return examples
