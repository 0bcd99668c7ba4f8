"""Figures 4 and 5: when each ability rises, and which rise together (Definition 3.1)."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import seen_graph, style
from emergence_jax.report.curves import BAND
from emergence_jax.report.language import (
    Group,
    draw_metrics,
    finish,
    groups,
    legend_below,
    scored,
    show_generations,
    steps,
)
from emergence_jax.report.page import Report
from emergence_jax.store.run import Run
from emergence_jax.theory.transitions import (
    TransitionSummary,
    across_seeds,
    find_transitions,
    rising_together,
)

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

Phase = tuple[list[str], float, float]  # The abilities that rise in it, its start and its end.


def build(run: Run) -> Report:
    report = Report("The phases of learning a language")
    report.findings |= {"transitions": [], "phases": []}
    for group in groups(run, report):
        abilities = scored(group, _LANGUAGE | _TASKS)
        details = {f"exact, {n} tokens": m for n, m in _by_length(group, "exact").items()}
        details |= scored(group, {"unscrambling, the verb": "unscramble/role/verb"})
        found = {n: _transition(run, group, m) for n, m in (abilities | details).items()}
        phases = find_phases({name: found[name] for name in abilities})
        rows = []
        for name, metric in (abilities | details).items():
            one, final = found[name], group.members[metric].median()
            own = {"axes": group.axes, "metric": metric, "final": final}
            report.findings["transitions"].append(own | asdict(one))
            rows.append(
                {"": name, "seeds": f"{one.found} of {one.seeds}", "onset": steps(one.onset)}
                | {"midpoint": one.midpoint.value, "width": one.width.value}
                | {"height": one.height.value, "loss change": one.loss_change.value, "final": final}
            )
        report.findings["phases"] += [
            {"axes": group.axes, "abilities": names, "start": start, "end": end}
            for names, start, end in phases
        ]
        if group.drawn:
            caption = f"Each ability's highest rise{group.where}, in steps, with 95% intervals:"
            report.table(caption, pd.DataFrame(rows))
            lines = [
                f"Phase {i}, steps {start:,.0f} to {end:,.0f}: {'; '.join(names)}."
                for i, (names, start, end) in enumerate(phases, 1)
            ]
            report.say("\n".join([*lines, seen_graph.describe_percolation(run, group.members)]))
            _figures(run, report, group, phases)
    show_generations(run, report)
    return report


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


def _transition(run: Run, group: Group, metric: str) -> TransitionSummary:
    curves = run.curves(metric, group.members)
    loss = run.curves("loss", group.members).reindex(index=curves.index, columns=curves.columns)
    found = (find_transitions(curves.index, curves[m], loss=loss[m]) for m in curves)
    rises = ([one for one in own if one.height > 0] for own in found)
    return across_seeds([max(own, key=lambda one: one.height, default=None) for own in rises])


def _by_length(group: Group, score: str) -> dict[str, str]:
    pattern = re.compile(rf"unscramble/{score}/((\d+)(-\d+)?)")
    matches = filter(None, map(pattern.fullmatch, group.members.columns))
    return scored(group, {m[1]: m[0] for m in sorted(matches, key=lambda m: int(m[2]))})


def _figures(run: Run, report: Report, group: Group, phases: list[Phase]) -> None:
    report.figure(
        group.name("phases"),
        f"Each ability and the loss over training, as in the paper's Figure 4{group.where}. "
        f"Numbered bars span the phases. {BAND} {seen_graph.CAPTION}",
        partial(_draw_phases, run, group, phases),
    )
    if _by_length(group, "exact"):
        report.figure(
            group.name("lengths"),
            "Unscrambling by the sentence's length, with its end mark, and by the role of each "
            f"word, as in the paper's Figure 5{group.where}. {BAND}",
            partial(_draw_lengths, run, group),
        )
    kinds = {kind.replace("_", "-"): kind for kind in ("seen", "unseen", "ill_typed", "shuffled")}
    parts = {s: scored(group, {n: f"{s}/{kind}" for n, kind in kinds.items()}) for s in _BY_PAIR}
    if parts := {stem: metrics for stem, metrics in parts.items() if metrics}:
        report.figure(
            group.name("unseen"),
            f"Scores on seen pairs, and on valid pairs that training never shows{group.where}. "
            f"Ill-typed and shuffled sentences are controls. {BAND}",
            partial(_draw_unseen, run, group, parts),
        )


def _draw_phases(run: Run, group: Group, phases: list[Phase]) -> Figure:
    figure, panels = style.panels(3, size=(4.2, 3.8), sharex=True)
    parts = {"Free generation": _LANGUAGE, "Tasks": _TASKS, "Training loss": {"loss": "loss"}}
    for panel, (title, metrics) in zip(panels, parts.items(), strict=True):
        draw_metrics(panel, run, group, metrics)
        if metrics is _LANGUAGE:
            seen_graph.draw_graph(panel, run, group.members)
        for i, (_, start, end) in enumerate(phases):
            top = 1 - 0.05 * (i % 3)  # Phases may overlap.
            panel.axvspan(start, end, top - 0.045, top, color="black", alpha=0.12, linewidth=0)
            middle, where = np.sqrt(max(start, 1) * end), panel.get_xaxis_transform()
            panel.text(middle, top - 0.026, str(i + 1), transform=where, ha="center", va="center")
        finish(panel, title, "nats a token" if "loss" in metrics else "share right", share=False)
        legend_below(panel, 2)
    for panel in panels[:2]:
        panel.set(ylim=(-0.03, 1.22), yticks=np.linspace(0, 1, 6))
    return figure


def _draw_lengths(run: Run, group: Group) -> Figure:
    figure, panels = style.panels(4, columns=2, size=(4.6, 3.1))
    titles = {"exact": "Exact match", "per_token": "Per token", "valid": "Any valid order"}
    for panel, (score, title) in zip(panels, titles.items(), strict=False):
        lengths = {f"{n} tokens": metric for n, metric in _by_length(group, score).items()}
        draw_metrics(panel, run, group, lengths, ordered=True)
        finish(panel, title, "share of tokens" if score == "per_token" else "share of sentences")
    roles = [name for name in group.members.columns if name.startswith("unscramble/role/")]
    draw_metrics(panels[3], run, group, {name.rpartition("/")[2]: name for name in roles})
    finish(panels[3], "Per token, by role", "share of tokens")
    if panels[3].get_legend():
        panels[3].legend(loc="upper left", ncols=2)
    return figure


def _draw_unseen(run: Run, group: Group, parts: dict[str, dict[str, str]]) -> Figure:
    figure, panels = style.panels(len(parts), size=(4.2, 3.1))
    for panel, (stem, metrics) in zip(panels, parts.items(), strict=True):
        draw_metrics(panel, run, group, metrics)
        share = stem != "likelihood"
        finish(panel, _BY_PAIR[stem], "share of sentences" if share else "nats a token", share)
    return figure
