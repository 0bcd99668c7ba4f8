"""All that the engine knows about a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray

from emergence_jax.models.predictor import Predictor
from emergence_jax.settings import Settings

Data = Any  # A pytree of one member's arrays.
Metrics = dict[str, Float[Array, ""]]


class Batch(NamedTuple):
    """Rows of tokens. Only the last S positions are scored, and a model computes no more."""

    tokens: Int[Array, "B T"]
    targets: Int[Array, "B S"]  # The token that should follow each of the last S positions.
    weights: Float[Array, "B S"] | None = None  # The loss is the weighted mean. None: all ones.
    positions: Int[Array, "B T"] | None = None  # Restart at 0 with each packed example.
    segments: Int[Array, "B T"] | None = None  # A token sees only its own run of equal numbers.
    redraws: Int[Array, ""] | None = None  # How often the batch overflowed and was drawn again.


@dataclass(frozen=True)
class Task(Settings, ABC):
    """A task is its settings and three functions.

    `batch` and `evaluate` are compiled, so in them a traced setting is a JAX scalar. Everywhere
    else it is a plain number.
    """

    @property
    @abstractmethod
    def vocab_size(self) -> int:
        """How many tokens the model knows. Members that differ in it train apart."""

    @property
    @abstractmethod
    def max_length(self) -> int:
        """How many positions the longest example needs."""

    @abstractmethod
    def build(self, seed: int) -> Data:
        """One member's NumPy arrays, made on the host from its data seed.

        Where their shapes differ within a cohort, the engine pads them with zeros at the end.
        """

    @abstractmethod
    def batch(self, data: Data, key: PRNGKeyArray, size: int) -> Batch:
        """Draws exactly `size` training examples."""

    @abstractmethod
    def evaluate(self, data: Data, model: Predictor, key: PRNGKeyArray) -> Metrics:
        """Scores a model. `key` is the same at every step. NaN means "no item to score"."""

    def describe(self, data: Data, batch: Batch) -> list[str]:
        """A batch's examples as text, one a line, for `emergence sample`."""
        rows = zip(batch.tokens.tolist(), batch.targets.tolist(), strict=True)
        return [" ".join(map(str, [*tokens, "->", *targets])) for tokens, targets in rows]
