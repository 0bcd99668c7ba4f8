"""The step at which types are learned against the number of properties, beside the graph's own."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.errors import UsageError
from emergence_jax.report import crossings, style
from emergence_jax.report.page import Report, cell, label, short_axes
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.finite_size import Collapse, collapse
from emergence_jax.theory.transitions import Crossing, first_crossing

PREDICTED = 0.5  # A class percolates after about √(NM) pairs.
AUC, UNSCRAMBLING = "pairs/auc", "unscramble/exact"

_NAMES = {
    "model": "model",
    "graph": "graph, same AUC",
    "percolation": "graph percolates",
    "unscrambling": "unscrambling",
}
_MOST_PANELS = 12


@dataclass(frozen=True)
class _Setting:
    """One point of every axis but the number of properties."""

    axes: Labels
    onsets: dict[str, pd.DataFrame]  # Crossings, by the keys of `_NAMES`.
    curves: dict[float, pd.DataFrame]  # For each M: steps by seeds.
    collapse: Collapse | None


def build(run: Run) -> Report:
    report = Report("How the onset of types grows with the number of properties")
    report.findings |= {"onsets": [], "collapses": []}
    members = run.table("onsets")
    if members.empty:
        return report
    metrics = {name: run.curves(name) for name in (AUC, UNSCRAMBLING)}
    graphs = dict(list(run.table("graph_curves").groupby("chain")))
    settings = [
        _setting(axes, rows, metrics, graphs)
        for axes, rows in run.groups(members, without=["task.graph.properties"])
    ]
    levels = " or ".join(map(cell, members["level"].unique()))
    report.say(
        "The onset is the step at which the AUC of unseen valid pairs against invalid ones first "
        f"reaches {levels}. The graph of the pairs shown so far is scored on the same items. M is "
        f"the properties of one class, and percolation predicts onset ~ M^{PREDICTED}. A member "
        "that never crosses counts as a bound. Intervals are 95%, over seeds."
    )
    exponents, slopes = zip(*(_fits(report, setting) for setting in settings), strict=True)
    report.table("Exponents of M:", pd.DataFrame(exponents))
    report.table("The models' local slopes, between neighbouring M:", pd.DataFrame(slopes))
    steps = [
        setting.axes
        | {"": _NAMES[source]}
        | {f"M = {m:g}": crossings.typical(own) for m, own in rows.groupby("M")}
        for setting in settings
        for source, rows in setting.onsets.items()
    ]
    report.table("Onsets in steps, as geometric means:", short_axes(steps), printed=False)
    report.say(_verdict([fit for fit in report.fits if fit["name"] == "model"]))

    shown = settings[:: -(-len(settings) // _MOST_PANELS)]
    some = f" {len(shown)} of {len(settings)} settings are shown." * (len(shown) < len(settings))
    for name, caption, draw in (
        ("onsets", "Each seed's onset, with the fitted power laws. Triangles are bounds.", _onsets),
        ("local_slopes", "The slope between neighbouring sizes, with its interval.", _slopes),
        (
            "collapse",
            "Mean learning curves against the step divided by the best power of M.",
            _fold,
        ),
    ):
        report.figure(name, caption + some, partial(draw, shown))
    return report


def _setting(
    axes: Labels,
    members: pd.DataFrame,
    metrics: dict[str, pd.DataFrame],
    graphs: dict[str, pd.DataFrame],
) -> _Setting:
    found: dict[str, list[Labels]] = {}
    for row in members.to_dict("records"):
        curve, graph = metrics[AUC][row["member"]], graphs[row["chain"]]
        never = pd.isna(row["percolates"])
        own = {
            "model": first_crossing(curve.index, curve, row["level"], log=True),
            "graph": first_crossing(graph["step"], graph["auc"], row["level"], log=True),
            "percolation": Crossing(row["steps"], "right")
            if never
            else Crossing(row["percolates"]),
        }
        if pd.notna(level := row["unscramble_level"]):
            curve = metrics[UNSCRAMBLING][row["member"]]
            own["unscrambling"] = first_crossing(curve.index, curve, level, log=True)
        for source, crossing in own.items():
            where = {"M": row["M"], "seed": row["seed"]}
            found.setdefault(source, []).append(where | crossing._asdict())
    # A curve ends with its first seed to stop, since the mean of the slower ones would mislead.
    curves = {
        m: metrics[AUC][own["member"]].set_axis(own["seed"], axis=1).dropna()
        for m, own in members.groupby("M")
    }
    seeds = sorted(set.intersection(*(set(curve.columns) for curve in curves.values())))
    steps, values = zip(*((curve.index, curve[seeds].T) for curve in curves.values()), strict=True)
    try:
        folded = collapse(list(curves), steps, values) if seeds else None
    except UsageError:  # One size, too few evaluations, or nothing was learned.
        folded = None
    return _Setting(axes, {k: pd.DataFrame(rows) for k, rows in found.items()}, curves, folded)


def _fits(report: Report, setting: _Setting) -> tuple[Labels, Labels]:
    """Records one setting's fits, and gives its rows of the exponents and of the local slopes."""
    axes, model = setting.axes, setting.onsets["model"]
    row = dict(short_axes([axes]).iloc[0]) if axes else {}
    slopes = row | {f"{a:g} to {b:g}": crossings.slope(fit) for a, b, fit in _local(model)}
    for source, rows in setting.onsets.items():
        found, bounds = crossings.fit(rows, ["M"]), int(rows["censored"].notna().sum())
        row[_NAMES[source]] = crossings.slope(found)
        if found:
            between = [
                {"from": a, "to": b, "exponent": fit.laws[0].exponent if fit else None}
                for a, b, fit in _local(rows)
            ]
            report.fit(source, found.laws[0], axes, censored=bounds, slopes=between)
        crossed = rows.to_dict("records")
        report.findings["onsets"].append({"axes": axes, "source": source, "crossings": crossed})
    if folded := setting.collapse:
        value, low, high = folded.exponent
        numbers = {"exponent": value, "ci_low": low, "ci_high": high, "misfit": folded.misfit}
        report.findings["collapses"].append({"axes": axes} | numbers)
    graph = setting.onsets["graph"]
    exact = model["censored"].isna() & graph["censored"].isna()
    return row | {
        "collapse": format(folded.exponent, ".2f") if folded else None,
        "model ÷ graph": np.exp(np.log(model["value"] / graph["value"])[exact].mean()),
        "censored": f"{model['censored'].notna().sum()} of {len(model)}",
    }, slopes


