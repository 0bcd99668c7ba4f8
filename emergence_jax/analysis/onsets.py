"""When each member's curves jump, and which abilities jump together."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache

import numpy as np
import pandas as pd

from emergence_jax.analysis.scores import DIVERGED
from emergence_jax.analysis.tables import Labels, Tables
from emergence_jax.theory.transitions import (
    Transition,
    TransitionSummary,
    across_seeds,
    find_transitions,
    rising_together,
)

Found = dict[str, Transition | None]  # By member.
Phase = tuple[list[str], float, float]  # The abilities that rise in it, its start and its end.

_COLUMNS = ["onset", "onset_low", "onset_high", "midpoint", "end", "before", "after", "finished"]


@lru_cache(maxsize=256)
def highest(run: Tables, metric: str) -> Found:
    """Each member's highest transition, in the direction in which the curves move on average."""
    sound = run.requests[run.requests["status"] != DIVERGED]
    curves, found = run.curves(metric, sound).dropna(axis=1, how="all"), Found()
    if curves.empty:
        return found
    loss = run.curves("loss").reindex_like(curves)
    sign = -1 if (curves.ffill().iloc[-1] - curves.bfill().iloc[0]).mean() < 0 else 1
    stops = any(metric in np.atleast_1d(case["train.stop.metric"]) for case in run.cases.values())
    reached = set(run.requests.query("status == 'reached'")["member"])
    for member in curves:
        stopped = stops and member in reached
        jumps = find_transitions(curves.index, curves[member], loss=loss[member], stopped=stopped)
        jumps = [jump for jump in jumps if sign * jump.height > 0]
        found[member] = max(jumps, key=lambda jump: abs(jump.height), default=None)
    return found


def over_seeds(found: Found, members: pd.DataFrame) -> TransitionSummary:
    return across_seeds([found[name] for name in members["member"].unique() if name in found])


def table(run: Tables, by_metric: Mapping[str, Found]) -> pd.DataFrame:
    """A row for each member and metric. It is blank where the curve has no transition."""
    rows: list[Labels] = []
    for metric, found in by_metric.items():
        for member, jump in found.items():
            rows.append({"member": member, "metric": metric})
            if jump and jump.brackets:
                low, high = jump.brackets.onset
                rows[-1] |= asdict(jump) | {"onset_low": low, "onset_high": high}
    labels = run.requests.filter(["member", "seed", *run.axes])
    return labels.merge(pd.DataFrame(rows, columns=["member", "metric", *_COLUMNS]), on="member")


def find_phases(found: Mapping[str, TransitionSummary]) -> list[Phase]:
    """Abilities that rise together, unless one clearly begins after another is half-way.

    Else the long tail of an early rise would take in a later one. The seeds' intervals say what is
    clear, and one seed is taken at its word.
    """

    def later(name: str, than: str) -> bool:
        onset, midpoint = found[name].onset, found[than].midpoint
        return bool(np.fmin(onset.low, onset.value) > np.fmax(midpoint.high, midpoint.value))

    typical = {name: mean for name, one in found.items() if (mean := one.typical)}
    phases: list[list[str]] = []
    for first, *others in rising_together(typical):
        phases.append([first])
        for name in others:
            if any(later(name, earlier) for earlier in phases[-1]):
                phases.append([])
            phases[-1].append(name)
    return [
        (names, min(typical[n].onset for n in names), max(typical[n].end for n in names))
        for names in phases
    ]
