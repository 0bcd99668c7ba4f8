"""Tables of crossings: a row for each seed and size, with a `value` that may be `censored`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.report.page import cell, exponent
from emergence_jax.theory.censored import CensoredFit, fit_censored


def fit(rows: pd.DataFrame, sizes: Sequence[str] = ()) -> CensoredFit | None:
    columns = [rows[size] for size in sizes]
    return fit_censored(columns, rows["value"], list(rows["censored"]), rows["seed"])


def slope(found: CensoredFit | None, which: int = 0) -> str | None:
    return exponent(found.laws[which]) if found else None


def typical(rows: pd.DataFrame) -> str:
    """The geometric mean over seeds, or the bound if no seed crossed within the range."""
    bounds = int(rows["censored"].notna().sum())
    if found := fit(rows):
        return cell(found.prefactor) + f" ({bounds} censored)" * bool(bounds)
    if (rows["censored"] == "right").all():
        return f"> {cell(rows['value'].min())}"
    return f"< {cell(rows['value'].max())}" if (rows["censored"] == "left").all() else "–"


def scatter(panel: Axes, x: pd.Series, rows: pd.DataFrame, marker: str = "o", **look: Any) -> None:
    """A bound is an open triangle that points to where the crossing lies."""
    exact = rows["censored"].isna()
    panel.plot(x[exact], rows["value"][exact], marker, ms=3, **look)
    look |= {"label": None, "fillstyle": "none"}
    for side, arrow in (("right", "^"), ("left", "v")):
        bound = (rows["censored"] == side) & (rows["value"] > 0)
        panel.plot(x[bound], rows["value"][bound], arrow, ms=6, **look)
