"""How every figure looks. Figures are plain `matplotlib.figure.Figure`s: no pyplot, no screen."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The palette of Okabe and Ito, whose colours stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
MARKERS = "osDPX*^v"  # Triangles come last, since they also stand for bounds.

# `report.publish` draws under these, so a user's own Matplotlib settings are left alone.
RC: Any = {
    "axes.prop_cycle": mpl.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Labels may hold users' text.
}


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (3.6, 2.9), **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `size` inches. `shared` may hold `sharex` and `sharey`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def shades(count: int) -> list[Any]:
    """Colours for values that have an order."""
    return list(mpl.colormaps["viridis"](np.linspace(0.05, 0.85, count)))


def nth(i: int) -> dict[str, Any]:
    """The colour and marker of the i-th of some things that have no order."""
    return {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)]}


def log_axis(axes: Axes, which: str, ticks: Sequence[float] | None = None) -> None:
    """Makes axis "x" or "y" logarithmic, with plain numbers as labels."""
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = getattr(axes, f"get_{which}lim")()
    if ticks is not None:
        axis.set_major_locator(ticker.FixedLocator(list(ticks)))
        axis.set_minor_locator(ticker.NullLocator())
    elif high < 150 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
