"""Learning curves over seeds."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

BAND = "Lines are medians over seeds. Bands span all seeds, or the middle 80% of more than ten."


def band(axes: Axes, curves: pd.DataFrame, **line: Any) -> None:
    """Draws `Run.curves` of some seeds. `line` goes to `plot`."""
    curves = curves.dropna(how="all")
    if curves.empty:
        return
    tail = 0.1 if curves.shape[1] > 10 else 0.0
    low, median, high = curves.quantile([tail, 0.5, 1 - tail], axis=1).to_numpy()
    (drawn,) = axes.plot(curves.index, median, **line)
    axes.fill_between(curves.index, low, high, color=drawn.get_color(), alpha=0.18, linewidth=0)
