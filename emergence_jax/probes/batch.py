"""Probing models, and their findings as tables.

Shapes: N items, T positions, L layers, G groupings, K variables, V vocabulary.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Int

from emergence_jax.models.network import Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.probes.clusters import distinct, iicg, picture, prefix_ids, unit
from emergence_jax.probes.readout import Readout
from emergence_jax.training.items import LEFT_OUT, Items

PROBES = ("iicg", "clusters", "tracing", "lens")

_OUTCOME_MULTIPLE = 32

Tables = dict[str, pd.DataFrame]


class _Arrays(NamedTuple):
    tokens: Int[Array, "N T"]
    prefixes: Int[Array, "T N"]
    groups: Int[Array, "G T N"]
    values: Int[Array, "K N"]
    donors: Int[Array, "K N T"]
    donor_answers: Int[Array, "K N"]
    outcomes: Int[Array, " V"]


def probe(
    models: Iterable[tuple[Predictor, Items]], probes: Sequence[str] = PROBES
) -> Iterator[Tables]:
    """For each model in turn, a table for each of `probes`.

    Models with equal shapes, such as one member at all its saved steps, share one compilation.
    They are probed in float32, whatever they were trained in.
    """
    for model, items in models:
        network = model.network.clone(dtype=jnp.float32, remat=False)
        count = int(items.outcomes.max()) + 1
        count += -count % _OUTCOME_MULTIPLE
        with jax.default_matmul_precision("highest"):
            found = _measure(network, count, tuple(probes), model.params, _arrays(items))
        yield _tables(jax.device_get(found), items)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _measure(
    network: Network, count: int, probes: tuple[str, ...], params: Any, arrays: _Arrays
) -> dict[str, Any]:
    """One model's findings. All but the clusters have the shape [G or K, L+1, T]."""
    readout = Readout(Predictor(network, params), arrays.outcomes, count)
    states = readout.model.apply("residuals", arrays.tokens)
    by_position = states.swapaxes(1, 2)

    def gaps(groups: Int[Array, "T N"]) -> tuple[Array, Array]:
        return jax.vmap(jax.vmap(iicg), (0, None, None))(by_position, groups, arrays.prefixes)

    def lens(values: Int[Array, " N"]) -> dict[str, Array]:
        at_layer = jax.vmap(partial(readout.logit_lens, values=values))
        return jax.lax.map(at_layer, by_position)

    def trace(donors: tuple[Array, Array]) -> dict[str, Array]:
        return readout.causal_tracing(states, *donors)

    gap, pairs = jax.lax.map(gaps, arrays.groups)
    peak = jnp.unravel_index(jnp.nan_to_num(gap[0], nan=-jnp.inf).argmax(), gap[0].shape)
    measures = {
        "iicg": lambda: {"iicg": gap, "pairs": pairs},
        "clusters": lambda: (*peak, unit(by_position[peak])),
        "tracing": lambda: jax.lax.map(trace, (arrays.donors, arrays.donor_answers)),
        "lens": lambda: jax.lax.map(lens, arrays.values),
    }
    return {name: measures[name]() for name in probes}


def _tables(found: dict[str, Any], items: Items) -> Tables:
    tables, token = {}, np.array(items.positions)
    for name, own in found.items():
        if name == "clusters":
            tables[name] = _clusters(items, *own)
            continue
        column, names = (
            ("grouping", items.groupings) if name == "iicg" else ("variable", items.variables)
        )
        which, layer, position = np.indices(next(iter(own.values())).shape).reshape(3, -1)
        where = {column: np.array(list(names))[which], "layer": layer, "position": position}
        scores = {score: values.ravel().astype(float) for score, values in own.items()}
        tables[name] = pd.DataFrame(where | {"token": token[position]} | scores)
    return tables


def _clusters(items: Items, layer: np.ndarray, position: np.ndarray, states: Any) -> pd.DataFrame:
    name, labels = next(iter(items.groupings.items()))
    shown, points = picture(states, np.asarray(_arrays(items).groups[0, position]))
    where = {"grouping": name, "layer": int(layer), "position": int(position)}
    values = {"group": labels[shown], "x": points[:, 0], "y": points[:, 1]}
    return pd.DataFrame(where | {"token": items.positions[int(position)]} | values)


@lru_cache(maxsize=256)
def _arrays(items: Items) -> _Arrays:
    def padded(rows: np.ndarray, fill: int) -> np.ndarray:
        widths = [(0, items.room - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return np.pad(rows.astype(np.int32), widths, constant_values=fill)

    tokens, variables = padded(items.tokens, 0), items.variables.values()
    prefixes = prefix_ids(tokens)
    arrays: Any = (
        tokens,
        prefixes,
        [distinct(padded(labels, LEFT_OUT), prefixes) for labels in items.groupings.values()],
        [padded(variable.values, LEFT_OUT) for variable in variables],
        [padded(variable.donors, 0) for variable in variables],
        [padded(variable.donor_answers, LEFT_OUT) for variable in variables],
        items.outcomes,
    )
    return _Arrays._make(np.asarray(array, np.int32) for array in arrays)
