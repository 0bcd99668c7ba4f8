"""Theorem 6.1 of Chang et al. under its own assumptions. It trains nothing."""

from ml_collections import ConfigDict


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.study = "theorem"
    config.seeds = list(range(12))
    config.n = [25, 35, 50, 70, 100, 140, 200, 280]
    config.max_k = 4

    if size == "smoke":
        config.seeds = [0, 1, 2]
        config.n = [12, 17, 24]
    if size == "paper":
        config.seeds = list(range(32))
        config.n = [50, 70, 100, 140, 200, 280, 400, 560, 800]
    return config
