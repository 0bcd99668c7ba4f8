"""Non-Tree against 2-Hop, up to all of the pool but the test set (Chang et al.)."""

from ml_collections import ConfigDict

from emergence_jax.config.source import extend
from emergence_jax.views import Curves, HeatMap, Response, Table

SCORES = {
    "in-domain": "id_accuracy",
    "bridges fed": "id_accuracy_forced",
    "covered": "coverage/covered",
}
CURVES = {"in-domain": "id_accuracy", "training": "train_accuracy", "out-of-domain": "ood_accuracy"}
MOST = {"train_share": 1.0}
FIGURES = [
    Response(
        "accuracy", SCORES, x="train_share", x_label="Share of the training data", unit="Accuracy"
    ),
    Table(
        "accuracy_table",
        SCORES | {"training": "train_accuracy", "items": "id_items"},
        unit="In-domain accuracy",
        caption="A chain of thought is decoded freely, except under 'bridges fed'. 'Covered' is "
        "the share of the same items in k-coverage, without agreements by chance.",
    ),
    Curves(
        "learning_curves", CURVES, caption="With all training data.", unit="Accuracy", where=MOST
    ),
    Table(
        "iicg",
        {"IICG": "iicg/iicg"},
        by=["grouping"],
        where=MOST | {"layer": 1, "token": "x2"},
        caption="How states cluster after the first layer, where the bridge's inputs end. The "
        "context alone is the control: states differ by their own token before any training.",
    ),
    HeatMap(
        "iicg_maps",
        {"IICG": "iicg/iicg"},
        by=["grouping"],
        where=MOST,
        x="token",
        y="layer",
        x_label="Position",
        y_label="Layer",
        unit="IICG",
        limits=(0, 1),
    ),
]


def get_config(size: str) -> ConfigDict:
    config = ConfigDict(type_safe=False)
    config.title, config.figures = (
        "Path ambiguity: when an input reaches the answer along two paths",
        FIGURES,
    )
    config.measure = ("coverage", "iicg")
    config.seeds = [0, 1, 2]
    config.train_share = [0.4, 0.7, 1.0]
    config.task = {
        # The wide tree is the control: its second table is as large as Non-Tree's.
        "structure": ["2-hop", "non-tree", "wide-tree"],
        "chain_of_thought": ["none", "bridges"],
        "n": 14,
        "coverage_k": 2,
        "test_share": 0.1,
        "test_size": 256,
    }
    # A fixed number of steps, with a recipe that ends in a cool-down, or the paper's.
    main = extend("k_coverage", "paper" if size == "paper" else "smoke")
    config.model, config.optimizer = main.model, main.optimizer
    if size == "plain":
        config.model.width = 48
    config.train = {"steps": 2400, "batch_size": 256, "eval_every": 100, "checkpoint_every": 2500}

    if size == "smoke":
        config.seeds = [0]
        config.train_share = [0.5, 1.0]
        config.probed_items = 128
        config.task.update(n=6, chain_of_thought="none", test_share=0.2, test_size=32)
        config.train.update(steps=300, batch_size=64)
    if size == "paper":
        config.train_share = [0.1, 0.2, 0.35, 0.5, 0.85, 1.0]
        config.probed_items = 8000
        config.task.update(n=50, test_size=2000)
        config.train.update(steps=62_500, batch_size=16_384)
    return config
