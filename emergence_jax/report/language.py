"""What the reports on the language share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from emergence_jax.report.charts import Line, Panel, lines
from emergence_jax.report.page import Report, aside, label, numbered
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run

MOST_GROUPS = 12  # That get figures. Every group has its findings in summary.json.


class Group(NamedTuple):
    """The members at one point of the axes."""

    run: Run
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

    def scored(self, metrics: Mapping[Any, str]) -> dict[Any, str]:
        """Those of these metrics, by their labels, that the group has any value of."""
        known = self.members.columns[self.members.notna().any()]
        return {name: metric for name, metric in metrics.items() if metric in known}

    def under(self, stem: str) -> dict[str, str]:
        """The metrics whose names begin so, by the rest of their names."""
        return {name.removeprefix(stem): name for name in self.members if name.startswith(stem)}

    def panel(
        self,
        metrics: Mapping[str, str],
        title: str,
        y: str,
        ordered: bool = False,
        beside: Sequence[Line] = (),
        **more: Any,
    ) -> Panel:
        """Learning curves over log step, by their labels. A missing one keeps its colour free."""
        curves = dict.fromkeys(metrics, pd.DataFrame())
        curves |= {n: self.run.curves(m, self.members) for n, m in self.scored(metrics).items()}
        return Panel([*lines(curves, ordered), *beside], "step", y, title, log="x", **more)


def groups(run: Run, report: Report, without: Sequence[str] = ()) -> Iterator[Group]:
    if run.metrics.empty:
        return
    members = run.members[run.members["member"].isin(run.metrics["member"].astype(str))]
    found = list(run.groups(members[members["role"] != "superseded"], without))
    if len(found) > MOST_GROUPS:
        report.say(f"{MOST_GROUPS} of {len(found)} points are shown here, and all in summary.json.")
    for number, (axes, part) in enumerate(found, 1):
        yield Group(run, axes, part, number)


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
