"""The main job: how the data that 2-Hop needs grows with the alphabet (Chang et al.)."""

from ml_collections import ConfigDict

from emergence_jax.views import Law

SIZES = ("smoke", "plain", "settled", "large", "paper")

FIGURES = [
    Law(
        metrics=["coverage_*"],
        x_label="Alphabet size n",
        unit="Training examples",
        caption="Coverage must reach the same share of the same test items as the models. True "
        "coverage leaves out agreements by chance. Past its size limit, coverage swaps only a "
        "bridge's inputs. For 2-Hop, Chang et al. find n^2.26, and their "
        "Theorem 6.1 gives n^(2.5 − 0.5/k).",
    )
]


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.title, config.figures = "How the data that a task needs grows with its alphabet", FIGURES
    config.seeds = [0]  # Seeds the search. Each model in it gets a new seed.
    config.task = {"structure": "2-hop", "n": [18, 23, 29, 36]}
    if size == "plain":
        config.task.vocab_multiple = 64  # So all sizes have one model, and one compilation.
    config.model = {"layers": 2, "heads": 4, "width": 48, "bias": False, "init_std": None}
    config.optimizer = {
        "kind": "muon",
        "learning_rate": 2e-2,
        "beta2": 0.98,
        "weight_decay": 0.4,
        "warmup_steps": 100,
        "cooldown": 0.3,
    }
    config.train = {
        "steps": 2400,
        "batch_size": 512,
        "eval_every": 200,
        "checkpoint_every": 2000,
        "stop": {"target": 0.95},  # The level. With no metric to stop on, the last accuracy counts.
    }
    # Smaller alphabets train for fewer steps, and decay their weights as much in total.
    config.follow = (
        "train.steps ~ task.n at 36 by 20",
        "optimizer.weight_decay ~ task.n^-1 at 36",
    )
    config.threshold = {"of": "task.train_size", "metric": "id_accuracy", "between": (1, 2**24)}
    config.fit = {"against": ("task.n",)}
    config.search = {
        "rounds": 2,
        "probes_per_round": 4,
        "ratio": 1.01,
        "predictor_seeds": 3,
        "predictor_ratio": 1.03,
        "start_from": "true_coverage_k3",
        "start_factor": 1.0,
    }

    if size == "plain":
        config.search.start_factor = 0.95  # So that a first round has failures as well as passes.
    if size == "smoke":
        config.task.update(n=[8, 11], test_size=64)
        config.model.update(width=32)
        config.train.update(steps=400, batch_size=64, eval_every=100)
        config.train.stop.target = 0.5
        config.follow = ()
        config.search.update(predictor_ratio=1.1, predictor_seeds=2, check_model="none")
    if size == "settled":  # No recipe: the tool chooses one, and trains until the threshold stays.
        config.task.n = [15, 19, 24, 30]
        config.model, config.optimizer, config.train, config.follow = {}, {}, {}, ()
        config.threshold = {"of": "task.train_size", "metric": "id_accuracy", "level": 0.95}
        config.search = {"start_from": "true_coverage_k3", "predictor_ratio": 1.03}
    if size == "large":  # The paper's alphabets with a model sized to each, for one H100.
        config.task.update(n=[50, 71, 100, 141, 200], test_size=2000)
        config.model.width = 384
        config.optimizer.update(learning_rate=1.6e-2, weight_decay=0.5)
        config.train.update(steps=3200, batch_size=16_384, checkpoint_every=3200)
        config.train.stop.target = config.threshold.level = 0.99
        config.follow = (
            "model.width ~ task.n at 200 by 64",
            "train.batch_size ~ task.n^2 at 200 by 1024",
            "search.start ~ task.n^2.25 at 200",
        )
        config.search.update(start=370_000, probes_per_round=6)
        config.search.update(predictor_ratio=1.06, predictor_seeds=1)
    if size == "paper":
        config.seeds = [0, 1, 2]
        config.task.update(n=[50, 70, 100, 150, 200], test_size=2000)
        config.model = {"layers": 8, "heads": 12, "width": 768, "dropout": 0.1}
        config.optimizer = {"learning_rate": 8e-4, "weight_decay": 0.1, "warmup_steps": 2000}
        config.train.update(steps=62_500, batch_size=16_384, eval_every=10, checkpoint_every=2500)
        config.train.stop.update(metric="id_accuracy", target=0.99, patience_epochs=100)
        # The authors' rule only passes or fails a model, so this size finds brackets. It starts
        # near the sizes of their data sets: 27,000 at n = 50, and 600,000 at n = 200.
        config.search.update(start=119_000, rounds=2, probes_per_round=2, own_seeds=False)
        config.search.update(predictor_ratio=1.12)
        config.follow = ("search.start ~ task.n^2.26 at 100",)
    return config
