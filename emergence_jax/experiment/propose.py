"""What to train next, as a pure function of what has been asked and measured.

A resume replays nothing. A wider range, another level or more steps only change the answer here.
"""

import numpy as np
import pandas as pd

from emergence_jax.analysis import thresholds
from emergence_jax.analysis.scores import (
    CHECKS,
    PROBES,
    ask,
    asked_for,
    finished,
    is_graded,
    scored,
)
from emergence_jax.analysis.tables import UNFINISHED, Request, Tables, at
from emergence_jax.experiment.asker import Asker
from emergence_jax.experiment.settle import settle
from emergence_jax.theory.search import FIRST_REACH, Round, bracket_of, next_round

CHECK_SHARE = 0.85  # Of the threshold, where a stronger model is tried.
_BLIND_REACH = 8  # With no range and no guess, a first round spans this factor on either side.
_MOST_SPOILT = 8  # Rounds in which a member was left out.


def propose(point: Asker, tables: Tables) -> list[Request]:
    """The next round's requests. None while members are still training, or once all is known.

    Args:
        point: An experiment at one seed.
        tables: Its requests, metrics and measurements so far.
    """
    asked = tables.requests[tables.requests["role"] != "superseded"]
    stored = zip(asked["role"], asked["member_seed"], asked["changes"], strict=True)
    today = zip((point.again(*request) for request in stored), asked.itertuples(), strict=True)
    if changed := [r._replace(member=was.member) for r, was in today if r.steps != was.steps]:
        requests = changed  # The same members, for another number of steps.
    elif asked["status"].isin(UNFINISHED).any():
        requests = []
    elif point.searches and point.settings["search.settle"]:
        requests = settle(point, tables, asked, _start(point, tables))
    elif point.searches:
        requests = _search(point, tables, asked)
    else:
        roles = {"probe" if role in PROBES else role for role in asked["role"]}
        wanted = zip(("probe", "control"), point.unsearched(), strict=False)
        requests = [request for role, request in wanted if role not in roles]
        requests = requests or _until_onset(point, tables, asked)
    number = {"round": int(max(asked["round"], default=-1)) + 1}
    return [request._replace(labels=request.labels | number) for request in requests]


def _until_onset(point: Asker, tables: Tables, asked: pd.DataFrame) -> list[Request]:
    """With no `train.steps`, a member that is short of the level goes on for twice as long."""
    settings, probes = point.settings, finished(asked, PROBES)
    if not settings["search.settle"] or probes.empty:
        return []
    probes = scored(tables, probes, ask(tables, settings, probes), settings)
    return [
        Request(row.member, 2 * row.steps, row.changes | {"train.steps": 2 * row.steps}, {})
        for row in probes[~probes["passed"] & (probes["status"] == "done")].itertuples()
        if 2 * row.steps <= settings["search.most_steps"]
    ]


def _search(point: Asker, tables: Tables, asked: pd.DataFrame) -> list[Request]:
    settings, count = point.settings, point.settings["search.probes_per_round"]
    index = asked["member_seed"].nunique()
    purpose = asked_for(settings)
    if asked.empty:
        blind = None if settings["threshold.between"] else point.usual_value
        start = _start(point, tables) or blind
        factor = _BLIND_REACH if start == blind else FIRST_REACH
        reach = (start / factor, start * factor) if start else point.between
        following: Round | None = Round(np.clip(np.geomspace(*reach, count), *point.between), False)
    else:
        question = ask(tables, settings, probes := finished(asked, PROBES))
        probes = scored(tables, probes, question, settings)
        graded = settings["search.own_seeds"] and is_graded(tables, settings, question, probes)
        narrowed = at(probes, {"asked_for": purpose, "narrows": True})["round"].nunique()
        following = _next_round(point, probes, graded, 1 + narrowed < settings["search.rounds"])
    known, (low, high), requests = set(asked["member"]), point.between, {}
    for number, aim in enumerate(following.values.tolist() if following else (), index):
        request = point.request(number, point.on_grid(aim) if low < aim < high else aim)
        request.labels.update(aim=aim, narrows=bool(following and following.narrows))
        requests[request.member] = request
    # A check from before the range was widened has tried a value that is no longer near.
    latest = asked[asked["round"] == asked["round"].max()]
    checked = not at(finished(latest, CHECKS), {"asked_for": purpose}).empty
    if requests.keys() <= known and point.checks_model and not checked:
        checks = _checks(point, index, probes[probes["left_out"] == ""], graded)
        requests = {request.member: request for request in checks}
    for request in requests.values():
        request.labels["asked_for"] = purpose
    return [request for name, request in requests.items() if name not in known]


def _start(point: Asker, tables: Tables) -> float | None:
    """`search.start`, or a multiple of a predictor's threshold."""
    settings, tried = point.settings, tables.measured("start")
    if settings["search.start"] or tried.empty:
        return settings["search.start"]
    _, enough = bracket_of(tried["value"].to_numpy(float), tried["passed"].to_numpy(bool))
    return settings["search.start_factor"] * min(enough, point.between[1])


def _next_round(point: Asker, probes: pd.DataFrame, graded: bool, may_narrow: bool) -> Round | None:
    measured = probes[probes["left_out"] == ""]
    # Members that measure nothing are replaced, but not for ever.
    if measured.empty or probes.loc[probes["left_out"] != "", "round"].nunique() > _MOST_SPOILT:
        return None
    values, margin = measured["value"].to_numpy(float), measured["margin"].to_numpy()
    # An end that was asked for has been tried, if only as the nearest value there is.
    low, high = point.between
    low = values.min() if measured["aim"].min() <= low else low
    high = values.max() if measured["aim"].max() >= high else high
    if not graded and (margin >= 0).any():
        margin = np.where(margin >= 0, np.inf, -np.inf)
    count = point.settings["search.probes_per_round"]
    return next_round(values, margin, (low, high), count, may_narrow)


def _checks(point: Asker, index: int, probes: pd.DataFrame, graded: bool) -> list[Request]:
    """Was it the searched setting, or the steps or the model? Each is doubled in turn."""
    if probes.empty:
        return []
    rows = thresholds.searched(probes.assign(search=0), graded)
    # Below the threshold, and no higher than where this model is known to fail.
    fails = np.inf if rows["graded"].all() else rows["low"].item()
    if not (value := float(np.fmin(CHECK_SHARE * thresholds.typical(rows).value, fails))):
        return []
    studied = {point.settings["threshold.of"], *point.settings["fit.against"]}
    doubled = zip(CHECKS, ("train.steps", "model.width"), strict=True)
    return [point.request(index, value, role) for role, path in doubled if path not in studied]
