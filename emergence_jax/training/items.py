"""What a model is probed on. N items of T tokens, V vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

LEFT_OUT = -1

Labels = Int[np.ndarray, " N"]  # LEFT_OUT marks an item that has none.


class Variable(NamedTuple):
    """Something that a model may compute on its way, such as a bridge."""

    values: Labels  # The outcome that the logit lens looks for.
    donors: Int[np.ndarray, "N T"]  # For each item, an input in which the variable differs.
    donor_answers: Labels  # The outcome that should follow the donor.


@dataclass(frozen=True, eq=False)
class Items:
    """What a task's `probe_items` gives: N inputs of T tokens, and what to look for in them.

    Example:
        >>> groups = {"parity": tokens.sum(1) % 2}
        >>> Items(tokens, ["a", "b"], groups, {}, np.arange(vocab_size), room=len(tokens))
    """

    tokens: Int[np.ndarray, "N T"]
    positions: Sequence[str]  # Their names.
    groupings: Mapping[str, Labels]  # The picture of the clusters shows the first.
    variables: Mapping[str, Variable]
    # The outcome that each token stands for: itself, or its class. Or LEFT_OUT.
    outcomes: Int[np.ndarray, " V"]
    room: int  # Items are padded to this many, so that models can share a compilation.
