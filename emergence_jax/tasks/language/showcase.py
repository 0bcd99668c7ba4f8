"""A few prompts, and what models write after them, as text."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from emergence_jax.models.network import Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.tasks.language.examples import unpack
from emergence_jax.tasks.language.language import Language
from emergence_jax.tasks.language.layout import TASKS
from emergence_jax.tasks.language.vocabulary import END, SEP, UNSCRAMBLE

_DRAWN = 32
_LENGTH_QUANTILES = (0.25, 0.6)  # For each task, a short example and a longer one.


def generations(
    task: Language, data_seed: int, models: Mapping[int, Predictor]
) -> Iterator[dict[str, Any]]:
    """Rows of `step`, `prompt` and `written`. Each step's model gets the same prompts."""
    if not task.marks:
        return
    data = task.build(data_seed)
    batch = jax.jit(lambda data: task.batch(data, jax.random.key(0), _DRAWN))(data)
    examples = sorted(unpack(batch), key=len)
    prompts = []
    for mark in TASKS:
        own = [e[: e.index(SEP) + 1 if SEP in e else 1] for e in examples if e[0] == mark]
        prompts += [own[int(q * len(own))] for q in _LENGTH_QUANTILES if own]
    rows = np.array([np.pad(p, (0, task.max_length + 1 - len(p))) for p in prompts])
    lengths, room = np.array([len(prompt) for prompt in prompts]), task.rules.longest + 1
    for step, model in models.items():
        for i, prompt in enumerate(prompts):
            scrambled = prompt[0] == UNSCRAMBLE
            temperature = task.eval.unscramble_temperature if scrambled else task.eval.temperature
            tokens = _generate(model.network, temperature, model.params, rows, lengths)
            written = np.asarray(tokens)[i, len(prompt) :][:room].tolist()
            written = written[: written.index(END) + 1] if END in written else written
            text = task.spell(data, [prompt, written])
            yield {"step": step, "prompt": text[0], "written": text[1]}


@partial(jax.jit, static_argnums=(0, 1))
def _generate(
    network: Network,
    temperature: float,
    params: Any,
    prompts: Int[Array, "B T"],
    lengths: Int[Array, " B"],
) -> Int[Array, "B T"]:
    model, key = Predictor(network, params), jax.random.key(0)
    return model.generate(prompts, lengths, key, temperature=temperature, end=END)
