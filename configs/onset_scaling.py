"""How the step at which types are learned grows with the number of properties (Lubana et al.).

As the authors do, it scores free generations of the complex grammar, with 16 to 43 properties for
each entity. Adam's β2 is an axis, because at the authors' 0.95 large vocabularies level off early.
"""

from ml_collections import ConfigDict

from emergence_jax.views import Law, Table

FIGURES = [
    Law(
        x_label="Properties",
        unit="Steps",
        caption="`graph` is where the pairs shown so far tell valid from invalid ones, and "
        "`percolation` is where they percolate, which predicts an exponent of 0.5.",
    ),
    Table(
        "plateaus",
        ["free/descriptive", "types/sampled", "types/greedy"],
        caption="The share of valid descriptors.",
    ),
]


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.title, config.figures = (
        "How the onset of types grows with the number of properties",
        FIGURES,
    )
    config.seeds = [0, 1, 2]
    config.threshold = {"metric": "free/descriptive", "level": 0.6}  # Chance is 1 / classes.
    config.fit, config.search = {"against": ("task.graph.properties",)}, {"own_seeds": False}
    config.task = {"kind": "language", "grammar": "complex", "length_limit": 10}
    config.task.graph = {"classes": 3, "entities": 48, "verbs": 6, "density": 0.15}
    config.task.graph.properties = [768, 1248, 2064]
    config.task.eval = {"metrics": ("free", "pairs", "types"), "items": 128, "length_bins": (10,)}
    config.model = {"layers": 2, "heads": 2, "width": 32, "bias": False, "gelu": "exact"}
    config.optimizer = {"learning_rate": 5e-3, "beta2": [0.95, 0.999], "warmup_steps": 100}
    config.optimizer.weight_decay = 1e-4
    config.train = {"steps": 2000, "batch_size": 32, "checkpoint_every": 1000}
    config.train.update(eval_every=50, eval_growth=1.15)

    if size == "plain":  # The control for β2: the paper's usual two properties for each entity.
        config.seeds = list(range(6))
        config.cases = {"authors": {}, "small": {"task": {"graph": {"properties": 96}}}}
    if size == "smoke":  # Bare pairs and their AUC, since generating takes long to compile.
        config.seeds = [0, 1]
        config.threshold.update(metric="pairs/auc", level=0.75)
        config.task = {"kind": "language", "grammar": "pairs", "mix": (1, 0, 0), "marks": False}
        config.task.graph = {"classes": 5, "entities": 100, "properties": [200, 800]}
        config.task.graph.density = 0.3
        config.task.eval = {"metrics": ("pairs", "types")}
        config.optimizer.warmup_steps = 0
        config.train.update(steps=300, batch_size=64, eval_every=1, eval_growth=1.3)
    if size == "paper":
        config.threshold.level = 0.2  # `emergence report --metric unscramble/exact` fits that too.
        config.task.length_limit = 75
        config.task.eval = {"metrics": ("free", "pairs", "types", "unscramble"), "items": 256}
        config.task.graph.update(classes=10, entities=900, verbs=100)
        config.task.graph.properties = [14_800, 18_800, 24_000, 30_400, 38_800]
        config.model.width = 128
        config.optimizer.update(learning_rate=1e-3, warmup_steps=200)
        config.train.update(steps=70_000, batch_size=128, checkpoint_every=5000)
        config.train.update(eval_every=10, eval_growth=1.05)
    return config
