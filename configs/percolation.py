"""Bond percolation on the concept graph, simulation over theory (Lubana et al., Figures 7, 8)."""

from ml_collections import ConfigDict

from emergence_jax.views import Paper

FIGURES = [Paper("percolation")]


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.title, config.figures = "Bond percolation on the concept graph", FIGURES
    config.measure = ("curves", "window")
    config.task = {"kind": "bond_percolation"}
    config.seeds = list(range(20))
    config.task.entities = [1000, 4000, 16_000, 64_000, 256_000]  # The paper's graph is the first.
    config.task.repeats = 80

    if size == "smoke":
        config.seeds = [0, 1, 2, 3]
        config.task.update(entities=[250, 1000, 4000], repeats=50)
    if size == "paper":
        config.task.entities = [*config.task.entities, 1_024_000]
        config.task.update(repeats=1000, curve_repeats=10)
    return config
