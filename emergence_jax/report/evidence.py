"""Accuracy and IICG by k-cutoff, and the long tail of a Zipf law."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.report.page import Report, aside, label
from emergence_jax.report.probe_figures import SITE, at, last_step
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import mean_estimate

FEW_ITEMS, FEW_PAIRS = 20, 20  # Over all seeds. A bin with fewer is not drawn.

_CUTOFFS = {"cutoff": "k-cutoff", "true_cutoff": "k-cutoff without chance agreements"}
_SHARES = {"in_domain": "in-domain", "covered": "covered at k = 2", "accuracy": "answered right"}


def build(run: Run) -> Report:
    report = Report("Does stronger evidence make generalisation faster and surer?")
    report.findings |= {"by_cutoff": [], "slopes": [], "by_rarity": []}
    if run.metrics.empty:
        return report
    report.say(
        "Accuracy is pooled over the seeds' in-domain test items. Cutoff 0 is uncovered, and the "
        "top cutoff includes those above it. True cutoffs leave out agreements by chance."
    )
    bins, iicg = run.table("bins"), run.table("iicg")
    iicg = iicg.merge(bins[["chain", "member"]].drop_duplicates()) if len(iicg) else iicg
    bins = bins[bins["member"].isin(run.metrics["member"])]
    bins = bins.assign(metric=bins["by"] + "/" + bins["bin"].astype(str))
    for number, (axes, own) in enumerate(run.groups(bins), 1):
        where = aside(axes)
        curves = _pooled(run, own)
        gaps = _at_peak(iicg[iicg["chain"].isin(own["chain"])]) if len(iicg) else iicg
        rows = _by_cutoff(own, curves, gaps)
        report.findings["by_cutoff"] += [axes | row for row in rows]
        report.table(f"By cutoff{where}:", pd.DataFrame(rows))
        if not rows[0]["items"]:
            report.say("No in-domain item is uncovered. A smaller task.train_size leaves some.")
        _slope(report, run, axes, own)
        report.figure(
            f"accuracy_by_cutoff_{number}",
            f"Accuracy over training by cutoff{where}, with the number of items. Bins of fewer "
            f"than {FEW_ITEMS} items are not drawn.",
            partial(_draw_accuracy, own, curves),
        )
        if len(gaps):
            report.figure(
                f"iicg_by_cutoff_{number}",
                f"IICG by {gaps['grouping'].iloc[0]} among the items of each cutoff{where}, at "
                f"layer {gaps['layer'].iloc[0]} and position {gaps['token'].iloc[0]}, where it "
                f"ends highest. Bins of fewer than {FEW_PAIRS} pairs are not drawn.",
                partial(_draw_iicg, gaps),
            )
        report.findings["by_rarity"] += [axes | row for row in _by_rarity(own, curves)]
    tail = pd.DataFrame(report.findings["by_rarity"])
    rarity = "All test items in fifths, from the inputs that a Zipf law favours (1) to the rarest"
    report.table(f"{rarity}:", tail)
    caption = f"{rarity}: the shares that are in-domain, in true coverage and answered right."
    report.figure("long_tail", caption, partial(_draw_tail, list(run.groups(tail))))
    return report


def _pooled(run: Run, bins: pd.DataFrame) -> pd.DataFrame:
    """A column for each bin and for `ood_accuracy`. A member that stops keeps its last value."""
    steps, curves = run.curves("epoch_size", bins).index, {}
    for metric, own in bins.groupby("metric"):
        items = own.groupby("member")["items"].first()
        accuracy = run.curves(metric, own).reindex(steps).ffill()
        curves[metric] = (accuracy * items).sum(axis=1, min_count=1) / max(items.sum(), 1)
    ood = run.curves("ood_accuracy", bins).reindex(steps).ffill().mean(axis=1)
    return pd.DataFrame(curves | {"ood_accuracy": ood})


def _weighted(rows: pd.DataFrame, by: list[str], value: str, weight: str) -> pd.Series:
    rows = rows.dropna(subset=value)
    sums = rows.assign(total=rows[value] * rows[weight]).groupby(by)[["total", weight]].sum()
    return sums["total"] / sums[weight]


def _at_peak(iicg: pd.DataFrame) -> pd.DataFrame:
    """The rows of the one site that ends highest over all cutoffs together."""
    means = _weighted(last_step(iicg), SITE, "iicg", "pairs")
    return at(iicg, means.idxmax()) if len(means) else iicg[:0]


def _by_cutoff(bins: pd.DataFrame, curves: pd.DataFrame, gaps: pd.DataFrame) -> list[Labels]:
    items, last, rows = bins.groupby("metric")["items"].sum(), curves.iloc[-1], []
    iicg = _weighted(last_step(gaps), ["among"], "iicg", "pairs") if len(gaps) else {}
    for k in sorted(set(bins.loc[bins["by"] == "cutoff", "bin"])):
        own, true = f"cutoff/{k}", f"true_cutoff/{k}"
        half = curves.index[curves[own] >= 0.5].min()
        rows.append(
            {"cutoff": k, "items": items[own], "accuracy": last[own], "step to 0.5": half}
            | {"IICG": iicg.get(own), "true items": items[true], "true accuracy": last[true]}
        )
    return [*rows, {"cutoff": "out-of-domain", "accuracy": last["ood_accuracy"]}]


def _slope(report: Report, run: Run, axes: Labels, bins: pd.DataFrame) -> None:
    """Each seed's regression of being right on the cutoff, over its items."""
    last, slopes = run.members.drop_duplicates("member").set_index("member"), []
    for member, own in bins.query("by == 'cutoff' and items > 0").groupby("member"):
        if len(own) > 1:
            accuracy = last.loc[member, own["metric"]].astype(float)
            slopes.append(np.polyfit(own["bin"], accuracy, 1, w=own["items"] ** 0.5)[0])
    if slopes:
        slope = mean_estimate(slopes)
        report.findings["slopes"].append({"axes": axes, **slope._asdict()})
        report.say(f"One more unit of cutoff adds {slope:.3f} accuracy (95%, over seeds).")


