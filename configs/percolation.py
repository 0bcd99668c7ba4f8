"""Bond percolation on the concept graph, simulation over theory (Lubana et al., Figures 7, 8)."""

from ml_collections import ConfigDict


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.study = "percolation"
    config.seeds = list(range(20))
    config.entities = [1000, 4000, 16_000, 64_000, 256_000]  # The paper's graph is the first.
    config.repeats = 80

    if size == "smoke":
        config.update(seeds=[0, 1, 2, 3], entities=[250, 1000, 4000], repeats=50)
    if size == "paper":
        config.entities = [*config.entities, 1_024_000]
        config.update(repeats=1000, curve_repeats=10)
    return config
