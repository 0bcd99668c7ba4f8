"""Figures 4 and 5: when each ability rises, and which rise together (Definition 3.1)."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from emergence_jax.analysis import onsets
from emergence_jax.analysis.curves import BAND, final
from emergence_jax.analysis.language import change_at, graph_curves, percolation
from emergence_jax.report.charts import SHARE, Chart, line
from emergence_jax.report.language import Group, groups, show_generations
from emergence_jax.report.page import Report, short_axes, steps
from emergence_jax.report.style import GREY
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate

_LANGUAGE = {
    "grammar": "free/grammatical",
    "relative types": "free/relative",
    "descriptive types": "free/descriptive",
}
_TASKS = {
    "conditional generation": "conditional/operands/seen",
    "unscrambling, per token": "unscramble/per_token",
    "unscrambling, exact": "unscramble/exact",
    "unscrambling, any valid order": "unscramble/valid",
}
_BY_PAIR = {
    "unscramble/valid": "Unscrambling, any valid order",
    "conditional/valid": "Conditional: valid, with both operands",
    "likelihood": "Log-likelihood",
}


class _Shown(NamedTuple):
    group: Group
    starts: dict[str, Estimate]
    phases: list[onsets.Phase]
    rises: list[Labels]
    jump: list[Labels]


def build(run: Run) -> Report:
    report, rises = Report("The phases of learning a language"), dict[str, onsets.Found]()
    report.findings |= {"transitions": [], "phases": [], "jump": []}
    shown = []
    for group in groups(run, report):
        abilities = group.scored(_LANGUAGE | _TASKS)
        metrics = abilities | {f"exact, {n}": m for n, m in _by_length(group, "exact").items()}
        metrics |= group.scored({"unscrambling, the verb": "unscramble/role/verb"})
        found, rows, last = {}, [], final(group.members, list(metrics.values()))
        for name, metric in metrics.items():
            if metric not in rises:
                rises[metric] = onsets.highest(run, metric, rises_only=True)
            found[name] = rise = onsets.over_seeds(rises[metric], group.members)
            where = {"axes": group.axes, "metric": metric, "final": last[metric]}
            report.findings["transitions"].append(where | asdict(rise))
            rows.append(
                {"": name, "seeds": f"{rise.found} of {rise.seeds}", "onset": steps(rise.onset)}
                | {"midpoint": rise.midpoint.value, "width": rise.width.value}
                | {"height": rise.height.value, "loss change": rise.loss_change.value}
                | {"final": last[metric]}
            )
        phases = onsets.find_phases({name: found[name] for name in abilities})
        report.findings["phases"] += [
            {"axes": group.axes, "abilities": names, "start": start, "end": end}
            for names, start, end in phases
        ]
        jump = list(_jump(group, rises))
        report.findings["jump"] += [{"axes": group.axes} | row for row in jump]
        if group.drawn:
            shown.append(
                _Shown(group, {name: found[name].onset for name in abilities}, phases, rows, jump)
            )
    if len(shown) > 1:
        _overview(report, shown)
    for one in shown:
        report.conclude(_finding(one.phases, one.group.where))
        caption = f"Each ability's highest rise{one.group.where}, in steps, with 95% intervals:"
        report.table(caption, pd.DataFrame(one.rises))
        caption = "The loss's change while longer sentences jump, and just before:"
        report.table(caption, pd.DataFrame(one.jump))
        _figures(report, one.group, one.phases)
    report.tables["onsets"] = onsets.table(run, rises)
    show_generations(run, report)
    return report


def _overview(report: Report, shown: list[_Shown]) -> None:
    firsts = Counter(" and ".join(one.phases[0][0]) if one.phases else "nothing" for one in shown)
    each = (f"{names} in {count} of {len(shown)} settings" for names, count in firsts.most_common())
    report.conclude(f"What rises first: {'; '.join(each)}.")
    rows = [one.group.axes | {n: steps(at) for n, at in one.starts.items()} for one in shown]
    report.table("Onsets in steps, with 95% intervals:", short_axes(rows))


def _finding(phases: list[onsets.Phase], where: str) -> str:
    if not phases:
        return f"No ability rises suddenly{where}."
    each = (f"{' and '.join(names)} in steps {a:,.0f} to {b:,.0f}" for names, a, b in phases)
    return f"What rises suddenly{where}: {'; then '.join(each)}."


def _jump(group: Group, rises: dict[str, onsets.Found]) -> Iterator[Labels]:
    """How the loss changes while exact unscrambling rises in the second bin of lengths."""
    for longer in list(_by_length(group, "exact").values())[1:2]:
        for metric in (*group.under("role_loss/").values(), "loss"):
            change = change_at(group.run, group.members, rises[longer], metric)
            yield {"jump": longer, "metric": metric} | change


def _by_length(group: Group, score: str) -> dict[str, str]:
    pattern = re.compile(rf"unscramble/{score}/((\d+)(-\d+)?)")
    matches = filter(None, map(pattern.fullmatch, group.members.columns))
    return group.scored({f"{m[1]} tokens": m[0] for m in sorted(matches, key=lambda m: int(m[2]))})


def _figures(report: Report, group: Group, phases: list[onsets.Phase]) -> None:
    percolates = percolation(group.run, group.members)["step"]

    def mark(axes: Axes) -> None:
        axes.plot(percolates, [0.02] * len(percolates), "k^", transform=axes.get_xaxis_transform())
        for _, start, end in phases:
            axes.axvspan(start, end, color="black", alpha=0.07, linewidth=0)

    graph = line(graph_curves(group.run, group.members), color=GREY, ls="--", label="graph D(t)")
    y = "share right"
    panels = [
        group.panel(_LANGUAGE, "Free generation", y, beside=[graph], ylim=SHARE, mark=mark),
        group.panel(_TASKS, "Tasks", y, ylim=SHARE, mark=mark),
        group.panel({"loss": "loss"}, "Training loss", "nats a token", mark=mark),
    ]
    report.figure(
        group.name("phases"),
        f"Each ability and the loss over training, as in the paper's Figure 4{group.where}. "
        f"The phases are shaded. {BAND} Dashed: the share of valid pairs that a path joins "
        "in D(t), the pairs that each model has seen so far. Triangles: the steps at which those "
        "graphs percolate.",
        Chart(panels, size=(4.2, 3.3)),
    )
    panels = [
        group.panel(_by_length(group, score), title, f"share of {unit}", ordered=True, ylim=SHARE)
        for score, title, unit in (
            ("exact", "Exact match", "sentences"),
            ("per_token", "Per token", "tokens"),
            ("valid", "Any valid order", "sentences"),
        )
    ]
    panels.append(group.panel(group.under("unscramble/role/"), "By role", "share of tokens"))
    panels.append(group.panel(group.under("role_loss/"), "Loss by role", "nats a token"))
    report.figure(
        group.name("lengths"),
        "Unscrambling by the sentence's length, with its end mark, and by the role of each word, "
        f"as in the paper's Figure 5{group.where}. {BAND}",
        Chart(panels, size=(4.6, 3.1)),
    )
    kinds = {kind.replace("_", "-"): kind for kind in ("seen", "unseen", "ill_typed", "shuffled")}
    panels = []
    for stem, title in _BY_PAIR.items():
        y, ylim = ("nats a token", None) if stem == "likelihood" else ("share of sentences", SHARE)
        metrics = {name: f"{stem}/{kind}" for name, kind in kinds.items()}
        panels.append(group.panel(metrics, title, y, ylim=ylim))
    report.figure(
        group.name("unseen"),
        f"Scores on seen pairs, and on valid pairs that training never shows{group.where}. "
        f"Ill-typed and shuffled sentences are controls. {BAND}",
        Chart(panels),
    )
