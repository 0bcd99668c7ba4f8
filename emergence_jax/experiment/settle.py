"""The search that settles: find the threshold, train twice as long, and again until it stays.

Members come in *pairs*, which start and go on together. Who goes on depends on the searched value
alone, never on a member's own score, which would bias the threshold. Once the threshold stays, a
model of twice the width is tried, and is taken if it needs clearly less.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from emergence_jax.analysis import settling
from emergence_jax.analysis.scores import (
    NAN,
    PILOT,
    PROBES,
    WIDER,
    Question,
    ask,
    asked_for,
    scored,
)
from emergence_jax.analysis.settling import ENOUGH_MEMBERS, Stage
from emergence_jax.analysis.tables import Labels, Request, Tables, at
from emergence_jax.experiment import recipe
from emergence_jax.experiment.asker import Asker

_GUESSED_STRIDE, _BLIND_STRIDE, _LONGEST_STRIDE = 1.25, 2.0, 4.0  # Outwards, from pair to pair.
# The widest gaps with which to double the budget, to stop, and to stop where scores jump.
_ROUGH, _FINE, _FINEST = 1.5, 1.2, 1.1
_LEAST_REACH, _MOST_REACH = 0.03, 0.1  # Of a pair on either side of its aim, in logarithms.
_MOST_MEMBERS = 16  # That may be added at one budget.
# Shares of the first loss. A member lacks steps, and not data, above the first, or above the
# second while its loss still falls.
_UNFITTED, _STILL_FITTING = 0.5, 0.15
_MOST_WIDENINGS, _MOST_RECIPES, _MOST_BLIND_PAIRS = 3, 8, 4


class _Search(NamedTuple):
    point: Asker
    tables: Tables
    asked: pd.DataFrame  # All of its requests.
    probes: pd.DataFrame  # Those of the latest recipe.
    question: Question

    @property
    def recipe(self) -> Labels:
        return _tuned(self.point, self.probes["changes"].iloc[-1])

    @property
    def number(self) -> int:
        """Of the recipe."""
        return int(self.probes["recipe"].fillna(0).iloc[-1])


def _tuned(point: Asker, changes: Labels) -> Labels:
    return {p: v for p, v in changes.items() if p in recipe.TUNED and p in point.settings["chosen"]}


def settle(point: Asker, tables: Tables, asked: pd.DataFrame, start: float | None) -> list[Request]:
    """The next round, once all members have stopped. `start` is a guess of the threshold."""
    settings = point.settings
    if asked.empty:
        changes = recipe.for_size(settings, start or point.usual_value) | {
            "train.steps": settings["train.steps"]
        }
        # A pair goes on as one, so it lies close together wherever it may be near the threshold.
        reach = math.log(_GUESSED_STRIDE) / 4 if start else math.log(_BLIND_STRIDE) / 2
        return _pair(point, 0, (start or point.usual_value) * math.exp(reach), reach, changes, 0)
    probes = settling.current(asked[asked["role"].isin(PROBES)])
    search = _Search(point, tables, asked, probes, ask(tables, settings, probes))
    stage = settling.stage_at(tables, probes, search.question, settings, int(probes["steps"].max()))
    pilots = at(asked, {"role": PILOT, "recipe": search.number})
    just_piloted = len(pilots) and pilots["round"].max() == asked["round"].max()
    if just_piloted and (adopted := _after_pilot(search, pilots)):
        return adopted
    known = set(zip(asked["member"], asked["steps"], strict=True))  # If all share one seed.
    placed = _resized(search, stage) or _placed(search, stage, start)
    if placed := [request for request in placed if request[:2] not in known]:
        return placed
    if settling.is_settled(stage, settings["train.steps"]):
        return _widened(search, stage)
    return _pilot(search, stage) or _doubled(search, stage)


def _resized(search: _Search, stage: Stage) -> list[Request]:
    """A new start with a smaller batch and model, if the threshold lies far below the guess."""
    rough = stage.threshold or stage.near["value"].min()
    if (
        not rough < np.inf
        or search.number >= _MOST_RECIPES
        or set(search.asked["role"]) != {"probe"}
    ):
        return []
    sized = recipe.for_size(search.point.settings, rough)
    if 4 * sized.get(recipe.BATCH, np.inf) > search.recipe.get(recipe.BATCH, 0):
        return []
    changes, reach = sized | {"train.steps": stage.budget}, math.log(_GUESSED_STRIDE) / 2
    return _pair(search.point, len(search.asked), rough, reach, changes, search.number + 1)


def _placed(search: _Search, stage: Stage, start: float | None) -> list[Request]:
    """A pair where the threshold lacks members at this budget, if it does."""
    values, settings = stage.rising["value"], search.point.settings
    if len(stage.members) >= ENOUGH_MEMBERS + _MOST_MEMBERS:
        return []
    if values.empty:  # A value may be so large that it leaves nothing to test on.
        lowest, blank = stage.members["value"].min(), stage.members["left_out"].eq(NAN).all()
        further = blank and len(stage.members) < ENOUGH_MEMBERS and lowest > search.point.between[0]
        return (
            _acquired(search, stage, lowest / _LONGEST_STRIDE, math.log(_BLIND_STRIDE) / 2)
            if further
            else []
        )
    if not 0 < stage.threshold < np.inf:
        return _outwards(search, stage, start)
    above, below = values[values > stage.threshold], values[values < stage.threshold]
    gap, (low, high) = above.min() / below.max(), stage.bracket
    early = stage.budget < settings["train.steps"] << settling.LEAST_DOUBLINGS
    # Members are added only once more steps may change little. A few cannot tell how little.
    finishing = not early and not stage.stirring and not stage.drift > 2 * settling.MOST_DRIFT
    finishing |= 2 * stage.budget > settings["search.most_steps"]
    if gap > (_ROUGH if not finishing else _FINEST if stage.jumps else _FINE):
        aim = stage.threshold if search.point.shares_program else below.max() * math.sqrt(gap)
        return _acquired(search, stage, aim, math.log(gap) / 6)
    reach = float(np.clip(np.nan_to_num(0.7 / stage.slope, nan=1), _LEAST_REACH, _MOST_REACH))
    if not low or high == np.inf:  # Beyond the stray.
        if finishing or np.isnan(gap):
            aim = values.max() * math.exp(2 * reach) if low else values.min() * math.exp(-2 * reach)
            return _acquired(search, stage, aim, reach)
    elif finishing and (len(stage.near) < ENOUGH_MEMBERS or not stage.slope > 0):
        # A pair at one value tells the slope only from the side that has fewer members.
        side = 0 if search.point.shares_program else 1 if len(above) < len(below) else -1
        return _acquired(search, stage, stage.threshold * math.exp(side * reach), reach)
    return []


def _outwards(search: _Search, stage: Stage, start: float | None) -> list[Request]:
    """All members pass, or none does. Each stride is longer than the last."""
    (low, high), values, settings = (
        search.point.between,
        stage.rising["value"],
        search.point.settings,
    )
    pairs = at(search.asked, {"steps": stage.budget, "role": "probe"})["pair"].nunique()
    stride = _GUESSED_STRIDE if start or stage.budget > settings["train.steps"] else _BLIND_STRIDE
    stride = min(stride ** (1 + max(pairs - 2, 0) / 2), _LONGEST_STRIDE)
    if not stage.threshold:
        edge, aim = values.min(), max(values.min() / stride**0.75, low)
    elif _lacks_steps(search, stage, pairs) or _has_levelled_off(search, stage):
        return []
    else:
        # Values at which members measure nothing, as for want of test items, end the range too.
        lost = stage.members.loc[stage.members["value"] > values.max(), "value"]
        high = min(high, math.sqrt(values.max() * min(lost, default=np.inf)))
        edge, aim = values.max(), min(values.max() * stride**0.75, high)
    reach, sized = abs(math.log(aim / edge)) / 3, recipe.for_size(settings, aim)
    present, decay = settings | search.recipe, recipe.DECAY
    grown = {p: v for p, v in sized.items() if p != decay and v > present[p]}
    if decay in sized and sized[decay] < present[decay] / (1 if grown else 2):
        grown[decay] = sized[decay]
    if grown and aim > edge:
        changes = search.recipe | grown | {"train.steps": stage.budget}
        pair = _pair(search.point, len(search.asked), aim, reach, changes, search.number + 1)
    else:
        pair = _acquired(search, stage, aim, reach)
    beyond = (abs(math.log(request.changes[search.question.of] / edge)) for request in pair)
    return pair if max(beyond, default=0) > _LEAST_REACH else []


def _lacks_steps(search: _Search, stage: Stage, pairs: int) -> bool:
    """Whether the largest members have yet to fit their data, so that more of it will not help."""
    loss = search.tables.curves("loss", stage.near).mean(axis=1)
    if not loss.max() > 0.05:
        return False
    now, then = loss.iloc[-1], loss.asof(stage.budget // 2)
    if now < 0.9 * then:
        return bool(now > _STILL_FITTING * loss.max())
    # A high, flat loss is a plateau or the task's floor. So steps and data take turns.
    early = stage.budget < search.point.settings["train.steps"] << settling.LEAST_DOUBLINGS
    return bool(now > _UNFITTED * loss.max() and (early or pairs > _MOST_BLIND_PAIRS))


def _has_levelled_off(search: _Search, stage: Stage) -> bool:
    """Whether members have learned something, yet far less data has done as well."""
    probes, asked = (
        search.asked[search.asked["role"] == "probe"],
        (search.question, search.point.settings),
    )
    tried = at(scored(search.tables, probes, *asked), {"left_out": ""})
    less = tried[tried["value"] * _LONGEST_STRIDE**2 <= stage.near["value"].max()]
    best, untrained = stage.near["margin"].max(), scored(search.tables, stage.near, *asked, 0)
    return bool(less["margin"].max() + 0.2 > best > untrained["margin"].max() + 2)


def _doubled(search: _Search, stage: Stage) -> list[Request]:
    """The pairs nearest to where the threshold is heading go on."""
    budget = 2 * stage.budget
    if budget > search.point.settings["search.most_steps"]:
        return []
    if stage.near.empty:  # A metric may have no value until the model has learned a little.
        blank = at(stage.members, {"left_out": NAN, "status": "done"})
        return _continued(search, at(blank, {"pair": blank["pair"].min()}), budget)
    aim = stage.threshold if 0 < stage.threshold < np.inf else stage.near["value"].iloc[0]
    drift = np.clip(np.nan_to_num(stage.drift, nan=0.1), 0, 0.2)
    distances = _distances(stage.members, aim * math.exp(-drift / 2))
    count = ENOUGH_MEMBERS // 2 if drift < 2 * settling.MOST_DRIFT else 2
    nearest = distances.nsmallest(count)
    pairs = nearest.index[(nearest < math.log(_FINE) + drift) | (nearest == nearest.min())]
    # The threshold has to stay between members.
    sides = (stage.near[stage.near["value"] > aim], stage.near[stage.near["value"] < aim])
    kept = stage.members[stage.members["pair"].isin(pairs)]
    missing = [side for side in sides if len(side) and not side["pair"].isin(kept["pair"]).any()]
    pairs = [*pairs, *(_distances(side, aim).idxmin() for side in missing)]
    return _continued(search, stage.members[stage.members["pair"].isin(pairs)], budget)


def _acquired(search: _Search, stage: Stage, aim: float, reach: float) -> list[Request]:
    """A pair at this budget: one that was left behind near the aim, or else a new one."""
    behind = search.probes[
        (search.probes["steps"] < stage.budget) & (search.probes["status"] == "done")
    ]
    distances = _distances(behind.assign(value=behind[search.question.of]), aim)
    if distances.min() < reach + _LEAST_REACH:
        return _continued(search, at(behind, {"pair": distances.idxmin()}), stage.budget)
    changes = search.recipe | {"train.steps": stage.budget}
    return _pair(search.point, len(search.asked), aim, reach, changes, search.number)


def _pilot(search: _Search, stage: Stage) -> list[Request]:
    """Other recipes and this one, on data of their own, if no member passes after a while."""
    settings, tried = search.point.settings, at(search.asked, {"role": PILOT})
    diverged = (stage.members["status"] == "diverged").any()
    stuck = (
        stage.threshold == np.inf
        and stage.budget >= settings["train.steps"] << settling.LEAST_DOUBLINGS
    )
    others = recipe.alternatives(settings | search.recipe)
    again = tried["recipe"].nunique() < 2 and search.number not in set(tried["recipe"])
    if not (others and again and (stuck or diverged)):
        return []
    value, steps = stage.members["value"].max(), {"train.steps": 2 * settings["train.steps"]}
    requests = [
        search.point.request(len(search.asked), value, PILOT, search.recipe | other | steps)
        for other in [{}, *others]
    ]
    return [r._replace(labels=r.labels | {"recipe": search.number}) for r in requests]


def _after_pilot(search: _Search, pilots: pd.DataFrame) -> list[Request]:
    """The first pair of the best recipe, unless that is hardly better than the present one."""
    pilots = scored(search.tables, pilots, search.question, search.point.settings)
    margin = pilots["margin"].where(pilots["left_out"] == "", -np.inf).clip(-99, 99)
    if margin.max() < margin.iloc[0] + 0.5:
        return []
    best = pilots.loc[margin.idxmax()]
    changes = _tuned(search.point, best["changes"]) | {"train.steps": int(best["steps"])}
    reach = math.log(_GUESSED_STRIDE) / 2
    return _pair(search.point, len(search.asked), best["value"], reach, changes, search.number + 1)


def _widened(search: _Search, stage: Stage) -> list[Request]:
    """A pair of twice the width, just below the threshold. It takes over if it needs less."""
    point, settings = search.point, search.point.settings
    free = recipe.WIDTH in settings["chosen"]
    wanted = settings["search.check_model"] != "none" if free else point.checks_model
    if not (wanted and stage.threshold) or recipe.WIDTH in (
        search.question.of,
        *search.question.against,
    ):
        return []
    width = (settings | stage.near["changes"].iloc[0])[recipe.WIDTH]
    # Width buys steps, so half of them are a fair match. A quarter show whether it buys anything.
    changes = search.recipe | {recipe.WIDTH: 2 * width, "train.steps": stage.budget // 2}
    trial = stage.budget // 4
    wider = at(
        search.asked, {"role": WIDER, "recipe": search.number, "asked_for": asked_for(settings)}
    )
    if wider.empty:
        aim = settling.CLEARLY_LESS * stage.threshold
        changes["train.steps"] = trial
        return _pair(point, len(search.asked), aim, 0, changes, search.number, WIDER)
    wider = scored(search.tables, wider, search.question, settings)
    if wider["steps"].max() == trial and (wider["status"] == "done").all():
        then = settling.stage_at(search.tables, search.probes, search.question, settings, trial)
        if not settling.share_needed(then, wider, cautious=False) >= settling.CLEARLY_LESS:
            return _continued(search, wider, stage.budget // 2)
    needs = settling.share_needed(stage, wider)
    if not (
        free and needs < settling.CLEARLY_LESS and width < settings[recipe.WIDTH] << _MOST_WIDENINGS
    ):
        return []
    # Fresh members, since these were picked for their scores.
    aim, reach = needs * stage.threshold, math.log(_GUESSED_STRIDE) / 2
    return _pair(point, len(search.asked), aim, reach, changes, search.number + 1)


def _pair(
    point: Asker,
    index: int,
    aim: float,
    reach: float,
    changes: Labels,
    number: int,
    role: str = "probe",
) -> list[Request]:
    """Two new members, on either side of the aim. If each value needs a compilation, both at it."""
    shifts = (-reach, reach) if point.shares_program else (0, 0)
    values = np.clip(aim * np.exp(shifts), *point.between).tolist()
    requests = [point.request(i, value, role, changes) for i, value in enumerate(values, index)]
    noted = {"pair": index, "recipe": number, "asked_for": asked_for(point.settings)}
    return [request._replace(labels=request.labels | noted) for request in requests]


def _continued(search: _Search, members: pd.DataFrame, budget: int) -> list[Request]:
    return [
        Request(row.member, budget, row.changes | {"train.steps": budget}, {})
        for row in members.itertuples()
    ]


def _distances(members: pd.DataFrame, aim: float) -> pd.Series:
    """Of each pair's middle from a value, in logarithms."""
    return (np.log(members["value"].astype(float) / aim)).groupby(members["pair"]).mean().abs()
