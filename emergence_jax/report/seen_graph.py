"""A member's own graph D(t) on its learning curves, from the tables of `studies/seen_graph.py`."""

import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.report import style
from emergence_jax.report.curves import band
from emergence_jax.store.run import Run

CAPTION = (
    "Dashed: the share of valid pairs that a path joins in D(t), the pairs that each model has "
    "seen so far. Triangles: the steps at which those graphs percolate."
)


def graph_curves(run: Run, members: pd.DataFrame, kind: str = "valid") -> pd.DataFrame:
    """A share of connected pairs, laid out like `Run.curves`."""
    rows = _rows(run, "seen_graph", members)
    if rows.empty:
        return pd.DataFrame()
    return rows.pivot(index="step", columns="member", values=kind).astype(float)


def percolation(run: Run, members: pd.DataFrame) -> pd.DataFrame:
    """By member: `density`, `threshold`, and the `step` at which D(t) percolates, NaN if never."""
    rows = _rows(run, "percolation", members)
    columns = ["member", "step", "density", "threshold"]
    return rows.reindex(columns=columns).set_index("member").astype(float)


def draw_graph(panel: Axes, run: Run, members: pd.DataFrame) -> None:
    band(panel, graph_curves(run, members), color=style.GREY, linestyle="--", label="graph D(t)")
    mark_percolation(panel, run, members)


def mark_percolation(panel: Axes, run: Run, members: pd.DataFrame) -> None:
    steps = percolation(run, members)["step"].dropna()
    where = panel.get_xaxis_transform()
    panel.plot(steps, [0] * len(steps), "^", color="black", transform=where, clip_on=False)


def describe_percolation(run: Run, members: pd.DataFrame) -> str:
    steps = percolation(run, members)["step"]
    if steps.empty:
        return "The members' graphs are replayed once they have trained."
    if not steps.count():
        return "No member's graph of seen pairs percolates."
    when = " to ".join(dict.fromkeys(f"{step:,.0f}" for step in (steps.min(), steps.max())))
    return (
        f"The graph of seen pairs percolates at step {when}, in {steps.count()} of "
        f"{len(steps)} members."
    )


def _rows(run: Run, name: str, members: pd.DataFrame) -> pd.DataFrame:
    table = run.table(name)
    if table.empty:
        return table
    return table[table["member"].isin(members["member"])].drop_duplicates(["member", "step"])
