"""The evidence graphs' threshold against Theorem 6.1, with and without its logarithm."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from emergence_jax.report import style
from emergence_jax.report.page import Report, aside, exponent, numbered
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.coverage.theorem import theorem_exponent, theorem_logarithm
from emergence_jax.theory.power_law import fit_power_law

_PREDICTIONS = {"intersection": "k-intersection limit", "isolation": "last isolated fragment"}


def build(run: Run) -> Report:
    report = Report("When the evidence graphs of Theorem 6.1 become connected")
    report.say(
        "N_req is the exact number of independent draws from all n³ inputs of a 2-Hop task at "
        "which the last evidence graph becomes connected. No model is trained. The k-intersection "
        "limit is the threshold that the proof uses (for k ≥ 2). The last isolated fragment is a "
        "prediction for finite n, which allows that some fragments are drawn in few contexts."
    )
    report.findings["thresholds"] = []
    for number, (axes, rows) in enumerate(run.groups(run.table("thresholds"), without=["n"]), 1):
        where = aside(axes)
        logs = np.log(rows[["n_req", *_PREDICTIONS]].astype(float))
        means = np.exp(logs.groupby([rows["k"], rows["n"]]).mean()).reset_index()
        report.findings["thresholds"] += [axes | row for row in means.to_dict("records")]
        if rows["n"].nunique() > 1:
            report.table(
                f"Exponents of N_req ~ n^c with 95% intervals{where}. The logarithm is "
                "(ln n)^(0.5/k), and the last column is the slope of the finite-n prediction:",
                pd.DataFrame(_exponents(report, axes, k, own) for k, own in rows.groupby("k")),
            )
        ratios = {f"÷ {text}": means["n_req"] / means[name] for name, text in _PREDICTIONS.items()}
        table = means[["k", "n"]].assign(N_req=means["n_req"], **ratios)
        caption = f"Geometric means over {rows['seed'].nunique()} seeds{where}:"
        report.table(caption, table[table["n"].isin([table["n"].min(), table["n"].max()])])
        report.figure(
            numbered("thresholds", axes, number),
            f"N_req against n{where}, and its ratio to each prediction. Marks are geometric means "
            "over seeds; a prediction that holds has the ratio 1.",
            partial(_figure, means),
        )
        report.table("At every n:", table, printed=False)
    return report


def _exponents(report: Report, axes: Labels, k: int, rows: pd.DataFrame) -> dict[str, Any]:
    n, seeds = rows["n"], rows["seed"]
    plain = fit_power_law(n, rows["n_req"], seeds=seeds)
    divided = fit_power_law(n, rows["n_req"] / n.map(partial(theorem_logarithm, k=k)), seeds=seeds)
    report.fit(f"evidence_k{k}", plain, axes, k=k)
    report.fit(f"evidence_k{k}_without_logarithm", divided, axes, k=k, theorem=theorem_exponent(k))
    return {
        "k": k,
        "measured": exponent(plain),
        "logarithm divided out": exponent(divided),
        "Theorem 6.1": theorem_exponent(k),
        _PREDICTIONS["isolation"]: fit_power_law(n, rows["isolation"]).exponent,
    }


def _figure(means: pd.DataFrame) -> Figure:
    figure, (sizes, *ratios) = style.panels(3, size=(3.6, 3.2))
    for i, (k, own) in enumerate(means.groupby("k")):
        look = style.nth(i) | {"color": style.shades(means["k"].nunique())[i]}
        sizes.plot(own["n"], own["n_req"], label=f"k = {k}", **look)
        sizes.plot(own["n"], own["intersection"], ":", color=look["color"], linewidth=1)
        for panel, name in zip(ratios, _PREDICTIONS, strict=True):
            panel.plot(own["n"], own["n_req"] / own[name], **look)
    sizes.plot([], ":", color=style.GREY, label=_PREDICTIONS["intersection"])
    sizes.set(ylabel="draws needed, N_req")
    style.log_axis(sizes, "y")
    figure.legend(loc="outside lower center", ncols=6)
    top = 1.1 * max((means["n_req"] / means[name]).max() for name in _PREDICTIONS)
    for panel, text in zip(ratios, _PREDICTIONS.values(), strict=True):
        panel.axhline(1, color=style.GREY, linewidth=1)
        panel.set(ylabel=f"N_req ÷ {text}", ylim=(0, top))
    for panel in (sizes, *ratios):
        panel.set(xlabel="alphabet size n")
        style.log_axis(panel, "x", sorted(set(means["n"]))[::-2])
    return figure
