"""What the reports on the language share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.report import style
from emergence_jax.report.curves import band
from emergence_jax.report.page import Report, aside, label, numbered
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
        return aside(self.axes)

    def name(self, figure: str) -> str:
        return numbered(figure, self.axes, self.number)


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
    shades, count = style.shades(len(metrics)), len(style.COLOURS)
    for i, (name, metric) in enumerate(metrics.items()):
        curves = run.curves(metric, group.members)
        colour = shades[i] if ordered else style.COLOURS[i % count]
        line = "-" if ordered or i < count else "-."
        band(panel, curves[curves.index > 0], label=name, color=colour, linestyle=line)


def finish(panel: Axes, title: str, ylabel: str, share: bool = True) -> None:
    panel.set(title=title, xlabel="step", ylabel=ylabel)
    if share:
        panel.set_ylim(-0.03, 1.03)
    if panel.get_legend_handles_labels()[0]:
        style.log_axis(panel, "x")
        panel.legend()


def legend_below(panel: Axes, columns: int) -> None:
    """For curves that leave no corner free."""
    if panel.get_legend():
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns)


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
