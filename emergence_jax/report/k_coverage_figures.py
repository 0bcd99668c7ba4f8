"""The figures of the search for N_req."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.report.page import exponent, label
from emergence_jax.store.run import Run
from emergence_jax.theory.coverage.theorem import theorem_exponent
from emergence_jax.theory.power_law import PowerLaw

PAPER_EXPONENT = 2.26  # Chang et al., for 2-Hop.


def n_req(models: pd.DataFrame, coverage: pd.DataFrame, law: PowerLaw | None) -> Figure:
    figure, (panel,) = style.panels(size=(7.2, 4.2))
    sizes = sorted(set(models["n"]))
    span = np.array([sizes[0], sizes[-1]], float)
    reached = coverage[(coverage["source"] == "coverage") & (coverage["state"] == "reached")]
    ks = sorted(set(reached["k"]))
    for i, (k, colour) in enumerate(zip(ks, style.shades(len(ks)), strict=True)):
        own = reached[reached["k"] == k]
        mean = np.exp(np.log(own["n_req"].astype(float)).groupby(own["n"]).mean())
        marker = style.MARKERS[i % len(style.MARKERS)]
        panel.plot(mean.index, mean, marker=marker, color=colour, label=f"coverage, k = {k}")
        if models["two_hop"].all():
            theorem = mean.iloc[0] * (span / mean.index[0]) ** theorem_exponent(k)
            name = "Theorem 6.1: slope 2.5 − 0.5/k" if k == ks[-1] else None
            panel.plot(span, theorem, ":", color=style.GREY, linewidth=1, label=name)

    _brackets(panel, models)
    if law:
        fitted = law.prefactor * span**law.exponent
        panel.plot(span, fitted, color="black", label=f"models: slope {exponent(law)}")
        if models["two_hop"].all():
            paper = fitted[0] * (span / span[0]) ** PAPER_EXPONENT
            name = f"Chang et al.: slope {PAPER_EXPONENT}"
            panel.plot(span, paper, "--", color=style.GREY, linewidth=1, label=name)
    panel.set(xlabel="alphabet size n", ylabel="training examples needed, N_req")
    style.log_axis(panel, "x", sizes)
    style.log_axis(panel, "y")
    figure.legend(loc="outside right center")
    return figure


def _brackets(panel: Axes, models: pd.DataFrame) -> None:
    models = models.astype(dict.fromkeys(["low", "high", "n_req"], float))
    rank = models["seed"].rank(method="dense")
    x = models["n"] * 1.03 ** ((rank - rank.mean()) / rank.max())  # Seeds stand side by side.
    panel.vlines(x, models["low"], models["high"], color="black", linewidth=2.5, zorder=3)
    marks = (
        ("not reached by this N", models["state"] == "not reached", "low", "^"),
        ("model-limited", models["model_limited"].eq(True), "low", "x"),
    )
    for name, rows, column, marker in marks:
        if rows.any():
            y = models.loc[rows, column]
            panel.plot(x[rows], y, marker, color=style.COLOURS[1], ms=8, label=name, zorder=4)


def accuracy(probes: pd.DataFrame, curves: pd.DataFrame, models: pd.DataFrame) -> Figure:
    sizes = sorted(set(probes["n"]))
    figure, panels = style.panels(len(sizes), sharey=True)
    for panel, n in zip(panels, sizes, strict=True):
        own, covered = probes[probes["n"] == n], curves.query("n == @n and source == 'coverage'")
        ks = sorted(set(covered["k"]))
        for k, colour in zip(ks, style.shades(len(ks)), strict=True):
            for i, (_, line) in enumerate(covered[covered["k"] == k].groupby("seed")):
                line, name = line.sort_values("train_size"), None if i else f"coverage, k = {k}"
                panel.plot(line["train_size"], line["covered"], color=colour, lw=0.8, label=name)
        x = own["train_size"]
        panel.plot(x, own["id_accuracy"], "o", color="black", label="models, in-domain")
        panel.plot(x, own["ood_accuracy"], "x", color=style.COLOURS[1], label="out-of-domain")
        panel.axhline(models["target"].iloc[0], color=style.GREY, ls=":", lw=1, label="target")
        panel.set(title=f"n = {n}", xlabel="training examples N", ylabel="accuracy or share")
        style.log_axis(panel, "x")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def learning_curves(run: Run, probes: pd.DataFrame) -> Figure:
    probes = probes[probes["seed"] == probes["seed"].iloc[0]].sort_values(["n", "train_size"])
    figure, panels = style.panels(probes["n"].nunique(), sharey=True)
    test, train = (run.curves(name, probes) for name in ("id_accuracy", "train_accuracy"))
    for panel, (n, own) in zip(panels, probes.groupby("n"), strict=True):
        for probe, colour in zip(own.itertuples(), style.shades(len(own)), strict=True):
            panel.plot(test[probe.member].dropna(), color=colour, label=f"N = {probe.train_size:,}")
            panel.plot(train[probe.member].dropna(), ":", color=colour)
        panel.set(title=f"n = {n}", xlabel="step", ylabel="accuracy")
        panel.legend()
    return figure


def exponents(fits: list[dict[str, Any]]) -> Figure:
    settings = list(dict.fromkeys(label(fit["axes"]) for fit in fits))
    figure, (panel,) = style.panels(size=(7.2, 1.2 + 0.55 * len(settings)))
    names = sorted({fit["name"] for fit in fits if fit.get("source") == "coverage"})
    colours = {"model": "black"} | dict(zip(names, style.shades(len(names)), strict=True))
    for i, (name, colour) in enumerate(colours.items()):
        own = pd.DataFrame([fit for fit in fits if fit["name"] == name])
        if not own.empty:
            y = own["axes"].map(label).map(settings.index) + 0.7 * (i / len(colours) - 0.4)
            error = (own["ci_high"].astype(float) - own["exponent"]).fillna(0)
            marker, text = style.MARKERS[i % len(style.MARKERS)], name.replace("_k", ", k = ")
            panel.errorbar(own["exponent"], y, xerr=error, fmt=marker, color=colour, label=text)
    panel.set_yticks(range(len(settings)), settings)
    panel.set(xlabel="exponent c of N_req ~ n^c")
    panel.invert_yaxis()
    if fits:
        figure.legend(loc="outside right center")
    return figure
