"""Simulated percolation curves as a table, and drawn over the theory."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.theory.percolation import Ensemble, Percolation

Curves = Mapping[str, np.ndarray]

_SHARE = "connected_share_"
_SMALL = 0.3  # The finite-step estimate is drawn up to this share.


def curve_table(result: Percolation, theory: Ensemble) -> dict[str, np.ndarray]:
    """Columns with a row for each density: means over seeds, each beside its theory."""
    p, clusters = result.densities, result.clusters
    measured = {
        "largest_cluster": (clusters.largest_cluster, theory.largest_cluster(p)),
        "mean_cluster_size": (clusters.mean_cluster_size(0), theory.mean_cluster_size(p)),
    }
    for n, shares in result.shares.items():
        expected = (
            theory.connected_share(p)
            if n == math.inf
            else theory.finite_step_share(p, int(n), clusters.shape[1])
        )
        measured[f"{_SHARE}{n:g}"] = shares, expected
    table = {"p": p}
    for name, (values, expected) in measured.items():
        table[name] = values.mean(axis=0)
        table[f"{name}_theory"] = np.where(np.isfinite(expected), expected, np.nan)
    return table


def draw_curves(curves: Curves, threshold: float, label: str = "density p") -> Figure:
    """The largest cluster (Figure 7c), the mean cluster size, and connected pairs (Figure 8)."""
    figure, (largest, mean, pairs, magnified) = style.panels(4, columns=2, size=(4.2, 3.0))
    for axes, name, title in (
        (largest, "largest_cluster", "share of nodes in the largest cluster"),
        (mean, "mean_cluster_size", "entities in an entity's cluster,\noutside the largest"),
    ):
        _compare(axes, curves, name, style.COLOURS[0], "simulation")
        axes.set_ylabel(title)
    largest.plot([], [], color=style.COLOURS[0], lw=1, label="theory")
    mean.set_ylim(0, 1.6 * max(np.max(curves["mean_cluster_size"]), 1))
    names = [name for name in curves if name.startswith(_SHARE) and "theory" not in name]
    for axes in (pairs, magnified):
        for name, colour in zip(names, style.shades(len(names))[::-1], strict=True):
            n = name.removeprefix(_SHARE).replace("inf", "∞")
            _compare(axes, curves, name, colour, f"n = {n}", math.inf if n == "∞" else _SMALL)
        axes.set_ylabel("share of pairs that T(n) connects")
    shares = np.asarray(curves[names[0]])
    magnified.set_ylim(shares[shares > 0].min(initial=1) / 2, 1.5)
    style.log_axis(magnified, "y")
    for axes in (largest, mean, pairs, magnified):
        if threshold > 0 and threshold <= max(curves["p"]):
            mark = f"p_c = {threshold:.3g}" if axes is largest else None
            axes.axvline(threshold, color=style.GREY, ls=":", lw=1, label=mark)
        axes.set_xlabel(label)
        style.log_axis(axes, "x")
    largest.legend()
    pairs.legend()
    return figure


def _compare(
    axes: Axes, curves: Curves, name: str, colour: object, label: str, below: float = math.inf
) -> None:
    theory = np.asarray(curves[f"{name}_theory"], float)
    axes.plot(
        curves["p"],
        np.where((theory < below) & ((theory > 0) | ("share" not in name)), theory, np.nan),
        color=colour,
        lw=1,
    )
    axes.plot(curves["p"], curves[name], "o", color=colour, ms=2.5, label=label)
