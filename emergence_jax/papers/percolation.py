"""Figures 7 and 8 of Lubana et al., simulation over theory, and the critical exponents."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.analysis.percolation import QUANTITIES, by_size, critical_points, over_seeds
from emergence_jax.analysis.tables import Labels, Tables
from emergence_jax.report import style
from emergence_jax.report.charts import Chart, Panel, lines
from emergence_jax.report.page import Report, aside, numbered
from emergence_jax.report.percolation_curves import curves_chart
from emergence_jax.theory.estimate import Estimate
from emergence_jax.theory.finite_size import CriticalPoint
from emergence_jax.theory.percolation import (
    BipartiteGraph,
    CompleteGraph,
    percolation_threshold,
    random_subgraph,
)

_NAMES = ("largest cluster", "mean cluster size", "connected pairs")  # Of `QUANTITIES`.


def add(report: Report, run: Tables) -> None:
    report.findings["thresholds"] = []
    groups = run.groups(run.measured("curves"), without=["task.entities"])
    for number, (axes, curves) in enumerate(groups, 1):
        where = aside(axes)
        smallest = curves[curves["N"] == curves["N"].min()]
        mean = over_seeds(smallest, "p").reset_index()
        n, m, threshold = smallest[["N", "M", "threshold"]].iloc[0]
        report.figure(
            numbered("curves", axes, number),
            f"Clusters and connected pairs against the density, for {n:,.0f} entities and "
            f"{m:,.0f} properties{where}, as in the paper's Figures 7c and 8. Dots are "
            "simulation and lines are theory. For finite n the theory holds for small shares only. "
            "The mean cluster size counts as 0 once the largest cluster holds every entity.",
            curves_chart(mean, threshold),
        )
        _exponents(report, axes, by_size(run.measured("window", curves)), number)
    report.figure(
        "clusters",
        "Figure 7b: 20 entities (above) and 20 properties (below) at three densities. Each cluster "
        "has a colour, and the largest is black.",
        Chart([_Clusters(x, f"p = {x:g} p_c") for x in (0.5, 1, 2.5)], size=(3.0, 1.7)),
    )


def _exponents(report: Report, axes: Labels, sizes: dict[int, pd.DataFrame], number: int) -> None:
    where = aside(axes)
    if len(sizes) < 3:
        return report.conclude(f"No exponents{where}: they need three sizes in task.entities.")
    fits, seeds = critical_points(sizes), sizes[min(sizes)]["seed"].nunique()
    largest, mean, pairs = fits
    gamma = Estimate(-mean.beta.value, -mean.beta.high, -mean.beta.low)
    report.conclude(
        f"The graph percolates at {largest.critical:.4f} times the density of Eq. 2{where}, and "
        f"its largest cluster then grows with β = {largest.beta:.3f}, where the theory has 1."
    )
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
        f"intervals over {seeds} seeds. No exponent and no threshold is held fixed:",
        pd.DataFrame(rows),
    )
    report.figure(
        numbered("collapse", axes, number),
        f"Above: the critical window at each size L = N + M{where}. Below: the same curves, scaled "
        "by the fitted threshold and exponents.",
        _collapse(sizes, fits),
    )


def _collapse(sizes: dict[int, pd.DataFrame], fits: list[CriticalPoint]) -> Chart:
    above, below = [], []
    for name, title, fit in zip(QUANTITIES, _NAMES, fits, strict=True):
        raw, scaled = {}, {}
        for size, rows in sizes.items():
            raw[f"L = {size:,}"] = mean = over_seeds(rows, "p_over_threshold")[name]
            x, y = fit.rescale(size, mean.index, mean)
            scaled[f"L = {size:,}"] = pd.Series(y, x)
        above.append(Panel(lines(raw, ordered=True, marker="o"), "p ÷ Eq. 2", title, log="y"))
        x_label = f"(p ÷ Eq. 2 − {fit.critical.value:.3f}) · L^{fit.a.value:.3f}"
        y_label = f"{title} · L^{fit.b.value:.3f}"
        below.append(Panel(lines(scaled, ordered=True, marker="o"), x_label, y_label))
    return Chart(above + below, size=(3.2, 2.7))


@dataclass(frozen=True)
class _Clusters:
    """A drawing of one small graph, at this `multiple` of its threshold."""

    multiple: float
    title: str

    def draw(self, axes: Axes) -> None:
        whole = CompleteGraph(20, 20)
        edges = random_subgraph(whole, 1).edges
        count = round(self.multiple * percolation_threshold(whole) * len(edges))
        graph = BipartiteGraph(edges[:count], whole.shape)
        labels = graph.clusters()
        sizes = np.bincount(np.concatenate(labels))
        colours = np.where(sizes > 1, np.resize(style.COLOURS[:-1], len(sizes)), "#cccccc")
        colours[sizes.argmax()] = style.COLOURS[-1]
        for pair in graph.edges:
            axes.plot(pair, (1, 0), color=colours[labels[0][pair[0]]], lw=0.8)
        for height, side in zip((1, 0), labels, strict=True):
            axes.scatter(range(len(side)), [height] * len(side), 16, colours[side], zorder=3)
        axes.set_title(self.title)
        axes.set_axis_off()
