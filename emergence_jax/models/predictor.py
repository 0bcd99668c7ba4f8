"""A network with its weights, as a task's evaluation sees it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from emergence_jax.models.network import Network
from emergence_jax.ops.decoding import least_of_all_members
from emergence_jax.ops.folded import argmax
from emergence_jax.ops.parts import groups_to_decode


@dataclass(frozen=True)
class Predictor:
    """A model with its weights, as a task's `evaluate` gets it and `load_model` returns it.

    Example:
        >>> answers = model(tokens, last=1)[:, 0].argmax(-1)
        >>> completed = model.generate(prompts, lengths, jax.random.key(0), temperature=1.0)
    """

    network: Network
    params: Any

    def __call__(
        self,
        tokens: Int[Array, "B T"],
        *,
        last: int | None = None,
        positions: Int[Array, "B T"] | None = None,
        segments: Int[Array, "B T"] | None = None,
    ) -> Float[Array, "B S V"]:
        """The logits of the next token at the `last` positions of `tokens`, or at all.

        `positions` and `segments` describe rows that pack several examples, as in `Batch`.
        """
        return self.apply("__call__", tokens, last=last, positions=positions, segments=segments)

    def generate(
        self,
        prompts: Int[Array, "B T"],
        lengths: Int[Array, " B"],
        key: PRNGKeyArray,
        *,
        temperature: float = 0.0,
        end: int | None = None,
        at_most: Int[Array, " B"] | None = None,
    ) -> Int[Array, "B T"]:
        """Keeps each row's first `lengths` tokens (one or more) and decodes the rest, with a cache.

        `prompts` is as wide as the result. `key` draws the samples, and `temperature` 0 is greedy.
        Once a row has generated `end`, or `at_most` tokens, the rest of it is `end`.
        """
        decode = partial(self._decode, self.apply("readout"), temperature, end)
        if at_most is None:
            return decode(prompts, lengths, None, key)
        # Rows that must end at about the same place go together, so that few of them wait.
        order = jnp.argsort(lengths + at_most)
        groups = groups_to_decode(len(order))
        padded = jnp.pad(order, (-len(order) % groups, 0), mode="edge").reshape(groups, -1)
        parts = (jnp.asarray(rows)[padded] for rows in (prompts, lengths, at_most))
        tokens = jax.lax.map(lambda part: decode(*part), (*parts, jax.random.split(key, groups)))
        return tokens.reshape(padded.size, -1)[-len(order) :][jnp.argsort(order)]

    def _decode(
        self,
        readout: Float[Array, "D V"],
        temperature: float,
        end: int | None,
        prompts: Int[Array, "B T"],
        lengths: Int[Array, " B"],
        at_most: Int[Array, " B"] | None,
        key: PRNGKeyArray,
    ) -> Int[Array, "B T"]:
        rows, total = prompts.shape
        tokens = jnp.where(jnp.arange(total) < lengths[:, None], prompts, end or 0).astype(int)
        Carry = tuple[Int[Array, ""], Int[Array, "B T"], Bool[Array, " B"], Any]

        def read_token(t: Int[Array, ""], cache: Any) -> Any:
            """The stream is dropped, so the compiler leaves out most of the top block."""
            return self.apply("step", tokens[:, t], t, cache)[1]

        def unfinished(carry: Carry) -> Bool[Array, ""]:
            t, _, ended, _ = carry
            return (t < total) & ~least_of_all_members(ended)

        def write_token(carry: Carry) -> Carry:
            t, tokens, ended, cache = carry
            x, cache = self.apply("step", tokens[:, t - 1], t - 1, cache)
            logits, writes = self.apply("unembed", x, readout), (t >= lengths) & ~ended
            if temperature > 0:
                drawn = jax.random.categorical(jax.random.fold_in(key, t), logits / temperature)
            else:
                drawn = argmax(logits)
            tokens = tokens.at[:, t].set(jnp.where(writes, drawn, tokens[:, t]))
            if end is not None:
                ended |= writes & (drawn == end)
            if at_most is not None:
                ended |= t + 1 >= lengths + at_most
            return t + 1, tokens, ended, cache

        shortest = least_of_all_members(lengths)
        cache = jax.lax.fori_loop(0, shortest - 1, read_token, self.apply("start", rows, total))
        ended = jnp.zeros(rows, bool) if at_most is None else at_most < 1
        return jax.lax.while_loop(unfinished, write_token, (shortest, tokens, ended, cache))[1]

    def apply(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Calls any method of the network, such as `residuals`."""
        # As in training. Accelerators would otherwise round the factors of a float32 product.
        with jax.default_matmul_precision("highest" if self.network.dtype == jnp.float32 else None):
            return self.network.apply({"params": self.params}, *args, method=method, **kwargs)
