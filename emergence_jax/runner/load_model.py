"""A saved model that can be called. It is rebuilt without its task, which may be a user's own."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from emergence_jax.config.kinds import KINDS
from emergence_jax.config.source import Source
from emergence_jax.config.sweep import resolve
from emergence_jax.config.values import Flag
from emergence_jax.errors import UsageError
from emergence_jax.models.loaded import LoadedModel
from emergence_jax.models.network import Architecture, Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.store.folder import Folder
from emergence_jax.store.run import Run
from emergence_jax.sweep.checkpoints import load_weights


def load_model(run: Run | Path | str, member: str, step: int | None = None) -> Predictor:
    """One member's trained model, in the precision of its run.

    Args:
        run: A `Run`, or its folder.
        member: An id from `run.members`.
        step: One of `train.keep_steps`. By default, the member's last.

    Returns:
        A `Predictor`, as a task's `evaluate` gets it. It refuses a token that it lacks, and a row
        longer than its learned positions. If `model.kind` was a class of your own, define or import
        that class first.

    Example:
        >>> model = load_model(run, run.members["member"][0])
        >>> model(np.array([[3, 1, 4]]), last=1).argmax(-1)
    """
    folder = Folder.open(run.path if isinstance(run, Run) else run)
    params = jax.tree.map(jnp.asarray, load_weights(folder.path, member, step))
    settings = _settings_of(folder, member)
    dtype = jnp.bfloat16 if settings["train.precision"] == "bfloat16" else jnp.float32
    max_length = len(params.get("position", ()))  # Only a position table limits the length.
    network = Network(_architecture(settings), len(params["embedding"]), max_length, dtype)
    return LoadedModel(network, params)


def _settings_of(folder: Folder, member: str) -> dict[str, Any]:
    """Its case's settings, at its point of the axes, with its request's changes."""
    for unit, chains in zip(folder.units, folder.plan, strict=True):
        for record in (folder.chain(unit, name, damage=[]) for name in chains):
            for request in (request for request in record.requests if request.member == member):
                # A label spells a tuple as text, as a flag does.
                axes = {
                    path: Flag(v) if isinstance(v, str) else v for path, v in record.labels.items()
                }
                return (
                    folder.header["cases"][record.labels.get("case", "")] | axes | request.changes
                )
    raise UsageError(f"{folder.path} lacks the record of member {member}. Copy the run again.")


def _architecture(settings: dict[str, Any]) -> Architecture:
    values = {path: value for path, value in settings.items() if path.startswith("model.")}
    if (kind := values["model.kind"]) not in KINDS:
        defined = [known for known in _subclasses(Architecture) if known.__name__ == kind]
        if not defined:
            raise UsageError(f"The model {kind} is a class of your own. Define or import it first.")
        values["model.kind"] = defined[-1]  # In a notebook, that of the cell's latest run.
    return resolve(Source("model", "plain", values), {}).points[0].experiment.model


def _subclasses(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [each for child in children for each in (child, *_subclasses(child))]
