"""How far a search's threshold still moves when its members train for twice as long.

The *budget* is the number of steps at which members are scored. It doubles, again and again.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emergence_jax.analysis.scores import PROBES, Question, scored
from emergence_jax.analysis.tables import UNFINISHED, Tables, at
from emergence_jax.theory.response import NEAR, falls_again
from emergence_jax.theory.search import bracket_of

MOST_DRIFT = 0.05  # Of the threshold, in the last doubling.
CLEARLY_LESS = 0.9  # Of the threshold. A stronger model that needs less shows a limit.
LEAST_DOUBLINGS = 2
# A threshold that nears its limit as steps^−1/2 has this many last drifts still to go.
DRIFTS_LEFT = 1 / (2**0.5 - 1)
ENOUGH_MEMBERS = 6  # Near the threshold.
_CLOSE = 0.25  # In the logarithm of the setting: members that count as near, whatever they score.
_STIRRING = 1.0  # A rise in the margin of members that are still far below the level.
_WELL_ABOVE = 1.15
_FALLING_LOSS = 0.1, 0.2  # A fall of so many nats, and of this share.


class Stage(NamedTuple):
    """One search at one budget."""

    budget: int
    members: pd.DataFrame  # Those that have got so far, as `scores.scored` gives them there.
    rising: pd.DataFrame  # Of those, the ones that measured something, below any second fall.
    threshold: float  # A rough one, to steer by. 0 if all pass, and infinity if none does.
    slope: float  # Of the margin against the logarithm of the setting. NaN if it does not rise.
    near: pd.DataFrame  # The members that bear on the threshold.
    drift: float  # The logarithm of its fall since half of the budget. NaN if that is unknown.
    drift_error: float  # Its standard error.
    stirring: bool  # Members that fail are still learning, as before a late rise.

    @property
    def quiet(self) -> bool:
        """Whether the last doubling has gained little. An overfitted model even loses."""
        return self.drift < MOST_DRIFT and not self.stirring

    @property
    def bracket(self) -> tuple[float, float]:
        """An end is open, at 0 or infinity, while the outermost member there is a stray."""
        return bracket_of(
            self.rising["value"].to_numpy(float), self.rising["passed"].to_numpy(bool)
        )

    @property
    def jumps(self) -> bool:
        return _jumps(self.near)


def _jumps(near: pd.DataFrame) -> bool:
    """Whether scores are all or nothing, so that a drift shows only when a member flips."""
    return not (near["margin"].abs() < NEAR).any()


def current(probes: pd.DataFrame) -> pd.DataFrame:
    """One search's members of its latest recipe. A pilot or a wider model begins a new one."""
    recipe = probes["recipe"].fillna(0)
    return probes[recipe == recipe.max()]


