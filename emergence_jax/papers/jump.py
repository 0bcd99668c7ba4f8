"""Lubana et al., Figure 5: whose loss falls while longer sentences come to be unscrambled?"""

import numpy as np

from emergence_jax.analysis import onsets
from emergence_jax.analysis.curves import names_in
from emergence_jax.analysis.tables import Tables
from emergence_jax.report.page import Report, short_axes
from emergence_jax.theory.estimate import mean_estimate


def add(report: Report, run: Tables) -> None:
    by_length = names_in(run, ["unscramble/exact/*"])
    rows = report.findings["jump"] = []
    for axes, members in run.groups(run.members):
        binned = [m for n, m in by_length.items() if n[0].isdigit() and members[m].notna().any()]
        for longer in binned[1:2]:
            jumps = onsets.highest(run, longer)
            for metric in (*names_in(run, ["role_loss/*"]).values(), "loss"):
                changes = []
                for member, curve in run.curves(metric, members).items():
                    if (jump := jumps.get(str(member))) and len(curve := curve.dropna()):
                        steps = jump.onset**2 / jump.end, jump.onset, jump.end
                        changes.append(np.diff(np.interp(steps, curve.index, curve)))
                before, during = map(mean_estimate, np.reshape(changes, (-1, 2)).T)
                rows.append(
                    axes | {"jump": longer, "metric": metric, "during": during, "before": before}
                )
    caption = "The loss's change while longer sentences jump, and in as many log steps before:"
    report.table(caption, short_axes(rows))
