"""A phase diagram of step against density, for the models and for the graphs that they saw."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import seen_graph, style
from emergence_jax.report.curves import BAND, band
from emergence_jax.report.language import Group, finish, groups, scored, show_generations
from emergence_jax.report.page import Report, cell
from emergence_jax.store.run import Run
from emergence_jax.theory.transitions import first_crossing

LEVEL = 0.75  # Halfway from chance to a perfect AUC.
_AXES = ("task.graph.density_over_threshold", "task.graph.density")
_METRICS = {
    "grammar": "free/grammatical",
    "descriptive types": "free/descriptive",
    "AUC of unseen pairs": "pairs/auc",
}
_GRAPH = "the graph's AUC"
_UNITS = {"grammar": "share of sentences", "descriptive types": "share of descriptors"}

Curves = dict[str, dict[float, pd.DataFrame]]  # By label, then by density.


def build(run: Run) -> Report:
    report = Report("What is learned when, at each density of seen pairs")
    report.findings["densities"] = []
    for group in groups(run, report, without=_AXES):
        settings = run.settings(group.axes)
        axis = _AXES[0] if settings[_AXES[0]] is not None else _AXES[1]
        values = group.members.get(axis, [settings[axis]] * len(group.members))
        parts = dict(list(group.members.groupby(np.asarray(values, float))))
        curves: Curves = {
            name: {density: run.curves(metric, own) for density, own in parts.items()}
            for name, metric in scored(group, _METRICS).items()
        }
        curves[_GRAPH] = {density: _graph_auc(run, own) for density, own in parts.items()}
        rows = [_row(run, density, own, curves) for density, own in parts.items()]
        report.findings["densities"] += [{"axes": group.axes} | row for row in rows]
        if not group.drawn:
            continue
        table = pd.DataFrame(rows)
        report.table(
            f"Medians over seeds{group.where}. Scores are those of the last step. The steps are "
            f"where the seen pairs percolate and where the model's AUC reaches {LEVEL}; a dash "
            "means that half of the seeds or more never get there:",
            table,
        )
        unit = "density" if axis == _AXES[1] else "density ÷ threshold"
        threshold = (pd.Series(list(parts)) / table["÷ threshold"]).median()
        report.figure(
            group.name("phase_diagram"),
            f"Each score by step and density, as the median over seeds{group.where}. The dashed "
            "line is the percolation threshold of one class, and the triangles are the steps at "
            "which the pairs seen so far, D(t), percolate. The graph calls a pair valid if a path "
            "of D(t) joins it.",
            partial(_draw_diagram, curves, table["percolates"], threshold, unit),
        )
        report.figure(
            group.name("learning_curves"),
            f"The same scores over training{group.where}. {BAND} Dashed: the graph's AUC. "
            "Triangles: the steps at which D(t) percolates.",
            partial(_draw_curves, run, group, curves, unit),
        )
    show_generations(run, report)
    return report


def _graph_auc(run: Run, members: pd.DataFrame) -> pd.DataFrame:
    unseen, invalid = (seen_graph.graph_curves(run, members, k) for k in ("unseen", "invalid"))
    return (1 + unseen - invalid) / 2


def _row(run: Run, key: float, members: pd.DataFrame, curves: Curves) -> dict[str, float]:
    graphs = seen_graph.percolation(run, members)
    row = {"density": graphs["density"].median() if len(graphs) else key, "seeds": len(members)}
    row["÷ threshold"] = (graphs["density"] / graphs["threshold"]).median()
    row |= {name: own[key].ffill().tail(1).stack().median() for name, own in curves.items()}
    row["percolates"] = _censored_median(graphs["step"].to_numpy())
    auc = curves.get("AUC of unseen pairs", {}).get(key, pd.DataFrame())
    found = [first_crossing(auc.index, auc[member], LEVEL, log=True) for member in auc]
    reached = [np.nan if one.censored == "right" else one.value for one in found]
    return row | {"generalises": _censored_median(np.array(reached))}


def _censored_median(steps: np.ndarray) -> float:
    """NaN stands for "never", which is later than every step."""
    median = np.median(np.nan_to_num(steps, nan=np.inf)) if len(steps) else np.inf
    return float(median) if np.isfinite(median) else np.nan


def _draw_diagram(curves: Curves, percolates: pd.Series, threshold: float, unit: str) -> Figure:
    figure, panels = style.panels(len(curves), columns=2, size=(4.8, 3.2), sharex=True)
    for panel, (name, own) in zip(panels, curves.items(), strict=True):
        densities = list(own)
        medians = pd.DataFrame({density: c.median(axis=1) for density, c in own.items()})
        medians = medians[medians.index > 0].astype(float)
        panel.set(title=name, xlabel="step", ylabel=unit)
        if medians.empty:
            continue
        low = 0.5 if "AUC" in name else 0
        mesh = panel.pcolormesh(
            _edges(medians.index), _edges(densities), medians.T, vmin=low, vmax=1, rasterized=True
        )
        figure.colorbar(mesh, ax=panel, label=_UNITS.get(name, "AUC"))
        panel.plot(percolates, densities, "^", color="white", markeredgecolor="black", markersize=6)
        if np.isfinite(threshold):
            panel.axhline(threshold, color=style.COLOURS[1], linestyle="--")
        panel.tick_params(labelbottom=True)
        style.log_axis(panel, "x")
        style.log_axis(panel, "y", densities[:: -(-len(densities) // 10)])
    return figure


def _edges(centres: pd.Index | list[float]) -> np.ndarray:
    """The borders of cells around these values, halfway between them in log."""
    logs = np.log(np.asarray(centres, float))
    gaps = np.diff(logs) if len(logs) > 1 else np.ones(1)
    padded = np.r_[logs[0] - gaps[0], logs, logs[-1] + gaps[-1]]
    return np.exp((padded[1:] + padded[:-1]) / 2)


def _draw_curves(run: Run, group: Group, curves: Curves, unit: str) -> Figure:
    names = [name for name in curves if name != _GRAPH] or [_GRAPH]
    figure, panels = style.panels(len(names), size=(4.2, 3.4))
    for panel, name in zip(panels, names, strict=True):
        for (density, own), colour in zip(
            curves[name].items(), style.shades(len(curves[name])), strict=True
        ):
            band(panel, own[own.index > 0], color=colour, label=cell(density))
            if "AUC" in name and not (graph := curves[_GRAPH][density]).empty:
                panel.plot(graph.median(axis=1), "--", color=colour, linewidth=1)
        seen_graph.mark_percolation(panel, run, group.members)
        finish(panel, name, _UNITS.get(name, "AUC"), share="AUC" not in name)
        if legend := panel.get_legend():
            legend.set(title=unit, visible=panel is panels[0])
    return figure
