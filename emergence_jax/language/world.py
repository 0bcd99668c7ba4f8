"""One member's arrays."""

from typing import NamedTuple

from emergence_jax.language.checker import Types
from emergence_jax.language.items import Items
from emergence_jax.language.sampler import WordLists


class World(NamedTuple):
    lists: WordLists  # All that training reads.
    types: Types
    items: Items
