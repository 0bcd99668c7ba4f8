"""Figure 6: does a model come to join entities and properties in the order of their distance?"""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import seen_graph, style
from emergence_jax.report.curves import BAND, band
from emergence_jax.report.language import (
    Group,
    draw_metrics,
    finish,
    groups,
    legend_below,
    scored,
    show_generations,
    steps,
)
from emergence_jax.report.page import Report
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate, mean_estimate
from emergence_jax.theory.transitions import first_crossing

LEVEL = 0.5  # Of generations that hold both operands. Copying the entity alone scores nothing.

_PANELS = {
    "operands": ("Constraint accuracy", "share of operands written"),
    "both": ("Both operands are present", "share of generations"),
}


def build(run: Run) -> Report:
    report = Report("Overgeneralization across classes")
    report.findings |= {"distances": [], "order": []}
    for group in groups(run, report):
        metrics = scored(group, {str(d): f"distance/both/{d}" for d in range(3)})
        crossings = pd.DataFrame({d: _crossings(run, group, m) for d, m in metrics.items()})
        rows = []
        for distance, metric in metrics.items():
            own, graph = crossings[distance], f"distance_{distance}"
            step, both = mean_estimate(own, geometric=True), mean_estimate(group.members[metric])
            accuracy = mean_estimate(group.members[f"distance/operands/{distance}"])
            joined = seen_graph.graph_curves(run, group.members, graph).tail(1).stack().mean()
            report.findings["distances"].append(
                {"axes": group.axes, "distance": int(distance), "reached": int(own.count())}
                | {"seeds": len(own), "step": step, "both": both, "accuracy": accuracy}
                | {"connected": joined}
            )
            rows.append(
                {"distance": distance, "seeds": f"{own.count()} of {len(own)}", "step": steps(step)}
                | {"last both": _share(both), "last constraint accuracy": _share(accuracy)}
                | {"joined in the graph": joined}
            )
        # A distance that is never reached comes after all that are, and ties with its like.
        ranks = crossings.fillna(float("inf")).to_numpy()
        ordered = int((ranks[:, :-1] < ranks[:, 1:]).all(1).sum()) if len(metrics) > 1 else 0
        report.findings["order"].append({"axes": group.axes, "in_order": ordered, "of": len(ranks)})
        if not group.drawn:
            continue
        report.table(
            f"The step at which {LEVEL:.0%} of generations hold both operands{group.where}, over "
            "the seeds that get there, with 95% intervals:",
            pd.DataFrame(rows),
        )
        report.say(
            f"Distances are reached strictly in their order in {ordered} of {len(ranks)} seeds.\n"
            + seen_graph.describe_percolation(run, group.members)
        )
        report.figure(
            group.name("distances"),
            "How well a model writes an entity together with a property at each distance, as in "
            f"the paper's Figure 6{group.where}. Distance 0 is an unseen property of the entity's "
            "class, 1 a property of the class that shares with it, and 2 any other. Dashed: the "
            "share of such pairs that a path joins in D(t), the pairs seen so far. Triangles: the "
            f"steps at which D(t) percolates. {BAND}",
            partial(_draw, run, group),
        )
    show_generations(run, report)
    return report


def _share(estimate: Estimate) -> str:
    """Student's interval does not know that a share lies between 0 and 1."""
    return format(Estimate(*np.clip(estimate, 0, 1)), ".2f")


def _crossings(run: Run, group: Group, metric: str) -> pd.Series:
    curves = run.curves(metric, group.members)
    found = {m: first_crossing(curves.index, curves[m], LEVEL, log=True) for m in curves}
    return pd.Series({m: None if c.censored else c.value for m, c in found.items()}, dtype=float)


def _draw(run: Run, group: Group) -> Figure:
    figure, panels = style.panels(2, size=(5.0, 3.7))
    for panel, (score, (title, ylabel)) in zip(panels, _PANELS.items(), strict=True):
        metrics = {f"distance {d}": f"distance/{score}/{d}" for d in range(3)}
        draw_metrics(panel, run, group, metrics)
        for name, colour in zip(scored(group, metrics), style.COLOURS, strict=False):
            curves = seen_graph.graph_curves(run, group.members, name.replace(" ", "_"))
            band(panel, curves, color=colour, linestyle="--", linewidth=1)
        seen_graph.mark_percolation(panel, run, group.members)
        finish(panel, title, ylabel)
        legend_below(panel, 3)
    return figure
