"""A run's members and their saved models, rebuilt from its records. No code of the run's is run."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from emergence_jax.analysis.tables import Labels
from emergence_jax.config.stored import definitions_in, stored_source
from emergence_jax.config.sweep import resolve
from emergence_jax.errors import UsageError
from emergence_jax.models.predictor import Predictor
from emergence_jax.runner.fingerprints import Fingerprints
from emergence_jax.runner.plan import Conflict, plan
from emergence_jax.store.folder import Folder, UnitFolder
from emergence_jax.store.records import CohortRecord, Save
from emergence_jax.store.run import Run
from emergence_jax.sweep import checkpoints
from emergence_jax.training.member import Member


class Known(NamedTuple):
    member: Member
    labels: Labels  # Its seed and axes, and what tells it from the other members of its chain.


class Checkpoint(NamedTuple):
    unit: UnitFolder
    record: CohortRecord
    save: Save
    steps: dict[str, int]  # Of the members that are wanted from it.

    def models(self, members: Mapping[str, Known]) -> Iterator[tuple[str, Predictor]]:
        arrays = checkpoints.load(self.unit, self.record, self.save)
        for name in self.steps:
            params = checkpoints.params_in(arrays, self.record, name)
            yield name, Predictor(members[name].member.network, params)


def members_of(folder: Folder, config: str | None = None) -> dict[str, Known]:
    """By id. An id hashes all settings, so it proves that a member was rebuilt as it was.

    `config` is the file with the user's own classes and functions, if the run has any.
    """
    source = stored_source(folder, definitions_in(config, folder.header["size"]))
    run, members = Run(folder.path), {}
    try:
        points = plan(run, resolve(source, {})).chains
    except Conflict:
        raise UsageError(
            f"The members cannot be rebuilt: {folder.path / 'config.json'} has changed since the "
            "run, or a file that a setting names has. Restore it."
        ) from None
    for name, record in run.chains.items():
        current = [r for r in record.requests if r.steps and r.labels["role"] != "superseded"]
        for request in current:
            apart = {"role": request.labels["role"]} | request.changes if len(current) > 1 else {}
            members[request.member] = Known(points[name].member(request), record.labels | apart)
    return members


def check_data(folder: Folder, member: Member) -> None:
    """Refuses a member whose task no longer builds the data that it was trained on."""
    now = Fingerprints()
    now.add_data(member, member.task.build(member.data_seed))
    if changes := now.changes_since(Fingerprints.read(folder.path)):
        raise UsageError(f"Since the run was trained, {changes[0]} has changed. Undo that.")


def checkpoints_of(
    folder: Folder, members: Collection[str], steps: Collection[int] | None = None
) -> list[Checkpoint]:
    """Those that hold these members at their kept steps and their last, or at `steps` of them."""
    found, seen = [], set[tuple[str, int]]()
    for unit in folder.units:
        for record in unit.cohorts():
            for save in (s for s in record.saves if s.keep or s is record.saves[-1]):
                rows = zip(record.members, save.steps, save.statuses, strict=True)
                # The row of a member that still waits for its turn holds only zeros.
                held = ((name, step) for name, step, status in rows if status != "waiting")
                new = {
                    name: step
                    for name, step in held
                    if name in members and (name, step) not in seen and (not steps or step in steps)
                }
                seen.update(new.items())
                found += [Checkpoint(unit, record, save, new)] if new else []
    return found
