"""How much less data a chosen training order needs than a random one, for models and coverage."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from emergence_jax.report.page import Report, exponent, label
from emergence_jax.store.run import Run
from emergence_jax.theory.power_law import fit_power_law

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    for number, (axes, models) in enumerate(groups):
        where, suffix = (f" ({label(axes)})", f"_{number + 1}") if axes else ("", "")
        report.say(
            f"N_req is the least N at which {models['target'].iloc[0]:g} of all reserved test "
            f"items are answered right, or covered{where}. Both orders draw on one pool, and a "
            "table entry that training leaves out counts against it."
        )
        true = table("coverage_thresholds", models["chain"]).query("source == 'true coverage'")
        learners = {"models": models} | {f"coverage, k = {k}": own for k, own in true.groupby("k")}
        sizes = [_size(n, k, own) for (n, k), own in models.groupby(["n", _ORDER])]
        report.table("The models, as geometric means over seeds:", pd.DataFrame(sizes))
        savings = [{"for": name} | row for name, own in learners.items() for row in _savings(own)]
        report.findings["savings"] += [axes | row for row in savings]
        report.table(
            "The saving is the random order's N_req over the chosen order's, seed by seed, with a "
            "95% interval. Coverage counts true equivalences only:",
            pd.DataFrame(savings),
        )
        for k, own in _reached(models).groupby(_ORDER):
            if own["n"].nunique() > 1:
                law = fit_power_law(own["n"], own["low"], own["high"], seeds=own["seed"])
                report.fit("model", law, axes | {_ORDER: k})
                report.say(f"{_name(k).capitalize()}: N_req ~ n^c with c = {exponent(law)}.")
        report.figure(
            f"accuracy{suffix}",
            f"Each model's last accuracy against its training-set size{where}. Lines give each "
            "seed's share of the same items that true k-coverage reaches.",
            partial(_figure, *(table(t, models["chain"]) for t in ("probes", "coverage_curves"))),
        )
    return report


def _name(k: int) -> str:
    return f"chosen for k = {k}" if k else "random"


def _reached(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["state"] == "reached"].astype(dict.fromkeys(["low", "high", "n_req"], float))


def _size(n: int, k: int, rows: pd.DataFrame) -> dict[str, Any]:
    reached = _reached(rows)
    return {
        "n": n,
        "order": _name(k),
        "N_req": np.exp(np.log(reached["n_req"]).mean()),
        "lowest": reached["low"].min(),
        "highest": reached["high"].max(),
        "seeds that reached it": f"{len(reached)} of {len(rows)}",
        "of pool": (reached["n_req"] / reached["pool"]).mean(),
        "flags": "model-limited" if rows["model_limited"].eq(True).any() else "",
    }


def _savings(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Student's t over the seeds that reached the target in both orders."""
    rows = _reached(rows)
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


def _figure(probes: pd.DataFrame, curves: pd.DataFrame) -> "Figure":
    from emergence_jax.report import style

    figure, panels = style.panels(probes["n"].nunique(), size=(5.6, 3.8), sharey=True)
    shown_k = min(probes[_ORDER].max() or 3, curves["k"].max())
    curves = curves[(curves["source"] == "true coverage") & (curves["k"] == shown_k)]
    for panel, (n, at_n) in zip(panels, probes.groupby("n"), strict=True):
        for i, (k, own) in enumerate(at_n.groupby(_ORDER)):
            colour, marker = style.COLOURS[i % 7], style.MARKERS[i % 8]
            x, y = own["train_size"], own["id_accuracy"]
            panel.plot(x, y, marker, color=colour, label=f"models, {_name(k)}")
            lines = curves[curves["chain"].isin(own["chain"])].sort_values("train_size")
            for j, (_, line) in enumerate(lines.groupby("seed")):
                name = None if j else f"{shown_k}-coverage, {_name(k)}"
                panel.plot(line["train_size"], line["covered"], color=colour, lw=0.8, label=name)
        panel.set(title=f"n = {n}", xlabel="training examples N", ylabel="accuracy or share")
        panel.set_xlim(left=at_n["train_size"].min() / 2)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
