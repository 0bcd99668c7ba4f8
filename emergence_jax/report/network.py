"""What `emergence percolate` writes: the curves of one graph, as a table and a figure."""

from pathlib import Path

from emergence_jax.files.tables import write_csv
from emergence_jax.report.percolation_curves import Curves, curves_chart
from emergence_jax.report.saving import save_figure


def write_curves(folder: Path, curves: Curves, threshold: float, label: str) -> None:
    rows = zip(*(column.tolist() for column in curves.values()), strict=True)
    write_csv(folder / "curves.csv", list(curves), rows)
    paths = folder / "curves.png", folder / "curves.pdf"
    save_figure(curves_chart(curves, threshold, label), *paths)
