"""Figures of probes. A *site* is a layer and a position; layer 0 is the embedding."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.report.curves import band

SITE = ["layer", "position", "token"]
SCORES = {
    "iicg": "IICG",
    "effect": "effect of the patch",
    "p_patched": "p(donor's answer), once patched",
    "reciprocal_rank": "reciprocal rank",
}

_MOST_PICTURES = 4
_MOST_WRITTEN = 40  # Cells of a map that still have room for their numbers.


def by_site(rows: pd.DataFrame, score: str) -> pd.Series:
    """The mean over members. That of tracing is again a ratio of means."""
    if score != "effect":
        return rows.groupby(SITE)[score].mean()
    p = rows.groupby(SITE)[["p_patched", "p_original", "p_donor"]].mean()
    return (p["p_patched"] - p["p_original"]) / (p["p_donor"] - p["p_original"]).replace(0, np.nan)


def at(rows: pd.DataFrame, site: tuple) -> pd.DataFrame:
    return rows[(rows["layer"] == site[0]) & (rows["position"] == site[1])]


def last_step(rows: pd.DataFrame) -> pd.DataFrame:
    """Members may have stopped at different steps."""
    return rows[rows["step"] == rows.groupby("member")["step"].transform("max")]


def maps(grids: Mapping[str, pd.Series], label: str, columns: int = 4) -> Figure:
    """A panel for each result of `by_site`, all on the scale from 0 to 1."""
    figure, panels = style.panels(len(grids), columns, size=(2.5, 2.3))
    for panel, (title, scores) in zip(panels, grids.items(), strict=True):
        grid = scores.unstack(["position", "token"]).sort_index(axis=1)
        image = panel.imshow(grid, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
        panel.set_xticks(range(grid.shape[1]), grid.columns.get_level_values("token"))
        panel.set_yticks(range(len(grid)), grid.index)
        panel.set(title=title, xlabel="position", ylabel="layer")
        for (y, x), value in np.ndenumerate(grid) if grid.size <= _MOST_WRITTEN else ():
            text = "–" if np.isnan(value) else f"{value:z.2f}"
            panel.text(x, y, text, ha="center", va="center", color="w" if value > 0.6 else "k")
    figure.colorbar(image, ax=panels, label=label, aspect=30)
    return figure


def clusters(points: pd.DataFrame) -> Figure:
    """One member's states at some of its saved steps, the first and the last among them."""
    steps = np.sort(points["step"].unique())
    steps = np.unique(steps[np.linspace(0, len(steps) - 1, _MOST_PICTURES).round().astype(int)])
    figure, panels = style.panels(len(steps), _MOST_PICTURES, size=(2.7, 2.6))
    for panel, step in zip(panels, steps, strict=True):
        own = points[points["step"] == step]
        for (name, group), marker in zip(own.groupby("group"), style.MARKERS, strict=False):
            panel.plot(group["x"], group["y"], marker, alpha=0.7, label=f"{name:g}")
        first = own.iloc[0]
        title = f"step {step:,}: layer {first['layer']:g} at {first['token']}"
        panel.set(title=title, xticks=[], yticks=[], xlabel="component 1", ylabel="component 2")
    figure.legend(
        *panels[-1].get_legend_handles_labels(), title=first["grouping"], loc="outside right center"
    )
    return figure


def over_training(scores: Mapping[str, Mapping[str, pd.DataFrame]]) -> Figure:
    """A panel for each score, and in it a line for each set of rows of one site."""
    figure, panels = style.panels(len(scores))
    for panel, (score, lines) in zip(panels, scores.items(), strict=True):
        for i, (name, rows) in enumerate(lines.items()):
            curves = rows.pivot(index="step", columns="member", values=score)
            band(panel, curves, label=name, **style.nth(i))
        panel.set(xlabel="step", ylabel=SCORES[score])
        panel.legend()
    return figure
