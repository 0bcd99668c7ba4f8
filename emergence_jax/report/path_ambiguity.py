"""Accuracy as training takes up the pool, and whether states cluster by the bridge alone."""

import pandas as pd

from emergence_jax.analysis.composition import iicg_at_bridge, pooled_scores
from emergence_jax.analysis.curves import BAND
from emergence_jax.report import style
from emergence_jax.report.charts import SHARE, Chart, Panel, line, lines
from emergence_jax.report.page import Report, aside, label, short_axes
from emergence_jax.report.probes import site_maps
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run

FEW_ITEMS = 100  # In-domain test items over all seeds.

_CURVES = {"in-domain": "id", "training": "train", "out-of-domain": "ood"}


def build(run: Run) -> Report:
    report = Report("Path ambiguity: when an input reaches the answer along two paths")
    scores, iicg = run.table("scores"), run.table("iicg")
    if scores.empty:
        return report
    rows = [axes | pooled_scores(seeds) for axes, seeds in run.groups(scores)]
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
        Chart([_accuracy(run, axes, part) for axes, part in groups], sharey=True),
    )
    largest = [(axes, _largest(part)) for axes, part in groups]
    report.finding = _finding(largest)
    panels = []
    for axes, seeds in largest:
        curves = {name: run.curves(f"{split}_accuracy", seeds) for name, split in _CURVES.items()}
        panels.append(Panel(lines(curves), "step", "accuracy", label(axes), log="x", ylim=SHARE))
    caption = f"Accuracy over training, at the largest share of the pool. {BAND}"
    report.figure("learning_curves", caption, Chart(panels, sharey=True))

    probed = [(axes, iicg[iicg["chain"].isin(at["chain"])]) for axes, at in largest if len(iicg)]
    probed = [(axes, gaps) for axes, gaps in probed if gaps["iicg"].notna().any()]
    rows = [axes | row for axes, gaps in probed for row in iicg_at_bridge(gaps)]
    report.findings["iicg"] = [{k: getattr(v, "value", v) for k, v in row.items()} for row in rows]
    report.table(
        "IICG at the largest share, where the first bridge's inputs end. Its context alone is the "
        "control: states differ by their own token before any training.",
        short_axes(rows),
    )
    for number, (axes, gaps) in enumerate(probed, 1):
        report.figure(
            f"iicg_{number}",
            f"IICG of each grouping by layer and position{aside(axes)}, at the largest share, as "
            "the mean over seeds. Layer 0 is the embedding.",
            site_maps("iicg", gaps),
        )
    return report


def _finding(largest: list[tuple[Labels, pd.DataFrame]]) -> str:
    ends = [(pooled_scores(seeds)["by seed"], axes) for axes, seeds in largest]
    ranked = [f"{end:.2f}{aside(axes)}" for end, axes in sorted(ends, key=lambda end: end[0].value)]
    where = f"between {ranked[0]} and {ranked[-1]}" if len(ranked) > 1 else f"at {ranked[0]}"
    return f"With the most data, in-domain accuracy ends {where}."


def _largest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["train_share"] == rows["train_share"].max()] if "train_share" in rows else rows


def _accuracy(run: Run, axes: Labels, scores: pd.DataFrame) -> Panel:
    pooled = pd.DataFrame(pooled_scores(seeds) for _, seeds in run.groups(scores))
    pooled = pooled.set_index("of pool").sort_index()
    drawn = lines(dict(pooled.reindex(columns=["in-domain", "bridges fed", "covered"]).items()))
    seeds = scores["id_accuracy"].set_axis(scores["train_size"] / scores["pool"])
    drawn.append(line(seeds, ls="", marker="o", color=style.COLOURS[0]))
    return Panel(drawn, "share of the eligible pool", "accuracy", label(axes), ylim=SHARE)
