"""What the models of a compositional task are probed on."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from emergence_jax.tasks.composition.structure import Structure
from emergence_jax.tasks.composition.tables import Examples, Tables
from emergence_jax.training.items import LEFT_OUT, Items, Variable

_DONOR_DRAWS = 64


def composition_items(
    tables: Tables,
    train: Examples,
    examples: Examples,
    read: Callable[[Examples], Int[np.ndarray, "N T"]],
    seed: int,
    vocab_size: int,
    room: int,
) -> Items:
    """`read` gives what the model reads of examples before it answers."""
    structure, rng, variables = tables.structure, np.random.default_rng([seed, 4]), {}
    for column in range(structure.length, len(structure.names)):
        donors, found = _donors(tables, train, examples, column, rng)
        answers = np.where(found, donors[:, -1], LEFT_OUT)
        variables[structure.names[column]] = Variable(examples[:, column], read(donors), answers)
    groupings = {
        ", ".join(structure.names[c] for c in columns): _labels(examples[:, list(columns)])
        for columns in grouped_columns(structure)
    }
    tokens, vocabulary = read(examples), np.arange(vocab_size)
    names = [
        "_" if t == tables.n else name for t, name in zip(tokens[0], structure.names, strict=False)
    ]
    outcomes = np.where(vocabulary < tables.n, vocabulary, LEFT_OUT)
    return Items(tokens, names, groupings, variables, outcomes, room)


def grouped_columns(structure: Structure) -> list[tuple[int, ...]]:
    """Each bridge; each bridge with its context; that context alone, as a control; the answer.

    The context is the bridge's inputs that also act on their own, or else the last of its inputs.
    """
    groupings: list[tuple[int, ...]] = []
    for bridge in range(structure.length, len(structure.names) - 1):
        inputs = tuple(sorted(structure.sources[bridge]))
        context = tuple(c for c in structure.interface(inputs) if c in inputs) or inputs[-1:]
        groupings += [(bridge,), (bridge, *context), context]
    return list(dict.fromkeys([*groupings, (len(structure.names) - 1,)]))


def _labels(columns: Int[np.ndarray, "N C"]) -> Int[np.ndarray, " N"]:
    if columns.shape[1] == 1:
        return columns[:, 0]
    return np.unique(columns, axis=0, return_inverse=True)[1].ravel()


def _donors(
    tables: Tables, train: Examples, examples: Examples, column: int, rng: np.random.Generator
) -> tuple[Examples, np.ndarray]:
    """In-domain inputs that differ only in this column's sources, with another value and answer."""
    sources, length = sorted(tables.structure.sources[column]), tables.structure.length
    inputs = np.tile(examples[:, :length], (_DONOR_DRAWS, 1))
    inputs[:, sources] = train[rng.integers(len(train), size=len(inputs))][:, sources]
    drawn = tables.examples(inputs)
    fits = tables.in_domain(drawn, train).reshape(_DONOR_DRAWS, -1)
    drawn = drawn.reshape(_DONOR_DRAWS, *examples.shape)
    fits &= (drawn != examples)[..., [column, -1]].all(-1)
    return drawn[fits.argmax(0), np.arange(len(examples))], np.asarray(fits.any(0))
