"""Accuracy as training takes up the pool, and whether states cluster by the bridge alone."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import probe_figures, style
from emergence_jax.report.curves import BAND, band
from emergence_jax.report.page import Report, aside, label, short_axes
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run

FEW_ITEMS = 100  # In-domain test items over all seeds.

Groups = list[tuple[Labels, pd.DataFrame]]

_ON_ID_ITEMS = {
    "id_accuracy": "in-domain",
    "id_accuracy_forced": "bridges fed",
    "covered": "covered",
}


def build(run: Run) -> Report:
    report = Report("Path ambiguity: when an input reaches the answer along two paths")
    scores, iicg = run.table("scores"), run.table("iicg")
    if scores.empty:
        return report
    rows = [axes | _pooled(own) for axes, own in run.groups(scores)]
    report.findings["accuracy"] = rows
    report.say(
        "Accuracy is that of the last step, pooled over the seeds' in-domain test items. A chain "
        "of thought is decoded freely, except under 'bridges fed'. 'Covered' is the share of the "
        f"same items in k-coverage at k = {run.config['k']}, without agreements by chance."
    )
    report.table("Accuracy:", short_axes(rows))
    if few := sum(row["items"] < FEW_ITEMS for row in rows):
        report.say(f"{few} of these rows rest on fewer than {FEW_ITEMS} items.")
    groups = list(run.groups(scores, without=["train_share"]))
    report.figure(
        "accuracy",
        "Accuracy against the share of the eligible pool that is trained on. Dots are seeds.",
        partial(_draw_accuracy, groups),
    )
    largest = [(axes, _largest(own)) for axes, own in groups]
    report.figure(
        "learning_curves",
        f"Accuracy over training, at the largest share of the pool. {BAND}",
        partial(_draw_curves, run, largest),
    )
    probed = [(axes, iicg[iicg["chain"].isin(own["chain"])]) for axes, own in largest if len(iicg)]
    probed = [(axes, own) for axes, own in probed if own["iicg"].notna().any()]
    report.findings["iicg"] = [axes | row for axes, own in probed for row in _gaps(own)]
    report.table(
        "IICG at the largest share, where the first bridge's inputs end. Its context alone is the "
        "control: states differ by their own token before any training.",
        short_axes(report.findings["iicg"]),
    )
    for number, (axes, own) in enumerate(probed, 1):
        grids = {
            f"by {name}": probe_figures.by_site(rows, "iicg")
            for name, rows in own.groupby("grouping", sort=False)
        }
        report.figure(
            f"iicg_{number}",
            f"IICG by layer and position{aside(axes)}, at the largest "
            "share, as the mean over seeds. Layer 0 is the embedding.",
            partial(probe_figures.maps, grids, "IICG"),
        )
    return report


def _pooled(seeds: pd.DataFrame) -> Labels:
    items, accuracy = seeds["id_items"], seeds["id_accuracy"]
    shares = {
        name: (seeds[column] * items).sum(min_count=1) / items.sum() if items.any() else None
        for column, name in _ON_ID_ITEMS.items()
        if column in seeds
    }
    return {
        "of pool": (seeds["train_size"] / seeds["pool"]).mean(),
        "ambiguous": seeds["ambiguous_inputs"].iloc[0] or None,
        "items": items.sum(),
        "training": seeds["train_accuracy"].mean(),
        "in-domain": shares.pop("in-domain"),
        "lowest": accuracy.min(),
        "highest": accuracy.max(),
    } | shares


def _largest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["train_share"] == rows["train_share"].max()] if "train_share" in rows else rows


def _gaps(rows: pd.DataFrame) -> list[Labels]:
    """For each layer that a later one can read, or for the only one."""
    rows = rows[rows["at_bridge"] & rows["layer"].between(1, max(rows["layer"].max() - 1, 1))]
    return [
        {"layer": layer, "at": own["token"].iloc[0]}
        | own.groupby("grouping", sort=False)["iicg"].mean().add_prefix("by ").to_dict()
        for layer, own in rows.groupby("layer")
    ]


def _panels(groups: Groups) -> tuple[Figure, list]:
    figure, panels = style.panels(len(groups), columns=2, size=(4, 2.7), sharey=True)
    for panel, (axes, _) in zip(panels, groups, strict=True):
        panel.set_title(label(axes), fontsize=8)
        panel.set(ylabel="accuracy", ylim=(0, 1.03))
    return figure, panels


def _draw_accuracy(groups: Groups) -> Figure:
    figure, panels = _panels(groups)
    looks = {"in-domain": "-", "bridges fed": "--", "covered": ":"}
    for panel, (_, own) in zip(panels, groups, strict=True):
        sizes = [rows for _, rows in own.groupby("train_share")] if "train_share" in own else [own]
        pooled = pd.DataFrame(map(_pooled, sizes)).dropna(axis=1, how="all")
        for (name, line), colour in zip(looks.items(), style.COLOURS, strict=False):
            if name in pooled:
                panel.plot(pooled["of pool"], pooled[name], line, color=colour, label=name)
        panel.plot(own["train_size"] / own["pool"], own["id_accuracy"], "o", color=style.COLOURS[0])
        panel.set(xlabel="share of the eligible pool", xlim=(0, 1))
        panel.legend()
    return figure


def _draw_curves(run: Run, groups: Groups) -> Figure:
    figure, panels = _panels(groups)
    names = {
        "id_accuracy": "in-domain",
        "train_accuracy": "training",
        "ood_accuracy": "out-of-domain",
    }
    for panel, (_, own) in zip(panels, groups, strict=True):
        for (metric, name), colour in zip(names.items(), style.COLOURS, strict=False):
            band(panel, run.curves(metric, own), color=colour, label=name)
        panel.set(xlabel="step")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
