"""The commands `sweep` and `sample` as functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from emergence_jax.config import source as sources
from emergence_jax.runner.launch import Launch, run_path
from emergence_jax.runner.sample import examples
from emergence_jax.store.run import Run
from emergence_jax.sweep import devices

Config: TypeAlias = str | Path | Mapping[str, Any] | ConfigDict


def run_sweep(
    config: Config,
    workdir: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    accept_changes: bool = False,
) -> Run:
    """Runs or resumes an experiment, and writes its report.

    Args:
        config: A shipped name such as "k_coverage:smoke", a file, or the config as a dict.
        workdir: The run's folder. By default `runs/<config>-<size>`.
        settings: Override the config by dotted path. A list is an axis.
        accept_changes: Goes on although your code or data has changed since the run began.

    Returns:
        The run's tables and summary.

    Example:
        >>> run = run_sweep("two_hop:smoke", "runs/decay", {"optimizer.weight_decay": [0.1, 0.5]})
        >>> run.members.groupby("optimizer.weight_decay")["id_accuracy"].mean()
    """
    launch, flags = Launch(accept_changes=accept_changes), sources.flatten(settings or {})
    job = launch.check(lambda: _source(config), flags, run_path(workdir, config))
    launch.train(job)
    return Run(job.path)


def sample(config: Config, n: int = 20, settings: Mapping[str, Any] | None = None) -> list[str]:
    """The first training examples of a config's first member, as lines of text. It trains nothing.

    Args:
        config, settings: As in `run_sweep`.
        n: How many.

    Example:
        >>> print(*sample("two_hop:smoke", 5, {"task.structure": "3-hop"}), sep="\\n")
    """
    devices.start()
    return list(examples(_source(config), sources.flatten(settings or {}), n))


def _source(config: Config) -> sources.Source:
    if isinstance(config, str | Path):
        return sources.read(str(config))
    return sources.Source("config", "plain", sources.flatten(config))
