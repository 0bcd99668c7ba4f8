"""Figures 7 and 8 of Lubana et al., simulation over theory, and the critical exponents."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.report.page import Report, aside, numbered
from emergence_jax.report.percolation_curves import draw_curves
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate
from emergence_jax.theory.finite_size import CriticalPoint, critical_point
from emergence_jax.theory.percolation import (
    BipartiteGraph,
    CompleteGraph,
    percolation_threshold,
    random_subgraph,
)

_QUANTITIES = {
    "largest_cluster": "largest cluster",
    "mean_cluster_size": "mean cluster size",
    "connected_share": "connected pairs",
}


def build(run: Run) -> Report:
    report = Report("Bond percolation on the concept graph")
    report.findings["thresholds"] = []
    report.figure(
        "clusters",
        "Figure 7b: 20 entities (above) and 20 properties (below) at three densities. Each cluster "
        "has a colour, and the largest is black.",
        _clusters,
    )
    windows = run.table("window")
    groups = run.groups(run.table("curves"), without=["entities"])
    for number, (axes, curves) in enumerate(groups, 1):
        where = aside(axes)
        smallest = curves[curves["N"] == curves["N"].min()].dropna(axis=1, how="all")
        mean = smallest.groupby("p", as_index=False).mean(numeric_only=True)
        columns = [name for name in mean if name == "p" or "cluster" in name or "share" in name]
        n, m, threshold = smallest[["N", "M", "threshold"]].iloc[0]
        report.figure(
            numbered("curves", axes, number),
            f"Clusters and connected pairs against the density, for {n:,.0f} entities and "
            f"{m:,.0f} properties{where}, as in the paper's Figures 7c and 8. Dots are "
            "simulation and lines are theory. For finite n the theory holds for small shares only. "
            "The mean cluster size counts as 0 once the largest cluster holds every entity.",
            partial(draw_curves, {name: mean[name].to_numpy() for name in columns}, threshold),
        )
        report.figure(
            numbered("sizes", axes, number),
            f"The transition in graphs of N entities, beside the theory of an infinite one{where}.",
            partial(_sizes, curves),
        )
        window = windows[windows["chain"].isin(curves["chain"])] if len(windows) else windows
        _exponents(report, axes, window, number)
    return report


def _exponents(report: Report, axes: Labels, window: pd.DataFrame, number: int) -> None:
    where = aside(axes)
    if len(window):  # While the run is going, some seeds lack some sizes.
        window = window[window.groupby("seed")["N"].transform("nunique") == window["N"].nunique()]
    if window.empty or window["N"].nunique() < 3:
        return report.say(f"No exponents{where}: they need three sizes in `entities`.")
    sizes = {int(n + m): rows for (n, m), rows in window.groupby(["N", "M"])}
    tables = [rows.pivot(index="seed", columns="p_over_threshold") for rows in sizes.values()]
    x = [table["N"].columns for table in tables]
    fits = critical_point(list(sizes), x, *([t[name] for t in tables] for name in _QUANTITIES))
    largest, mean, pairs = fits
    gamma = Estimate(-mean.beta.value, -mean.beta.high, -mean.beta.low)
    rows = []
    for name, meaning, estimate, expected in (
        ("threshold", "p_c ÷ Eq. 2", largest.critical, 1),
        ("beta", "β, of the largest cluster", largest.beta, 1),
        ("gamma", "γ, of the mean cluster size", gamma, 1),
        ("beta_pairs", "2β, of the connected pairs", pairs.beta, 2),
        ("nu", "ν, of the window's width in N + M", largest.nu, 3),
    ):
        value, low, high = estimate
        inside = None if np.isnan(low) else bool(low <= expected <= high)
        numbers = {"ci_low": low, "ci_high": high, "theory": expected, "axes": axes}
        if name == "threshold":
            report.findings["thresholds"].append({"ratio": value} | numbers)
        else:
            report.fits.append({"name": name, "exponent": value} | numbers)
        shown = format(estimate, ".4f" if name == "threshold" else ".3f")
        rows.append({"": meaning, "simulation": shown, "theory": expected, "inside": inside})
    report.table(
        f"Finite-size scaling over {min(sizes):,} to {max(sizes):,} nodes{where}, with 95% "
        f"intervals over {len(tables[0])} seeds. No exponent and no threshold is held fixed:",
        pd.DataFrame(rows),
    )
    report.figure(
        numbered("collapse", axes, number),
        f"Above: the critical window at each size L = N + M{where}. Below: the same curves, scaled "
        "by the fitted threshold and exponents.",
        partial(_collapse, sizes, fits),
    )


def _clusters() -> Figure:
    figure, panels = style.panels(3, size=(3.0, 1.7))
    whole = CompleteGraph(20, 20)
    edges = random_subgraph(whole, 1).edges
    for panel, multiple in zip(panels, (0.5, 1, 2.5), strict=True):
        graph = BipartiteGraph(
            edges[: round(multiple * percolation_threshold(whole) * len(edges))], whole.shape
        )
        labels = graph.clusters()
        sizes = np.bincount(np.concatenate(labels))
        colours = np.where(sizes > 1, np.resize(style.COLOURS[:-1], len(sizes)), "#cccccc")
        colours[sizes.argmax()] = style.COLOURS[-1]
        for pair in graph.edges:
            panel.plot(pair, (1, 0), color=colours[labels[0][pair[0]]], lw=0.8)
        for height, side in zip((1, 0), labels, strict=True):
            panel.scatter(range(len(side)), [height] * len(side), 16, colours[side], zorder=3)
        panel.set_title(f"p = {multiple:g} p_c")
        panel.set_axis_off()
    return figure


def _sizes(curves: pd.DataFrame) -> Figure:
    figure, panels = style.panels(2)
    curves = curves.assign(ratio=curves["p"] / curves["threshold"]).query("0.5 < ratio < 2.2")
    names = {"largest_cluster": "largest cluster", "connected_share_inf": "connected pairs"}
    for panel, (name, title) in zip(panels, names.items(), strict=True):
        by_size = curves.groupby("N")
        for (n, rows), colour in zip(by_size, style.shades(len(by_size))[::-1], strict=True):
            mean = rows.groupby("ratio").mean(numeric_only=True)
            panel.plot(mean[name], "o", color=colour, label=f"N = {n:,}")
        panel.plot(mean[f"{name}_theory"], color="black", lw=1, label="theory")
        panel.set(xlabel="p / p_c", ylabel=f"{title}, as a share")
    panels[0].legend()
    return figure


def _collapse(sizes: dict[int, pd.DataFrame], fits: list[CriticalPoint]) -> Figure:
    figure, panels = style.panels(6, size=(3.2, 2.7))
    for i, ((name, title), fit) in enumerate(zip(_QUANTITIES.items(), fits, strict=True)):
        raw, scaled = panels[i], panels[i + 3]
        for (size, rows), colour in zip(sizes.items(), style.shades(len(sizes))[::-1], strict=True):
            mean = rows.groupby("p_over_threshold")[name].mean()
            raw.plot(mean, "o-", color=colour, label=f"L = {size:,}")
            scaled.plot(*fit.rescale(size, mean.index, mean), "o-", color=colour)
        raw.set(xlabel="p ÷ Eq. 2", ylabel=title)
        style.log_axis(raw, "y")
        scaled.set_xlabel(f"(p ÷ Eq. 2 − {fit.critical.value:.3f}) · L^{fit.a.value:.3f}")
        scaled.set_ylabel(f"{title} · L^{fit.b.value:.3f}")
    figure.legend(loc="outside upper center", ncols=6, handles=panels[0].lines)
    return figure