def budgets(probes: pd.DataFrame, first: int) -> list[int]:
    """The doublings of the first budget that some of these members have got to."""
    done = probes["step"].where(probes["status"].isin([*UNFINISHED, "done"]), probes["steps"])
    return [first << i for i in range(int(max([*done, 0]) // first).bit_length())]


def stage_at(
    tables: Tables,
    probes: pd.DataFrame,
    question: Question,
    settings: Mapping[str, Any],
    budget: int,
) -> Stage:
    """Where one search stands at a budget. `probes` are its requests."""
    stopped = ~probes["status"].isin([*UNFINISHED, "done"]) & (probes["steps"] >= budget)
    there = probes[(probes["step"] >= budget) | stopped]
    members = scored(tables, there, question, settings, budget)
    rising = members[members["left_out"] == ""]
    values, passed = rising["value"].to_numpy(float), rising["passed"].to_numpy(bool)
    rising = rising[values < falls_again(values, passed)]
    logs, margin = np.log(rising["value"].astype(float)), rising["margin"].clip(-NEAR, NEAR)
    if rising["passed"].nunique() < 2:
        threshold = 0.0 if rising["passed"].any() else np.inf
        near, slope = (
            rising[rising["value"] == rising["value"].agg("min" if not threshold else "max")],
            np.nan,
        )
    else:
        threshold, slope, near = _crossing(logs, margin, rising)
    earlier = scored(
        tables, there.loc[rising.index], question, settings, budget // (4 if _jumps(near) else 2)
    )
    before = earlier.loc[near.index]
    gain = near["margin"].clip(-2 * NEAR, 2 * NEAR) - before["margin"].clip(-2 * NEAR, 2 * NEAR)
    within = near["margin"].clip(-NEAR, NEAR) - before["margin"].clip(-NEAR, NEAR)
    # Members far below the level gain much faster than the threshold moves.
    weights = np.exp(-((near["margin"].clip(-NEAR, NEAR) - within / 2) ** 2) / 2)
    mean_gain = (weights * within).sum() / (weights.sum() or np.nan)
    drift = mean_gain / slope if threshold or not before["passed"].all() else 0.0
    failing = near[~near["passed"]]
    loss = tables.curves("loss", failing).mean(axis=1)
    now, then = (loss.asof(steps) if len(loss) else np.nan for steps in (budget, budget // 2))
    learning = then - now > max(_FALLING_LOSS[0], _FALLING_LOSS[1] * then)
    # In grokking, members well above the threshold pass late, and those below it later still.
    late = rising["passed"] & ~earlier["passed"] & (rising["value"] > _WELL_ABOVE * threshold)
    stirring = learning or late.any() or (gain - within)[failing.index].max() > _STIRRING
    drifts = float(drift), float(np.nan_to_num(within.sem() / slope))
    return Stage(budget, members, rising, threshold, slope, near, *drifts, bool(stirring))


def _crossing(
    logs: pd.Series, margin: pd.Series, members: pd.DataFrame
) -> tuple[float, float, pd.DataFrame]:
    """A line through the members around the place that best parts failures from passes."""
    order = logs.sort_values(kind="stable")
    split = np.cumsum(np.where(margin[order.index] < 0, 1, -1))[:-1].argmax()
    low, high = order.iloc[split], order.iloc[split + 1]
    middle = (low + high) / 2
    near = logs.between(min(low, middle - _CLOSE), max(high, middle + _CLOSE))
    x, y = logs[near], margin[near]
    if not (slope := x.cov(y) / (x.var() or np.nan)) > 0:
        return float(np.exp(middle)), np.nan, members[near]
    root = np.clip(x.mean() - y.mean() / slope, x.min(), x.max())
    return float(np.exp(root)), float(slope), members[near]


def is_settled(stage: Stage, first_budget: int) -> bool:
    """The rule for stopping. It is no proof of a limit."""
    low, high = stage.bracket
    measured = not stage.threshold or (
        len(stage.near) >= ENOUGH_MEMBERS and low > 0 and high < np.inf
    )
    return stage.quiet and measured and stage.budget >= first_budget << LEAST_DOUBLINGS


def stages(
    tables: Tables, requests: pd.DataFrame, question: Question, settings: Mapping[str, Any]
) -> list[Stage]:
    """One search at each budget so far. The last is its result, and has a crossing if any has."""
    probes = current(requests[requests["role"].isin(PROBES)])
    whole = budgets(probes, settings["train.steps"])
    found = [stage_at(tables, probes, question, settings, budget) for budget in whole]
    # Those that get to a budget first may all pass, or all fail.
    waits = probes["status"].isin(UNFINISHED).any()
    if any(0 < stage.threshold < np.inf for stage in found):
        while found[-1].threshold in (0, np.inf) and (
            waits or not is_settled(found[-1], found[0].budget)
        ):
            found.pop()
    return [stage for stage in found if len(stage.members)]


def hundred_epochs(tables: Tables, stage: Stage, question: Question, batch_size: int) -> float:
    """The budget of Chang et al. at the threshold: 100 epochs after training fits its data."""
    if question.of != "task.train_size" or not 0 < stage.threshold < np.inf:
        return np.nan
    fitted = tables.curves("train_accuracy", stage.near) >= 0.99
    start = fitted.idxmax().where(fitted.any()).median() if len(fitted) else 0
    return start + 100 * stage.threshold / batch_size


def share_needed(stage: Stage, stronger: pd.DataFrame, cautious: bool = True) -> float:
    """The share of the threshold that stronger models need, which were tried a little below it.

    If `cautious`, it is raised by its standard error, so that scatter is seldom taken for a gain.
    """
    if stronger.empty or (stronger := at(stronger, {"left_out": ""})).empty or not stage.slope > 0:
        return np.nan

    def needs(members: pd.DataFrame) -> pd.Series:
        return (
            np.log(members["value"].astype(float))
            - members["margin"].clip(-NEAR, NEAR) / stage.slope
        )

    error = cautious * needs(stage.near).std() / np.sqrt(len(stronger))
    return float(np.exp(needs(stronger).mean() + error) / stage.threshold)
