"""A run as tables, gathered from its records. It may still be going."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import atomic
from emergence_jax.files.tables import write_csv
from emergence_jax.store.folder import (
    ChainRecord,
    CohortRecord,
    DamagedFile,
    Folder,
    Labels,
    UnitFolder,
    read_json,
    set_aside,
)
from emergence_jax.store.shards import last_steps, read_shards


class Incomplete(UsageError):
    """Records are lost that `emergence resume` can make again."""


class Run:
    """What a run folder holds now. Opening one writes nothing and executes nothing from it.

    Args:
        path: The folder.

    Example:
        >>> run = Run("runs/two_hop-smoke")
        >>> run.curves("id_accuracy", run.members.query("seed == 0")).plot(logx=True)
    """

    def __init__(self, path: Path | str) -> None:
        self._folder = Folder.open(path)
        self.path: Path = self._folder.path
        self.header: dict[str, Any] = self._folder.header
        self.finished = True
        self._chains: list[tuple[Labels, ChainRecord]] = []
        self._states: dict[str, Labels] = {}
        self._shards: list[Path] = []
        # Changes of device, schedule or code, and damaged checkpoints.
        self.notes: list[str] = list(self.header.get("notes", []))
        self._recorded: set[str] = set()  # The members of all cohorts.
        self._unread: dict[str, UnitFolder] = {}  # Chains that have no intact record.
        for unit, chains in zip(self._folder.units, self._folder.plan, strict=True):
            self._read_unit(unit, chains)
        if self._unread:
            self._check_unread()

    def _read_unit(self, unit: UnitFolder, chains: dict[str, Any]) -> None:
        trained: list[str] = []
        for name, planned in chains.items():
            if (record := unit.intact_chain(name)) is None:
                self._unread[name], record = unit, ChainRecord(0)
            self._chains.append(({"chain": name, **planned["labels"]}, record))
            self.finished &= record.finishes(planned)
            current = (m for m, labels in record.members.items() if labels["role"] != "superseded")
            trained += current if record.done else ()
        cohorts = unit.cohorts()  # After the chains, so they hold all that those name.
        self._shards += [p for c in cohorts for p in unit.shards(c) + unit.paused_shard(c)]
        self.notes += [note for cohort in cohorts for note in cohort.notes]
        self._states |= _states(cohorts)
        self._recorded.update(member for cohort in cohorts for member in cohort.members)
        if lost := [member for member in trained if member not in self._recorded]:
            raise _lost_member(unit.path / "cohorts", lost[0])

    def _check_unread(self) -> None:
        """A chain without a record has not begun, unless the last report's tables name it."""
        tabled = _chains_in_tables(self.path)
        for name, unit in self._unread.items():
            try:
                lost = unit.chain(name) is None and name in tabled  # It may have begun just now.
            except DamagedFile as error:
                raise Incomplete(str(error)) from None
            if not lost:
                continue
            if members := last_steps(self.path / "metrics.parquet").keys() - self._recorded:
                raise _lost_member(self.path / "units", min(members))
            raise Incomplete(
                f"{unit.chain_path(name)} is missing from the run. Restore it, or `emergence "
                "resume` makes it again."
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
        # A setting that the study changes for some members is shown for the others too.
        changed = (k for _, r in self._chains for changes in r.members.values() for k in changes)
        defaults = {k: v for k in changed if not isinstance(v := self.config.get(k), list)}
        rows = []
        for labels, record in self._chains:
            of_chain = labels | {k: v for k, v in defaults.items() if k not in labels}
            rows += [
                {"member": member} | of_chain | changes | self._states.get(member, waiting)
                for member, changes in record.members.items()
            ]
        if not rows:
            return pd.DataFrame(columns=["member", "chain", "seed", *self.axes, "role", *waiting])
        last = self.metrics.drop_duplicates(["member", "metric"], keep="last")
        names = {"member": str, "metric": str}
        final = last.astype(names).pivot(index="member", columns="metric", values="value")
        return pd.DataFrame(rows).merge(final, "left", "member", suffixes=("", "_metric"))

    def curves(self, metric: str, members: pd.DataFrame | None = None) -> pd.DataFrame:
        """`metric` with a row for each step, and a column for each of `members`: by default all.

        `members` is some rows of `Run.members`, as in the class's example.
        """
        rows = self.metrics[self.metrics["metric"] == metric].astype({"member": str})
        curves = rows.pivot(index="step", columns="member", values="value")
        if members is None:
            return curves
        return curves.reindex(columns=members["member"].unique()).dropna(how="all")

    def table(self, name: str) -> pd.DataFrame:
        """The rows that the study recorded under `name`, each with its seed and axes; maybe none.

        Tables that the report derives, such as `onsets`, are only in the folder `tables/`.

        Example:
            >>> Run("runs/k_coverage-smoke").table("thresholds")[["n", "n_req"]]
        """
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
            of_case = self.header["cases"].get(first.get("case", ""), {})
            kept = {a: v for a, v in first.items() if a in of_case or not pd.isna(v)}
            yield {axis: None if pd.isna(value) else value for axis, value in kept.items()}, part

    def settings(self, axes: Labels) -> dict[str, Any]:
        """Every setting at one point of the axes, as `groups` gives it."""
        return self.header["cases"][axes.get("case", "")] | axes

    def write_tables(self) -> None:
        """Never replaces them by poorer ones."""
        steps = dict(zip(self.members["member"], self.members["step"], strict=True))
        tabled = last_steps(self.path / "metrics.parquet")
        if behind := [member for member, step in tabled.items() if steps.get(member, -1) < step]:
            if not self.finished:
                raise Incomplete(
                    f"{self.path / 'metrics.parquet'} holds more of {len(behind):,} member(s) than "
                    "the run's records now do. `emergence resume` makes up for that."
                )
            aside = set_aside(self.path, "tables")  # As after train.steps was lowered.
            shutil.copyfile(self.path / "metrics.parquet", aside / "metrics.parquet")
        _write_frame(self.path / "members.csv", self.members)
        with atomic(self.path / "metrics.parquet") as scratch:
            self.metrics.to_parquet(scratch, index=False)
        for name in dict.fromkeys(name for _, record in self._chains for name in record.tables):
            _write_frame(self.path / "tables" / f"{Path(name).name}.csv", self.table(name))


def _lost_member(folder: Path, member: str) -> UsageError:
    return UsageError(
        f"{folder} lacks the record of member {member}. Copy the whole folder again, or use a new "
        "--workdir."
    )


def _chains_in_tables(run: Path) -> Collection[str]:
    """By their ids' shape, so that it works whatever a spreadsheet has made of the files."""
    tables = [*run.glob("members.csv"), *run.glob("tables/*.csv")]
    texts = (table.read_text("latin-1") for table in tables)
    return {name for text in texts for name in re.findall(r"\bc[0-9a-f]{13}\b", text)}


def _states(cohorts: Sequence[CohortRecord]) -> dict[str, Labels]:
    return {
        member: {"status": status, "step": step}
        for cohort in cohorts
        for save in cohort.saves[-1:]
        for member, status, step in zip(cohort.members, save.statuses, save.steps, strict=True)
    }


def _write_frame(path: Path, frame: pd.DataFrame) -> None:
    write_csv(path, list(frame.columns), frame.itertuples(index=False))
