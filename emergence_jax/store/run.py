"""A run as tables, gathered from its records. It may still be going."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import atomic
from emergence_jax.files.tables import write_csv
from emergence_jax.store.folder import ChainRecord, CohortRecord, Folder, Labels, read_json
from emergence_jax.store.shards import read_shards


class Run:
    """What a run folder holds now. Opening one writes nothing and executes nothing from it."""

    def __init__(self, path: Path | str) -> None:
        self._folder = Folder.open(path)
        self.path: Path = self._folder.path
        self.header: dict[str, Any] = self._folder.header
        self.finished = True
        self._chains: list[tuple[Labels, ChainRecord]] = []
        self._states: dict[str, Labels] = {}
        self._shards: list[Path] = []
        self.notes: list[str] = []  # Changes of device or width, and damaged checkpoints.
        for unit, chains in zip(self._folder.units, self._folder.plan, strict=True):
            records = {name: unit.chain(name) or ChainRecord(0) for name in chains}
            for name, record in records.items():
                self._chains.append(({"chain": name, **chains[name]["labels"]}, record))
                self.finished &= record.finishes(chains[name])
            cohorts = unit.cohorts()  # After the chains, so they hold all that those name.
            self._shards += [shard for cohort in cohorts for shard in unit.shards(cohort)]
            self.notes += [note for cohort in cohorts for note in cohort.notes]
            self._states |= _states(cohorts)
            trained = (
                member
                for record in records.values()
                for member, own in record.members.items()
                if record.done and own["role"] != "superseded"
            )
            for lost in (member for member in trained if member not in self._states):
                raise UsageError(
                    f"{unit.path / 'cohorts'} lacks the record of member {lost}. Copy the whole "
                    "folder again, or use a new --workdir."
                )

    @property
    def config(self) -> dict[str, Any]:
        """Every setting by its dotted path. An axis, or one that cases differ in, is a list."""
        return self.header["config"]

    @property
    def axes(self) -> list[str]:
        """The settings that are swept, and `case` if the config has cases. Not the seed."""
        return self.header["axes"]

    @property
    def summary(self) -> dict[str, Any]:
        """The `fits` and findings of the last report."""
        if not (path := self.path / "summary.json").exists():
            raise UsageError(f"{self.path} has no report yet. `emergence report` writes one.")
        return read_json(path)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Long form: `member`, `step`, `metric`, `value`."""
        return read_shards(self._shards)

    @cached_property
    def members(self) -> pd.DataFrame:
        """One row per member: its seed, axes, role, status, last step and last metrics."""
        waiting = {"status": "waiting", "step": 0}
        changed = {k: None for _, r in self._chains for own in r.members.values() for k in own}
        shared = {k: v for k in changed if not isinstance(v := self.config.get(k), list)}
        rows = [
            {"member": member} | labels | shared | labels | own | self._states.get(member, waiting)
            for labels, record in self._chains
            for member, own in record.members.items()
        ]
        if not rows:
            return pd.DataFrame(columns=["member", "chain", "seed", *self.axes, "role", *waiting])
        last = self.metrics.drop_duplicates(["member", "metric"], keep="last")
        names = {"member": str, "metric": str}
        final = last.astype(names).pivot(index="member", columns="metric", values="value")
        return pd.DataFrame(rows).merge(final, "left", "member", suffixes=("", "_metric"))

    def curves(self, metric: str, members: pd.DataFrame | None = None) -> pd.DataFrame:
        """A metric with a row for each step and a column for each of these members, or of all."""
        rows = self.metrics[self.metrics["metric"] == metric].astype({"member": str})
        curves = rows.pivot(index="step", columns="member", values="value")
        if members is None:
            return curves
        return curves.reindex(columns=members["member"].unique()).dropna(how="all")

    def table(self, name: str) -> pd.DataFrame:
        """The rows that the chains gave under this name, each with its chain's seed and axes."""
        rows = [
            labels | dict(zip(columns, values, strict=True))
            for labels, record in self._chains
            if (columns := record.tables.get(name))
            for values in zip(*columns.values(), strict=True)
        ]
        return pd.DataFrame(rows)

    def groups(
        self, table: pd.DataFrame, without: Sequence[str] = ()
    ) -> Iterator[tuple[Labels, pd.DataFrame]]:
        """Splits a table by every axis but `without`, since no fit may pool across axes."""
        if table.empty:
            return
        axes = [a for a in self.axes if a not in without and a in table]
        if not axes:
            yield {}, table
            return
        for _, part in table.groupby(axes, dropna=False, sort=False):
            first = part[axes].iloc[:1].to_dict("records")[0]
            own = self.header["cases"].get(first.get("case", ""), {})
            kept = {a: v for a, v in first.items() if a in own or not pd.isna(v)}
            yield {axis: None if pd.isna(value) else value for axis, value in kept.items()}, part

    def settings(self, axes: Labels) -> dict[str, Any]:
        """Every setting at one point of the axes, as `groups` gives it."""
        return self.header["cases"][axes.get("case", "")] | axes

    def write_tables(self) -> None:
        _write_frame(self.path / "members.csv", self.members)
        with atomic(self.path / "metrics.parquet") as scratch:
            self.metrics.to_parquet(scratch, index=False)
        for name in dict.fromkeys(name for _, record in self._chains for name in record.tables):
            _write_frame(self.path / "tables" / f"{Path(name).name}.csv", self.table(name))


def _states(cohorts: Sequence[CohortRecord]) -> dict[str, Labels]:
    return {
        member: {"status": status, "step": step}
        for cohort in cohorts
        for save in cohort.saves[-1:]
        for member, status, step in zip(cohort.members, save.statuses, save.steps, strict=True)
    }


def _write_frame(path: Path, frame: pd.DataFrame) -> None:
    write_csv(path, list(frame.columns), frame.itertuples(index=False))
