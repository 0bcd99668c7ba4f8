"""N_req ~ n^c: the models' exponent beside that of k-coverage on the very same data."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from emergence_jax.report import brackets
from emergence_jax.report.page import Report, aside, exponent, label, numbered
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.coverage.theorem import theorem_exponent
from emergence_jax.theory.power_law import PowerLaw, local_slopes


def provisional(run: Run) -> str | None:
    lines = [
        f"provisional exponent{aside(axes)}: {exponent(law)}, from "
        f"{len(brackets.bracketed(rows))} of {len(rows)} searches"
        for axes, rows in run.groups(run.table("thresholds"), without=["task.n"])
        if (law := brackets.fit(brackets.bracketed(rows)))
    ]
    return "\n".join(lines) or None


def build(run: Run) -> Report:
    # Training calls `provisional`, and should not load Matplotlib for it.
    from emergence_jax.report import k_coverage_figures as figures

    report = Report("How the data that a task needs grows with its alphabet")
    report.findings |= {"thresholds": [], "best_k": []}
    groups = list(run.groups(run.table("thresholds"), without=["task.n"]))
    overview = []
    for number, (axes, models) in enumerate(groups, 1):
        own = partial(_of_chains, chains=models["chain"])
        coverage, probes = own(run.table("coverage_thresholds")), own(run.table("probes"))
        report.say(f"{label(axes)}{'. ' if axes else ''}{_rule(run, axes, models, coverage)}")
        law = _models(report, axes, models)
        checks = own(run.table("model_checks"))
        columns = ["n", "seed", "role", "train_size", "id_accuracy", "passed"]
        report.table("Was it the data or the model?", checks.reindex(columns=columns))
        overview.append(_coverage(report, axes, models, coverage, law))

        where = aside(axes)
        report.figure(
            numbered("n_req", axes, number),
            f"N_req against n{where}. Each black bar is one seed's bracket, and coverage is the "
            "geometric mean over seeds. Grey lines give slopes only.",
            partial(figures.n_req, models, coverage, law),
        )
        report.figure(
            numbered("accuracy", axes, number),
            f"Each model's last accuracy against its training-set size{where}, over the share of "
            "the same items that k-coverage reaches, with a line for each seed.",
            partial(figures.accuracy, probes, own(run.table("coverage_curves")), models),
        )
        report.figure(
            numbered("learning_curves", axes, number),
            f"The first seed's models over training{where}: in-domain accuracy in full lines, and "
            "training accuracy dotted. A line ends where its model stops.",
            partial(figures.learning_curves, run, probes),
        )
    if len(groups) > 1:
        report.table("All exponents, with 95% intervals:", pd.DataFrame(overview))
        report.figure(
            "exponents",
            "The models' exponent in each setting with its 95% interval, beside that of coverage.",
            partial(figures.exponents, report.fits),
        )
        report.parts.insert(0, report.parts.pop())  # The page opens with the comparison.
    return report


def _rule(run: Run, axes: Labels, models: pd.DataFrame, coverage: pd.DataFrame) -> str:
    settings = run.settings(axes)
    rule = f"within {settings['train.steps']:,} steps"
    if patience := settings["train.stop.patience_epochs"]:
        rule += f" and within {patience:g} epochs of fitting its training set"
    when = "reaches" if settings["train.stop.metric"] == "id_accuracy" else "ends at"
    target = models["target"].iloc[0]
    text = f"N_req is the least N whose model {when} {target:g} in-domain accuracy {rule}."
    text += " Coverage must reach the same share of the same items."
    if ambiguous := models["ambiguous_inputs"].iloc[0]:
        text += f" These inputs reach the answer by more than one path: {ambiguous}."
    if named := sorted(set(coverage.loc[coverage["index_sets"] == "named", "n"])):
        sizes = ", ".join(map(str, named))
        text += f" At n = {sizes}, past the size limit, coverage swaps only a bridge's own inputs."
    return text


def _models(report: Report, axes: Labels, models: pd.DataFrame) -> PowerLaw | None:
    sizes = [{"n": n} | brackets.over_seeds(rows) for n, rows in models.groupby("n")]
    report.findings["thresholds"] += [axes | size for size in sizes]
    report.table("The models, as geometric means over seeds:", pd.DataFrame(sizes))
    reached = brackets.reached(models)
    flags = {size["n"]: size["flags"] for size in sizes if size["flags"]}
    law = brackets.fit(reached)
    if law is None:
        report.say("No exponent: fewer than two sizes of n have reached the target.")
        return None
    slopes = local_slopes(reached["n"], reached["low"], reached["high"], seeds=reached["seed"])
    between = [{"from": s.x_low, "to": s.x_high, "exponent": s.fit.exponent} for s in slopes]
    report.fit("model", law, axes, sizes=sorted(set(reached["n"])), flags=flags, slopes=between)
    lines = [f"N_req ~ n^c with c = {exponent(law)} (95% {law.method})."]
    lines += [f"  n = {s.x_low:g} to {s.x_high:g}: {exponent(s.fit)}" for s in slopes]
    if flags:
        clean = brackets.fit(reached[~reached["n"].isin(flags)])
        if clean:
            report.fit("model_unflagged", clean, axes)
        without = exponent(clean) if clean else "too few sizes are left"
        lines.append(f"  without the flagged n = {', '.join(map(str, flags))}: {without}")
    report.say("\n".join(lines))
    return law


def _coverage(
    report: Report, axes: Labels, models: pd.DataFrame, coverage: pd.DataFrame, law: PowerLaw | None
) -> Labels:
    """Chooses k by the ratio of the two N_req, since the slopes lie too close together."""
    model_n_req = brackets.reached(models).set_index("chain")["n_req"]
    rows: list[dict[str, Any]] = []
    for (source, k), own in coverage.groupby(["source", "k"]):
        own = brackets.reached(own)
        if fit := brackets.fit(own):
            report.fit(f"{source.replace(' ', '_')}_k{k}", fit, axes, source=source, k=int(k))
        row = {"": source, "k": int(k), "exponent": exponent(fit) if fit else None}
        if models["two_hop"].all():
            row["Theorem 6.1"] = theorem_exponent(k)
        ratio = brackets.geometric_mean(own["chain"].map(model_n_req).astype(float) / own["n_req"])
        rows.append(row | {"model ÷ coverage": ratio, "right, no conflict": own["correct"].mean()})
    report.table(
        "k-coverage. True coverage leaves out agreements by chance. The last column is the share "
        "of items for which coverage gives the right answer and no other:",
        pd.DataFrame(rows),
    )
    overview = axes | {"model": exponent(law) if law else None}
    ratios = [r for r in rows if r[""] == "coverage" and r["model ÷ coverage"] > 0]
    if not ratios:
        return overview
    best = min(ratios, key=lambda row: abs(np.log(row["model ÷ coverage"])))
    ratio = best["model ÷ coverage"]
    report.findings["best_k"].append({"axes": axes, "k": best["k"], "ratio": ratio})
    report.say(f"The models need {ratio:.2f} times the data of k = {best['k']}, the closest k.")
    return overview | {"closest k": best["k"], "its exponent": best["exponent"], "ratio": ratio}


def _of_chains(table: pd.DataFrame, chains: pd.Series) -> pd.DataFrame:
    return table if table.empty else table[table["chain"].isin(chains)]