def _by_rarity(bins: pd.DataFrame, curves: pd.DataFrame) -> list[Labels]:
    sums = bins.query("by == 'rarity'").groupby("bin")[["items", "in_domain", "covered"]].sum()
    shares = sums.drop(columns="items").div(sums["items"], axis=0)
    return [
        {"fifth": fifth, **own, "accuracy": curves[f"rarity/{fifth}"].iloc[-1]}
        for fifth, own in shares.iterrows()
    ]


def _draw_accuracy(bins: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    figure, panels = style.panels(len(_CUTOFFS), size=(5, 3), sharey=True)
    for panel, (by, title) in zip(panels, _CUTOFFS.items(), strict=True):
        items = bins[bins["by"] == by].groupby("bin")["items"].sum()
        colours = [style.COLOURS[1], *style.shades(len(items) - 1)]
        for k, count in reversed(list(items[items >= FEW_ITEMS].items())):
            name = f"k {'≥' if k == items.index[-1] else '='} {k}" if k else "uncovered"
            panel.plot(curves[f"{by}/{k}"], color=colours[k], label=f"{name} ({count:,})")
        panel.plot(curves["ood_accuracy"], ":", color=style.GREY, label="out-of-domain")
        panel.set(title=title, xlabel="step", ylabel="accuracy", ylim=(0, 1.02))
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _draw_iicg(gaps: pd.DataFrame) -> Figure:
    figure, panels = style.panels(len(_CUTOFFS), sharey=True)
    gaps = gaps[gaps.groupby(["step", "among"])["pairs"].transform("sum") >= FEW_PAIRS]
    steps = sorted(set(gaps["step"]))
    for panel, (by, title) in zip(panels, _CUTOFFS.items(), strict=True):
        own = gaps[gaps["among"].str.startswith(by)]
        own = own.assign(k=[int(name.partition("/")[2]) for name in own["among"]])
        for step, colour in zip(steps, style.shades(len(steps)), strict=True):
            means = _weighted(own[own["step"] == step], ["k"], "iicg", "pairs")
            panel.plot(means, "o-", color=colour, label=f"step {step:,}")
        panel.set(xlabel=title, ylabel="IICG", xticks=sorted(set(own["k"])))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _draw_tail(groups: list[tuple[Labels, pd.DataFrame]]) -> Figure:
    figure, panels = style.panels(len(groups), sharey=True)
    for panel, (axes, own) in zip(panels, groups, strict=True):
        for (column, name), marker in zip(_SHARES.items(), style.MARKERS, strict=False):
            panel.plot(own["fifth"], own[column], marker=marker, label=name)
        panel.set(title=label(axes), xlabel="fifth, common to rare", xticks=own["fifth"])
        panel.set(ylabel="share of test items", ylim=(0, 1.02))
    panels[0].legend()
    return figure
