"""The test that Lubana et al. leave open: do models generalise where their graph percolates?"""

from ml_collections import ConfigDict

from emergence_jax.views import HeatMap, Law, Response, Table

DENSITY = "task.graph.density_over_threshold"
AUC = {"AUC": "pairs/auc"}
FIGURES = [
    Response(
        "generalisation",
        AUC,
        by=["role"],
        x=DENSITY,
        x_label="Density ÷ p_c",
        unit="AUC of unseen pairs",
        log="x",
    ),
    HeatMap(
        "auc_by_size",
        AUC,
        caption="If the graph sets where models generalise, the edge is upright.",
        x=DENSITY,
        y="task.graph.properties",
        x_label="Density ÷ p_c",
        y_label="Properties",
        unit="AUC of unseen pairs",
        limits=(0.5, 1),
    ),
    Law(
        unit="Density ÷ p_c",
        caption="If models generalise at a fixed multiple of p_c, every exponent is 0. `graph_n` "
        "accepts the pairs that T(n) connects.",
    ),
    Table("auc", AUC, by=["role"], caption="Chance is 0.5. The control's edges are rewired."),
]


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.title, config.figures = (
        "Do models generalise where the graph of their data percolates?",
        FIGURES,
    )
    config.threshold = {"of": DENSITY, "metric": "pairs/auc", "level": 0.75}
    config.fit = {"against": ("task.graph.entities", "task.graph.properties")}
    config.control = "task.graph.rewired"  # Edges across classes, scored against the true classes.
    config.seeds = [0, 1, 2, 3]
    # One entity and one descriptor a sentence. Verbs and conjunctions would give the classes away.
    config.task = {"kind": "language", "grammar": "pairs", "mix": (1, 0, 0), "marks": False}
    config.task.graph = {
        "classes": 4,
        "entities": [80, 160, 320],
        "properties": [80, 320, 1280],
        "density_over_threshold": [0.5, 1, 1.5, 2, 3, 4, 6, 9],
    }
    config.model = {"layers": 2, "heads": 2, "width": 32, "bias": False, "init_std": 0.02}
    config.optimizer = {"learning_rate": 3e-3, "beta2": 0.95}
    config.train = {"steps": 200, "batch_size": 256, "eval_every": 25, "checkpoint_every": 200}

    if size == "smoke":
        config.seeds = [0, 1]
        config.task.graph.update(
            entities=80, properties=[80, 320], density_over_threshold=[0.75, 2, 4, 9]
        )
        config.fit.against = ("task.graph.properties",)
        config.train.update(steps=100, batch_size=128, eval_every=50)
    if size == "paper":  # Its model and optimizer, on graphs around its 1,000 by 2,000.
        config.task.graph.update(
            classes=10, entities=[500, 1000, 2000], properties=[500, 2000, 8000]
        )
        config.task.graph.density_over_threshold = [0.5, 1, 1.5, 2, 3, 4, 6, 9, 14]
        config.model.update(width=128)
        config.optimizer.update(learning_rate=1e-3, weight_decay=1e-4, warmup_steps=200)
        config.train.update(steps=10_000, batch_size=128, eval_every=250, checkpoint_every=2500)
    return config
