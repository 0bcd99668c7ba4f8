"""How the step at which types are learned grows with the number of properties (Lubana et al.)."""

from ml_collections import ConfigDict


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.study = "onset_scaling"
    config.seeds = [0, 1, 2, 3]
    config.task = {"grammar": "pairs", "mix": (1, 0, 0), "marks": False}
    config.task.graph = {
        "classes": 5,
        "entities": 200,
        "properties": [100, 200, 400, 800, 1600],
        "density": 0.15,
    }
    config.model = {"layers": 2, "heads": 2, "width": 32, "bias": False, "init_std": 0.02}
    config.optimizer = {"learning_rate": [1e-3, 3e-3, 1e-2], "beta2": 0.95}
    config.train = {
        "steps": 3000,
        "batch_size": [16, 64, 256],
        "eval_every": 1,
        "eval_growth": 1.12,
        "checkpoint_every": 3000,
        "stop": {"metric": "pairs/auc", "target": 0.9},
    }

    if size == "smoke":
        config.seeds = [0, 1]
        config.task.graph.update(entities=100, properties=[200, 800], density=0.3)
        config.optimizer.learning_rate = [3e-3, 1e-2]
        config.train.update(steps=300, batch_size=64, eval_growth=1.3)
    if size == "paper":
        config.seeds = [0, 1, 2]
        config.unscramble_level = 0.2
        config.task = {"grammar": "complex", "eval": {"metrics": ("pairs", "unscramble")}}
        config.task.graph = {
            "entities": 900,
            "properties": [14_800, 18_800, 24_000, 30_400, 38_800],
        }
        config.model.update(width=128)
        config.optimizer.update(learning_rate=[1e-3, 3e-3], weight_decay=1e-4, warmup_steps=200)
        config.train = {
            "steps": 70_000,
            "batch_size": [128, 512],
            "eval_every": 10,
            "eval_growth": 1.05,
            "checkpoint_every": 5000,
        }
    return config
