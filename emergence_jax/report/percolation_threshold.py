"""The density at which models generalise, beside that at which their own graphs connect."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import crossings, style
from emergence_jax.report.curves import BAND, band
from emergence_jax.report.page import Report, aside, label, numbered
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate, mean_estimate
from emergence_jax.theory.transitions import first_crossing

# Each law's exponents of N and of M.
LAWS = {"1/√(NM)": (-0.5, -0.5), "1/N": (-1.0, 0.0), "1/M": (0.0, -1.0)}
GRAPH = "graph_inf"

_SWEPT = ("entities", "properties", "density", "density_over_threshold")
_OTHER_LEVELS = (0.6, 0.9)
_LEAST_SPAN = 16  # Of M / N, to tell the laws apart.
_CHANCE = 0.02  # An AUC this close to 0.5 counts as chance.


def build(run: Run) -> Report:
    report = Report("Do models generalise where the graph of their data percolates?")
    report.findings |= {"chance": [], "thresholds": [], "laws": []}
    groups = run.groups(run.table("scores"), without=[f"task.graph.{name}" for name in _SWEPT])
    for number, (axes, scores) in enumerate(groups, 1):
        scores = scores.assign(multiple=(scores["density"] / scores["threshold"]).round(9))
        main, level = scores[scores["role"] == "main"], float(scores["level"].iloc[0])
        report.say(
            f"{label(axes)}{'. ' if axes else ''}The score is the AUC of unseen valid pairs "
            "against invalid ones, at the last step. T(n) is scored on the same pairs, and accepts "
            "those that it connects. A threshold is the density at which the AUC first reaches "
            f"{level:g}. N and M are the entities and properties of one class. Intervals are 95%, "
            "over seeds."
        )
        _by_density(report, axes, scores)
        _thresholds(report, axes, main, level)
        _scaling(report, axes, main, level)
        where = aside(axes)
        report.figure(
            numbered("generalisation", axes, number),
            f"The AUC of the models against the density{where}, beside that of T(n) on their own "
            f"graphs. Dotted: the percolation threshold and the level {level:g}. {BAND}",
            partial(_generalisation, scores, level),
        )
        report.figure(
            numbered("model_against_graph", axes, number),
            f"Each model's AUC against that of its own graph{where}. On the diagonal they agree.",
            partial(_against_graph, main),
        )
        report.figure(
            numbered("laws", axes, number),
            f"Each seed's threshold against three laws{where}. Where a law holds, the points lie "
            "along a line of slope 1, as the grey one has. Triangles are bounds.",
            partial(_laws, main, level),
        )
    return report


def _by_density(report: Report, axes: Labels, scores: pd.DataFrame) -> None:
    main, control = (scores[scores["role"] == role] for role in ("main", "control"))
    table = main.groupby("multiple")[["model", *_graphs(main)]].mean().rename(columns=_name)
    if len(control):
        table["rewired control"] = control.groupby("multiple")["model"].mean()
    report.table("Mean AUC over sizes and seeds:", table.rename_axis("p / p_c").reset_index())
    lines, found = [], {}
    for key, rows, who in (
        ("below_threshold", main[main["multiple"] <= 1], "At p_c and below, models score"),
        ("densest", _densest(main), "At the highest density, models score"),
        ("control", control, "Over all densities, the rewired control scores"),
        ("control_densest", _densest(control), "At the highest density, the control scores"),
    ):
        if len(rows):
            auc = mean_estimate(rows.groupby("seed")["model"].mean())
            found[key] = auc._asdict()
            lines.append(f"{who} {auc:.3f}: {_against_chance(auc)}.")
    report.findings["chance"].append({"axes": axes} | found)
    report.say("\n".join(lines))


def _densest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["density"] == rows.groupby(["N", "M"])["density"].transform("max")]


def _against_chance(auc: Estimate) -> str:
    if abs(auc.value - 0.5) <= _CHANCE:
        return f"within {_CHANCE} of chance"
    if auc.low > 0.5 or auc.high < 0.5:
        return "above chance" if auc.value > 0.5 else "below chance"
    return "these seeds cannot tell that from chance"


def _thresholds(report: Report, axes: Labels, main: pd.DataFrame, level: float) -> None:
    rows = []
    for (n, m), own in main.groupby(["N", "M"]):
        threshold = own["threshold"].iloc[0]
        row = {"N": n, "M": m, "p_c": threshold}
        finding: dict[str, Any] = {"axes": axes} | row
        for source in ("model", *_graphs(main)):
            found = _crossings(own, source, level)
            typical = crossings.fit(found)
            finding[source] = typical.prefactor if typical else None
            row[_name(source)] = crossings.typical(found.assign(value=found["value"] / threshold))
        both = finding["model"] and finding[GRAPH]
        rows.append(row | {"model ÷ T(∞)": finding["model"] / finding[GRAPH] if both else None})
        report.findings["thresholds"].append(finding)
    report.table("Thresholds, as multiples of p_c:", pd.DataFrame(rows))
    gaps = {name: (main["model"] - main[name]).pow(2).mean() ** 0.5 for name in _graphs(main)}
    closest = min(gaps, key=gaps.__getitem__)
    listed = ", ".join(f"{_name(name)} {gap:.3f}" for name, gap in gaps.items())
    report.say(
        f"The models are closest to {_name(closest)}. Root mean square gaps in AUC: {listed}."
    )


def _scaling(report: Report, axes: Labels, main: pd.DataFrame, level: float) -> None:
    if not crossings.fit(_crossings(main, "model", level), ["NM"]):
        return report.say(f"No scaling law: models of fewer than two sizes cross {level:g}.")
    rows: list[dict[str, Any]] = []
    cases = [(source, level) for source in ("model", "model_peak", *_graphs(main))]
    cases += [(s, at) for at in _OTHER_LEVELS if at != level for s in ("model", GRAPH)]
    for source, at in cases:
        found = _crossings(main, source, at)
        joint, plane = crossings.fit(found, ["NM"]), crossings.fit(found, ["N", "M"])
        if joint and at == level:
            report.fit(source, joint.laws[0], axes, against="N·M", level=at)
            for size, law in zip("NM", plane.laws if plane else (), strict=False):
                report.fit(f"{source}_{size}", law, axes, against=size, level=at)
        misses = {
            name: float(np.exp(left.scatter))
            for name, powers in LAWS.items()
            if joint
            and (left := crossings.fit(found.assign(value=found["value"] / _law(found, powers))))
        }
        best = min(misses, key=misses.__getitem__, default=None)
        report.findings["laws"].append(
            {"axes": axes, "source": source, "level": at, "best": best, "scatter": misses}
        )
        exponents = {"a": crossings.slope(plane), "b": crossings.slope(plane, 1)}
        rows.append({"": _name(source), "AUC": at} | exponents | misses | {"best": best})
    report.table(
        "The threshold as N^a · M^b, and the factor by which it scatters around each law with a "
        "free constant (1 is a perfect fit):",
        pd.DataFrame(rows),
    )
    plane = crossings.fit(_crossings(main, "model", level), ["N", "M"])
    chosen = rows[0]["best"]
    text = f"Of the three laws, {chosen} fits the models best."
    if plane and plane.laws[0].ci_low is not None:
        inside = all(
            (law.ci_low or 0) <= power <= (law.ci_high or 0)
            for law, power in zip(plane.laws, LAWS[chosen], strict=True)
        )
        text += f" Its exponents {'lie' if inside else 'do not both lie'} within the intervals."
    if (span := (main["M"] / main["N"]).max() / (main["M"] / main["N"]).min()) < _LEAST_SPAN:
        text += f" But M/N varies only {span:.2g}-fold, and telling them apart takes {_LEAST_SPAN}."
    report.say(text)


def _crossings(main: pd.DataFrame, source: str, level: float) -> pd.DataFrame:
    rows = []
    for (n, m, seed), own in main.groupby(["N", "M", "seed"]):
        curve = own.groupby("density")[source].mean()
        found = first_crossing(curve.index, curve, level, log=True)
        rows.append({"N": n, "M": m, "NM": n * m, "seed": seed} | found._asdict())
    return pd.DataFrame(rows)


def _law(rows: pd.DataFrame, powers: tuple[float, float]) -> pd.Series:
    return rows["N"] ** powers[0] * rows["M"] ** powers[1]


def _graphs(scores: pd.DataFrame) -> list[str]:
    return [name for name in scores if name.startswith("graph_") and scores[name].notna().any()]


def _name(source: str) -> str:
    if source.startswith("graph_"):
        return f"T({source.removeprefix('graph_').replace('inf', '∞')})"
    return source.replace("_peak", ", best step")


def _generalisation(scores: pd.DataFrame, level: float) -> Figure:
    sizes, graphs = scores.groupby(["N", "M"]), _graphs(scores)
    figure, panels = style.panels(len(sizes), size=(3.2, 2.5), sharey=True)
    for panel, ((n, m), own) in zip(panels, sizes, strict=True):
        main, control = (own[own["role"] == role] for role in ("main", "control"))

        def curves(rows: pd.DataFrame, source: str) -> pd.DataFrame:
            return rows.pivot_table(source, "multiple", "seed")

        for source, colour in zip(graphs, style.shades(len(graphs))[::-1], strict=True):
            panel.plot(curves(main, source).median(axis=1), color=colour, lw=1, label=_name(source))
        band(panel, curves(main, "model"), color=style.COLOURS[1], marker="o", label="model")
        if len(control):
            band(panel, curves(control, "model"), color=style.GREY, label="rewired control")
        panel.axvline(1, color=style.GREY, ls=":", lw=1)
        panel.axhline(level, color=style.GREY, ls=":", lw=1)
        panel.set(title=f"N = {n:g}, M = {m:g}", xlabel="density ÷ p_c")
        style.log_axis(panel, "x")
    figure.supylabel("AUC of unseen valid pairs", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _against_graph(main: pd.DataFrame) -> Figure:
    graphs, sizes = _graphs(main), main.groupby(["N", "M"])
    ns, ms = sorted(set(main["N"])), sorted(set(main["M"]))
    figure, panels = style.panels(max(len(graphs), 1), columns=4, size=(2.5, 3.2), sharey=True)
    for panel, source in zip(panels, graphs, strict=False):
        for (n, m), own in sizes:
            look = style.nth(ns.index(n)) | {"color": style.shades(len(ms))[ms.index(m)]}
            name = f"N = {n:g}, M = {m:g}"
            panel.plot(own[source], own["model"], ls="", ms=2.5, label=name, **look)
        panel.plot([0.5, 1], [0.5, 1], color=style.GREY, lw=1)
        panel.set_xlabel(f"AUC of {_name(source)}")
    panels[0].set_ylabel("AUC of the model")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=len(ns),
        markerscale=2,
    )
    return figure


def _laws(main: pd.DataFrame, level: float) -> Figure:
    figure, panels = style.panels(len(LAWS), size=(3.2, 3.0), sharey=True)
    sources = {"model": style.nth(1), GRAPH: style.nth(0)}
    for panel, (name, powers) in zip(panels, LAWS.items(), strict=True):
        for source, look in sources.items():
            found = _crossings(main, source, level)
            crossings.scatter(panel, _law(found, powers), found, label=_name(source), **look)
        span = _law(main, powers).agg(["min", "max"])
        panel.plot(span, span, color=style.GREY, lw=1)
        panel.set_xlabel(name)
        style.log_axis(panel, "x")
        style.log_axis(panel, "y")
    panels[0].set_ylabel(f"density at AUC {level:g}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
