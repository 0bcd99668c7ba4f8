"""What the reports on the language share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.report import style
from emergence_jax.report.curves import band
from emergence_jax.report.page import Report, label
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate

MOST_GROUPS = 12  # That get figures. Every group has its findings in summary.json.


class Group(NamedTuple):
    """The members at one point of the axes."""

    axes: Labels
    members: pd.DataFrame
    number: int

    @property
    def drawn(self) -> bool:
        return self.number <= MOST_GROUPS

    @property
    def where(self) -> str:
        return f" ({label(self.axes)})" if self.axes else ""

    def name(self, figure: str) -> str:
        return f"{figure}_{self.number}" if self.axes else figure


def groups(run: Run, report: Report, without: Sequence[str] = ()) -> Iterator[Group]:
    if run.metrics.empty:
        return
    members = run.members[run.members["member"].isin(run.metrics["member"].astype(str))]
    found = list(run.groups(members[members["role"] != "superseded"], without))
    if len(found) > MOST_GROUPS:
        report.say(f"{MOST_GROUPS} of {len(found)} points are shown here, and all in summary.json.")
    for number, (axes, own) in enumerate(found, 1):
        yield Group(axes, own, number)


def scored(group: Group, metrics: Mapping[str, str]) -> dict[str, str]:
    """Those of these metrics, by their labels, that the group has any value of."""
    members = group.members
    return {n: m for n, m in metrics.items() if m in members and members[m].notna().any()}


def draw_metrics(
    panel: Axes, run: Run, group: Group, metrics: Mapping[str, str], ordered: bool = False
) -> None:
    """Learning curves over log step. `ordered` colours them from dark to light."""
    metrics = scored(group, metrics)
    colours: Any = style.shades(len(metrics)) if ordered else [*style.COLOURS, "#8C564B", "#BCBD22"]
    for (name, metric), colour in zip(metrics.items(), colours, strict=False):
        curves = run.curves(metric, group.members)
        band(panel, curves[curves.index > 0], label=name, color=colour)


def finish(panel: Axes, title: str, share: bool = True, legend: str = "best") -> None:
    panel.set(title=title, xlabel="step")
    if share:
        panel.set_ylim(-0.03, 1.03)
    if panel.get_legend_handles_labels()[0]:
        style.log_axis(panel, "x")
        panel.legend(loc=legend)


def steps(estimate: Estimate) -> str:
    return "none" if pd.isna(estimate.value) else f"{estimate:,.0f}"


def show_generations(run: Run, report: Report) -> None:
    table = run.table("generations")
    for axes, rows in run.groups(table):
        where = ", ".join(filter(None, [label(axes), f"seed {rows['seed'].iloc[0]}"]))
        report.table(
            f"What one model writes as it trains ({where}). Each word shows its class after a "
            "colon, and a verb those of its subjects and its objects.",
            rows[["step", "prompt", "written"]],
            printed=False,
        )
