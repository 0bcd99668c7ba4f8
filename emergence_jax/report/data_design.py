"""How much less data a chosen training order needs than a random one, for models and coverage."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from emergence_jax.report import brackets, style
from emergence_jax.report.page import Report, aside, exponent, numbered
from emergence_jax.store.run import Run

_ORDER = "task.design_k"


def build(run: Run) -> Report:
    report = Report("Training examples chosen to raise k-coverage, against random ones")
    report.findings["savings"] = []

    def table(name: str, chains: pd.Series | None = None) -> pd.DataFrame:
        rows = run.table(name)
        if _ORDER not in rows and not rows.empty:
            rows[_ORDER] = [
                run.header["cases"][c][_ORDER] for c in rows.get("case", [""] * len(rows))
            ]
        return rows if chains is None else rows[rows["chain"].isin(chains)]

    groups = run.groups(table("thresholds"), without=["task.n", _ORDER])
    for number, (axes, models) in enumerate(groups, 1):
        where = aside(axes)
        report.say(
            f"N_req is the least N at which {models['target'].iloc[0]:g} of all reserved test "
            f"items are answered right, or covered{where}. Both orders draw on one pool, and a "
            "table entry that training leaves out counts against it."
        )
        true = table("coverage_thresholds", models["chain"]).query("source == 'true coverage'")
        learners = {"models": models} | {f"coverage, k = {k}": own for k, own in true.groupby("k")}
        sizes = [
            {"n": n, "order": _name(k)} | brackets.over_seeds(own)
            for (n, k), own in models.groupby(["n", _ORDER])
        ]
        report.table("The models, as geometric means over seeds:", pd.DataFrame(sizes))
        savings = [{"for": name} | row for name, own in learners.items() for row in _savings(own)]
        report.findings["savings"] += [axes | row for row in savings]
        report.table(
            "The saving is the random order's N_req over the chosen order's, seed by seed, with a "
            "95% interval. Coverage counts true equivalences only:",
            pd.DataFrame(savings),
        )
        for k, own in brackets.reached(models).groupby(_ORDER):
            if law := brackets.fit(own):
                report.fit("model", law, axes | {_ORDER: k})
                report.say(f"{_name(k).capitalize()}: N_req ~ n^c with c = {exponent(law)}.")
        report.figure(
            numbered("accuracy", axes, number),
            f"Each model's last accuracy against its training-set size{where}. Lines give each "
            "seed's share of the same items that true k-coverage reaches.",
            partial(_figure, *(table(t, models["chain"]) for t in ("probes", "coverage_curves"))),
        )
    return report


def _name(k: int) -> str:
    return f"chosen for k = {k}" if k else "random"


def _savings(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Student's t over the seeds that reached the target in both orders."""
    rows = brackets.reached(rows)
    pairs = rows[rows[_ORDER] > 0].merge(rows[rows[_ORDER] == 0], on=["n", "seed"])
    savings = []
    for (n, k), own in pairs.groupby(["n", f"{_ORDER}_x"]):
        gain = np.log(own["n_req_y"] / own["n_req_x"])
        # Seeds in one cell of the grid do not scatter, but they share its rounding.
        widths = [np.log(own[f"high_{side}"] / own[f"low_{side}"]).mean() for side in "xy"]
        rounding = stats.norm.ppf(0.975) * np.hypot(*widths) / np.sqrt(12)
        half = np.maximum(stats.t.ppf(0.975, len(own) - 1) * gain.sem(), rounding)
        ends = dict(zip(("saving", "ci_low", "ci_high"), (0, -half, half), strict=True))
        where = {"n": n, "order": _name(k), "seeds": len(own)}
        savings.append(where | {name: np.exp(gain.mean() + by) for name, by in ends.items()})
    return savings


def _figure(probes: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    figure, panels = style.panels(probes["n"].nunique(), size=(5.6, 3.8), sharey=True)
    shown_k = min(probes[_ORDER].max() or 3, curves["k"].max())
    curves = curves[(curves["source"] == "true coverage") & (curves["k"] == shown_k)]
    for panel, (n, at_n) in zip(panels, probes.groupby("n"), strict=True):
        for i, (k, own) in enumerate(at_n.groupby(_ORDER)):
            look = style.nth(i)
            panel.plot(
                own["train_size"], own["id_accuracy"], ls="", label=f"models, {_name(k)}", **look
            )
            lines = curves[curves["chain"].isin(own["chain"])].sort_values("train_size")
            for j, (_, line) in enumerate(lines.groupby("seed")):
                name = None if j else f"{shown_k}-coverage, {_name(k)}"
                x, y = line["train_size"], line["covered"]
                panel.plot(x, y, color=look["color"], lw=0.8, label=name)
        panel.set(title=f"n = {n}", xlabel="training examples N", ylabel="accuracy or share")
        panel.set_xlim(left=at_n["train_size"].min() / 2)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
