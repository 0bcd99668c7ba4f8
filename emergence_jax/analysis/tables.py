"""All that a run has asked for and measured. Every conclusion is derived from these tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

Labels = dict[str, Any]
UNFINISHED = ("waiting", "running")
_OF_A_SEARCH = ["round", "member_seed", "aim", "narrows", "asked_for", "pool", "valid"]
_OF_A_SEARCH += ["pair", "recipe"]


class Request(NamedTuple):
    """A member that is to be trained up to `steps`."""

    member: str
    steps: int
    changes: Labels  # The settings in which it differs from its experiment, by dotted path.
    labels: Labels  # Its `role`, its `round`, and what a search notes of it.


class Tables:
    """A run as pandas tables. Rows of `requests` and `measurements` have their seed and axes."""

    axes: list[str]  # The settings that are swept, and `case` if there are cases. Not the seed.
    cases: dict[str, Labels]  # Every setting of each case. Without cases, the one is "".
    requests: pd.DataFrame  # As `request_table` gives it.
    metrics: pd.DataFrame  # Long form: `member`, `step`, `metric`, `value`.
    measurements: Mapping[str, pd.DataFrame]  # By name.

    def __init__(self, **tables: Any) -> None:
        vars(self).update(tables)

    @cached_property
    def members(self) -> pd.DataFrame:
        """One row per member: its seed, axes, role, status, last step and last metrics."""
        rows = self.requests[self.requests["steps"] > 0]
        for path in {path for changes in rows["changes"] for path in changes} - set(self.axes):
            # A setting that is changed for some members is shown for the others too.
            shared = (self.cases[case].get(path) for case in rows.get("case", [""] * len(rows)))
            known = [c.get(path, value) for c, value in zip(rows["changes"], shared, strict=True)]
            rows = rows.assign(**{path: known})
        rows = rows.drop(columns=["steps", "changes", *_OF_A_SEARCH]).astype({"member": str})
        last = self.metrics.drop_duplicates(["member", "metric"], keep="last")
        last = last.astype({"member": str, "metric": str})
        final = last.pivot(index="member", columns="metric", values="value")
        return rows.merge(final, "left", "member", suffixes=("", "_metric"))

    def curves(self, metric: str, members: pd.DataFrame | None = None) -> pd.DataFrame:
        """A metric with a row for each step and a column for each member.

        Args:
            metric: Its name.
            members: Some rows of `members`. By default all.

        Example:
            >>> run.curves("id_accuracy", run.members.query("seed == 0")).plot(logx=True)
        """
        if metric not in self._curves:
            rows = self.metrics[self.metrics["metric"] == metric].astype({"member": str})
            self._curves[metric] = rows.pivot(index="step", columns="member", values="value")
        if members is None:
            return self._curves[metric].copy()
        return self._curves[metric].reindex(columns=members["member"].unique()).dropna(how="all")

    @cached_property
    def _curves(self) -> dict[str, pd.DataFrame]:
        return {}

    def measured(self, name: str, like: pd.DataFrame | None = None) -> pd.DataFrame:
        """One measurement's rows, maybe none. With `like`, those of the same seeds and axes."""
        rows = self.measurements.get(name, pd.DataFrame())
        return rows if rows.empty or like is None else rows[rows["chain"].isin(like["chain"])]

    def groups(
        self, table: pd.DataFrame, without: Sequence[str] = ()
    ) -> Iterator[tuple[Labels, pd.DataFrame]]:
        """Splits a table by every axis but `without`, since no fit may pool across axes."""
        axes = [axis for axis in self.axes if axis not in without and axis in table]
        for labels, part in split(table, axes, sort=False):
            of_case = self.cases.get(labels.get("case", ""), {})
            yield {a: v for a, v in labels.items() if a in of_case or v is not None}, part

    def settings(self, axes: Labels) -> Labels:
        """Every setting at one point of the axes, as `groups` gives it."""
        return self.cases[axes.get("case", "")] | axes


def request_table(
    chains: Iterable[tuple[Labels, Iterable[Request]]],
    states: Mapping[str, tuple[int, str]],
    axes: Sequence[str] = (),
) -> pd.DataFrame:
    """A row for each request, with its changes as columns too, and its `status` and `step`.

    Args:
        chains: The labels of each seed and point of the axes, with its requests.
        states: The step and status of each member that has been saved.
        axes: Columns that even an empty table has.
    """
    rows = []
    for labels, requests in chains:
        for member, steps, changes, noted in requests:
            step, status = states.get(member, (0, "waiting" if steps else "done"))
            state: Labels = {"status": "running" if status == "done" and step < steps else status}
            state |= {"step": step, "steps": steps, "changes": changes}
            rows.append({"member": member} | labels | noted | changes | state)
    columns = ["member", "chain", "seed", *axes, "role", "status", "step", "steps", "changes"]
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*table, *columns, *_OF_A_SEARCH])))


def split(
    rows: pd.DataFrame, columns: Sequence[str], sort: bool = True
) -> Iterator[tuple[Labels, pd.DataFrame]]:
    """The rows by their values in these columns. A missing value is None."""
    if rows.empty:
        return
    for _, part in rows.groupby(list(columns), sort=sort, dropna=False) if columns else [(0, rows)]:
        first = {column: part[column].iloc[:1].tolist()[0] for column in columns}
        yield {name: None if pd.isna(value) else value for name, value in first.items()}, part


def at(rows: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that have these values."""
    for column, value in where.items():
        if not rows.empty:
            rows = rows[rows[column].isna() if pd.isna(value) else rows[column] == value]
    return rows
