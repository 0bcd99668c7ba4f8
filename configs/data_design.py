"""Training examples chosen to raise k-coverage, against random ones from the same pool."""

from ml_collections import ConfigDict


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.study = "data_design"
    config.seeds = [0, 1, 2]
    config.task = {"structure": "2-hop", "n": 24, "design_k": [0, 4]}  # 0 is the random order.
    config.search = {"ratio": 1.06, "start_k": 3, "start_factor": 1.1, "check_model": "none"}
    config.model = {"layers": 2, "heads": 4, "width": 48, "bias": False, "init_std": None}
    config.train = {"steps": 4000, "batch_size": 256, "eval_every": 200, "checkpoint_every": 2000}
    config.train.stop = {"metric": "id_accuracy", "target": 0.95}
    config.optimizer = {"learning_rate": 1e-2, "beta2": 0.98, "weight_decay": 0.5}
    config.optimizer.update(warmup_steps=100, cooldown=0.3)

    if size == "smoke":
        config.seeds = [0, 1]
        config.task.update(n=8, design_k=[0, 2], test_size=64)
        config.search.update(ratio=1.2, coverage_ratio=1.1, max_k=2, start_k=2)
        config.model.update(width=32)
        config.train.update(steps=600, batch_size=64, eval_every=100)
        config.train.stop.target = 0.6
    if size == "paper":
        config.task.update(n=[50, 70, 100], test_size=2000)
        config.search.update(check_model="largest")
        config.model = {"layers": 8, "heads": 12, "width": 768, "dropout": 0.1}
        config.train.update(steps=62_500, batch_size=16_384, eval_every=10, checkpoint_every=2500)
        config.train.stop.update(target=0.99, patience_epochs=100)
        config.optimizer = {"learning_rate": 8e-4, "weight_decay": 0.1, "warmup_steps": 2000}
    return config
