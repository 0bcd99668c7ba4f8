"""The main job: how the data that 2-Hop needs grows with the alphabet (Chang et al.)."""

from ml_collections import ConfigDict


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.study = "k_coverage"
    config.seeds = [0, 1, 2]
    config.task = {"structure": "2-hop", "n": [12, 17, 24]}
    config.model = {"layers": 2, "heads": 4, "width": 48, "bias": False, "init_std": None}
    config.optimizer = {
        "learning_rate": 1e-2,
        "beta2": 0.98,
        "weight_decay": 0.5,
        "warmup_steps": 100,
        "cooldown": 0.3,
    }
    config.train = {
        "steps": 4000,
        "batch_size": 256,
        "eval_every": 200,
        "checkpoint_every": 2000,
        "stop": {"metric": "id_accuracy", "target": 0.95},
    }
    config.search = {"start_k": 3, "start_factor": 0.9}  # Where the search begins.

    if size == "smoke":
        config.seeds = [0, 1]
        config.task.update(n=[8, 11], test_size=64)
        config.model.update(width=32)
        config.train.update(steps=600, batch_size=64, eval_every=100)
        config.train.stop.target = 0.5
        config.search.update(ratio=1.3, coverage_ratio=1.1, check_model="none")
    if size == "paper":
        config.task.update(n=[50, 70, 100, 150, 200], test_size=2000)
        config.model = {"layers": 8, "heads": 12, "width": 768, "dropout": 0.1}
        config.optimizer = {"learning_rate": 8e-4, "weight_decay": 0.1, "warmup_steps": 2000}
        config.train.update(steps=62_500, batch_size=16_384, eval_every=10, checkpoint_every=2500)
        config.train.stop.update(target=0.99, patience_epochs=100)
        config.search.update(coverage_ratio=1.12)
    return config
