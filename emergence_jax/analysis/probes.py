"""The probes' tables over seeds. A *site* is a layer and a position; layer 0 is the embedding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from emergence_jax.analysis.tables import Labels

SITE = ["layer", "position", "token"]
# Each table's column of names, its score, and the columns that help to read that.
COLUMNS = {
    "iicg": ("grouping", "iicg", ["pairs"]),
    "tracing": ("variable", "effect", ["p_original", "p_donor"]),
    "lens": ("variable", "reciprocal_rank", ["mean_rank"]),
}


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


def peaks(name: str, table: pd.DataFrame) -> Iterator[tuple[Labels, pd.DataFrame]]:
    """For each grouping or variable: the site that ends highest, and its rows at every step."""
    column, score, beside = COLUMNS[name]
    if name == "tracing":  # Below, a patch swaps a token. Above, it swaps the output.
        table = table[table["layer"].between(1, table["layer"].max() - 1)]
    for which, rows in table.groupby(column, sort=False):
        if len(scores := by_site(last_step(rows), score).dropna()):
            site = scores.idxmax()
            last = at(last_step(rows), site)
            ends = {score: scores.max(), "lowest": last[score].min(), "highest": last[score].max()}
            numbers = pd.Series(ends | last[beside].mean().to_dict()).round(3).to_dict()
            yield {column: which, "layer": site[0], "at": site[2]} | numbers, at(rows, site)
