"""A threshold against its sizes: the models' exponent beside that of each predictor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from emergence_jax.analysis import thresholds
from emergence_jax.analysis.scaling import MODEL, STEP, Answer, analyse, comparisons
from emergence_jax.report.page import Report, aside, cell, exponent, label, short_axes
from emergence_jax.store.folder import Labels
from emergence_jax.store.run import Run
from emergence_jax.theory.estimate import Estimate

_WIDE, _WIDE_IN_A_REFIT = 2.0, 1.25  # Brackets wider than this factor are named.
_DOUBTS = {
    "more_steps": "With twice the steps a model needs less, so the step budget sets it",
    "wider": "With twice the width a model needs less, so the model's size sets it",
    "over half the pool": "The threshold takes over half of all the data, which bends the law",
    "diverged": "Members diverged, and counted as failures",
}


def build(run: Run, level: float | None = None) -> Report:
    report, answers = Report("Thresholds, and how they grow"), analyse(run, level)
    describe(report, run, answers, refit=level is not None)
    return report


def provisional(run: Run, answers: list[Answer] | None = None) -> str:
    answers = analyse(run) if answers is None else answers
    return "\n".join(
        f"provisional exponent{aside(a.axes)}: {law(a)}" for a in answers if MODEL in a.fits
    )


def describe(
    report: Report, run: Run, answers: list[Answer], refit: bool = False, table: str = "thresholds"
) -> None:
    """Adds all that any threshold has. The table of thresholds is saved under the name `table`."""
    from emergence_jax.report import scaling_figures  # Training calls `provisional` without them.

    report.findings |= {"thresholds": [], "comparisons": [], "bends": [], "missing": []}
    if not answers:
        report.finding = "No member has finished yet."
        return
    report.finding = _finding(answers)
    report.tables[table] = pd.concat(a.table.assign(**a.axes) for a in answers)
    cautioned: dict[str, list[str]] = {}  # A caution that several answers share is given once.
    for answer in answers:
        report.findings["thresholds"] += [answer.axes | size for size in answer.sizes]
        for text in _cautions(report, answer, refit):
            cautioned.setdefault(text, []).append(label(answer.axes))
        _fits(report, answer)
        _tables(report, answer, printed=len(answers) <= 4)
    report.warnings += [
        f"{text} ({'; '.join(where)})." if any(where) else f"{text}."
        for text, where in cautioned.items()
    ]
    overview = []
    for answer, base, ratio in comparisons(answers):
        overview.append(answer.axes | {"law": law(answer), "÷ the first": _factor(ratio)})
        if ratio:
            _compare(report, answer, base.axes, ratio)
    if any(row["÷ the first"] for row in overview):
        report.table("All laws, and each threshold over that of the first:", short_axes(overview))
    scaling_figures.add(report, run, answers)


def short(path: str) -> str:
    return path.rpartition(".")[2]


def law(answer: Answer, source: str = MODEL) -> str | None:
    """Such as `n^2.23 [2.19, 2.27]`."""
    if source not in answer.fits:
        return None
    pairs = zip(answer.question.against, answer.fits[source].laws, strict=True)
    return " · ".join(f"{short(size)}^{exponent(found)}" for size, found in pairs)


def _finding(answers: list[Answer]) -> str:
    first, question = answers[0], answers[0].question
    what = "first step" if question.of == STEP else f"least {short(question.of)}"
    verb = "falls to" if question.falls else "reaches"
    opening = f"The {what} at which {question.metric} {verb} {question.level:g}"
    fitted = [answer for answer in answers if MODEL in answer.fits]
    if len(fitted) > 1:
        low, *_, high = sorted(fitted, key=lambda answer: answer.fits[MODEL].laws[0].exponent)
        return f"{opening} scales as {law(low)}{aside(low.axes)} to {law(high)}{aside(high.axes)}."
    if fitted:
        return f"{opening} scales as {law(fitted[0])}{aside(fitted[0].axes)}."
    known = [(a, size) for a in answers for size in a.sizes if size["threshold"] > 0]
    if not known:
        return f"{opening} lies outside the range that was tried."
    first, size = known[0]
    where = aside(first.axes | {name: size[name] for name in first.question.against})
    ending = ", and too few sizes have one for an exponent" if question.against else ""
    return f"{opening} is {_threshold(size)}{where}{ending}."


def _cautions(report: Report, answer: Answer, refit: bool) -> Iterator[str]:
    question, name = answer.question, short(answer.question.of)
    onset, widest = question.of == STEP, _WIDE_IN_A_REFIT if refit else _WIDE
    for size, low, high in answer.gaps(np.inf if onset else widest):
        report.findings["missing"].append(answer.axes | size | {"low": low, "high": high})
        at = f" at {label(size)}" if size else ""
        level = f"{question.level:g}{at}"
        if high == np.inf:
            mend = "Raise train.steps" if onset else "Move the range up, or train longer"
            yield f"No member is known to reach {level}, up to {name} {cell(low)}. {mend}"
        elif low == 0:
            mend = "Evaluate earlier" if onset else "Move the range down"
            yield f"Every member reached {level}, from {name} {cell(high)} on. {mend}"
        else:
            yield f"Probes are missing{at} between {name} {cell(low)} and {cell(high)}"
    if refit and "cut_off" in answer.probes and answer.probes["cut_off"].any():
        yield "Members that train.stop ended below this level are left out"
    for size, rows in answer.by_size(answer.sources[MODEL]):
        if "falls_again" in rows and (fall := rows["falls_again"].min()) < np.inf:
            yield (
                f"Members fail again from {name} {cell(fall)} on{aside(size)}. The threshold is "
                "that of the first rise"
            )
    for cause, meaning in _DOUBTS.items():
        if sizes := [label(size) for size in answer.sizes_with(cause)]:
            yield ": ".join(filter(None, [meaning, "; ".join(sizes)]))
    for axis in question.against:
        if change := thresholds.bend(answer.sources[MODEL], question.against, axis):
            report.findings["bends"].append(
                {"axes": answer.axes, "against": axis} | change._asdict()
            )
            yield f"The law bends: over all {short(axis)}, its exponent changes by {change:+.2f}"
    wanted = answer.settings.get("fit.precision")
    if wanted and MODEL in answer.fits and answer.half_width > wanted:
        yield f"The interval is still wider than ±{wanted:g}. Run it again, or raise fit.most_seeds"


def _fits(report: Report, answer: Answer) -> None:
    against = answer.question.against
    for source, fit in answer.fits.items():
        rows, local = answer.sources[source], answer.slopes(source)
        bounds = thresholds.is_bound(rows)
        slopes = [{"from": a, "to": b, "exponent": s.exponent} for (a, b), s in local.items()]
        for size, found in zip(against, fit.laws, strict=True):
            more = {"sizes": sorted(set(rows.loc[~bounds, size])), "censored": bounds.sum()}
            if source == MODEL:
                more["flags"] = {row[size]: row["flags"] for row in answer.sizes if row["flags"]}
            report.fit(source, found, answer.axes, against=size, slopes=slopes, **more)
    if answer.unflagged:
        for size, found in zip(against, answer.unflagged.laws, strict=True):
            report.fit("model_unflagged", found, answer.axes, against=size)


def _tables(report: Report, answer: Answer, printed: bool) -> None:
    question = answer.question
    points = [*question.against, *question.best_of]
    sizes = [
        {path: size[path] for path in [*points, *answer.followed]}
        | {short(question.of): _threshold(size)}
        | {name: size[name] for name in ("members", "of pool", "flags")}
        for size in answer.sizes
    ]
    caption = f"The models' thresholds{aside(answer.axes)}. In brackets: 95% intervals."
    if answer.followed:
        caption += f" These follow the size: {'; '.join(answer.settings['follow'])}."
    report.table(caption, short_axes(sizes).dropna(axis=1, how="all"), printed)
    if MODEL in answer.fits:
        lines = [f"{law(answer)} ({answer.fits[MODEL].laws[0].method})."]
        if len(local := answer.slopes()) > 1:
            lines += [f"  from {a:,g} to {b:,g}: {exponent(s)}" for (a, b), s in local.items()]
        if clean := answer.unflagged:
            lines.append(f"  without the flagged sizes: {', '.join(map(exponent, clean.laws))}")
        report.say("\n".join(lines), printed)
    checks = answer.checks.filter([*points, "role", "value", "score", "passed", "needs"])
    caption = "Was it the model or the steps? Each is doubled. `needs` is a share of the threshold:"
    report.table(caption, short_axes(checks.to_dict("records")), printed)
    predictors = []
    for source, ratio in answer.ratios.items():
        _compare(report, answer, source, ratio)
        own = {"law": law(answer, source)}
        if len(answer.sizes) == 1:
            own = {short(question.of): _threshold(thresholds.summary(answer.sources[source]))}
        predictors.append({"": source} | own | {"models ÷ it": _factor(ratio)})
    caption = "The predictors, with no model."
    if nearest := answer.closest():
        caption += f" The models are closest to {nearest}."
    report.table(caption, pd.DataFrame(predictors).dropna(axis=1, how="all"), printed)


def _threshold(size: Labels) -> str:
    return size["bound"] or cell(Estimate(size["threshold"], size["ci_low"], size["ci_high"]))


def _factor(ratio: Estimate | None) -> str | None:
    return format(ratio, ".2f") if ratio and ratio.value > 0 else None


def _compare(report: Report, answer: Answer, over: Labels | str, ratio: Estimate) -> None:
    where = {"axes": answer.axes, "over": over}
    report.findings["comparisons"].append(where | ratio.named("ratio"))