def _local(rows: pd.DataFrame) -> list[tuple[float, float, crossings.CensoredFit | None]]:
    pairs = itertools.pairwise(sorted(set(rows["M"])))
    return [(a, b, crossings.fit(rows[rows["M"].isin([a, b])], ["M"])) for a, b in pairs]


def _verdict(fits: list[Labels]) -> str:
    if not fits:
        return "No exponent: the models of fewer than two sizes have crossed."
    values = [fit["exponent"] for fit in fits]
    intervals = [(fit["ci_low"], fit["ci_high"]) for fit in fits if fit["ci_low"] is not None]
    agree = sum(low <= PREDICTED <= high for low, high in intervals)
    if len(fits) == 1:
        return (
            f"The models' exponent is {values[0]:.2f}. One setting confirms nothing: sweep "
            "train.batch_size and optimizer.learning_rate too."
        )
    text = f"The models' exponent runs from {min(values):.2f} to {max(values):.2f}."
    if intervals:
        text += f" {agree} of {len(intervals)} intervals hold {PREDICTED}."
        if max(low for low, _ in intervals) > min(high for _, high in intervals):
            text += " No one value lies in all of them, so the graph alone does not set it."
    return text


def _panels(settings: list[_Setting], **shared: bool) -> tuple[Figure, list]:
    figure, panels = style.panels(len(settings), size=(3.3, 2.8), **shared)
    for panel, setting in zip(panels, settings, strict=True):
        panel.set_title(label(setting.axes), fontsize=8)
    return figure, panels


def _legend(figure: Figure) -> Figure:
    entries = {line.get_label(): line for panel in figure.axes for line in panel.lines}
    named = {name: line for name, line in entries.items() if not name.startswith("_")}
    figure.legend(
        named.values(), named, loc="outside upper center", ncols=min(len(figure.axes) * 2, 6)
    )
    return figure


def _onsets(settings: list[_Setting]) -> Figure:
    figure, panels = _panels(settings)
    for panel, setting in zip(panels, settings, strict=True):
        span = np.array([min(setting.curves), max(setting.curves)])
        for i, (source, rows) in enumerate(setting.onsets.items()):
            look = style.nth(i)
            crossings.scatter(panel, rows["M"], rows, label=_NAMES[source], **look)
            if found := crossings.fit(rows, ["M"]):
                line = found.prefactor * span ** found.laws[0].exponent
                panel.plot(span, line, color=look["color"], lw=1)
                if source == "model":
                    predicted = line[0] * (span / span[0]) ** PREDICTED
                    panel.plot(span, predicted, "--", color=style.GREY, label=f"slope {PREDICTED}")
        panel.set(xlabel="properties of a class, M", ylabel="onset, in steps")
        style.log_axis(panel, "x", list(setting.curves))
        style.log_axis(panel, "y")
    return _legend(figure)


def _slopes(settings: list[_Setting]) -> Figure:
    figure, panels = _panels(settings, sharey=True)
    for panel, setting in zip(panels, settings, strict=True):
        for i, (source, rows) in enumerate(setting.onsets.items()):
            look = style.nth(i)
            laws = {(a * b) ** 0.5: fit.laws[0] for a, b, fit in _local(rows) if fit}
            value, low, high = (
                np.array([getattr(law, name) for law in laws.values()], float)
                for name in ("exponent", "ci_low", "ci_high")
            )
            panel.plot(list(laws), value, label=_NAMES[source], **look)
            panel.fill_between(list(laws), low, high, color=look["color"], alpha=0.12, lw=0)
        panel.axhline(PREDICTED, ls="--", color=style.GREY, label=f"slope {PREDICTED}")
        panel.set(xlabel="properties of a class, M", ylabel="local slope")
        panel.set_xlim(min(setting.curves) / 1.1, max(setting.curves) * 1.1)
        style.log_axis(panel, "x", list(setting.curves))
    return _legend(figure)


def _fold(settings: list[_Setting]) -> Figure:
    figure, panels = _panels(settings, sharey=True)
    sizes = sorted({m for setting in settings for m in setting.curves})
    colours = dict(zip(sizes, style.shades(len(sizes)), strict=True))
    for panel, setting in zip(panels, settings, strict=True):
        power = setting.collapse.exponent.value if setting.collapse else 0
        for m, curves in setting.curves.items():
            mean = curves[curves.index > 0].mean(axis=1)
            panel.plot(mean.index / m**power, mean, color=colours[m], label=f"M = {m:g}")
        panel.set(xlabel=f"step / M^{power:.2f}" if power else "step", ylabel="AUC")
        style.log_axis(panel, "x")
    return _legend(figure)
