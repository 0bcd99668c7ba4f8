"""Where a learning curve jumps, how sharply, and which abilities jump together.

A *transition* is a stretch where a curve speeds up, per step and per log step, to at least three
times its earlier pace, and (unless the run ends first) slows again. A line, a logarithm, a power
law and an exponential approach have none. Nor has a change that is already at full pace in the
first interval: to see an early transition, evaluate early.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.signal import find_peaks

from emergence_jax.errors import UsageError
from emergence_jax.theory.denoise import denoise, log_steps
from emergence_jax.theory.estimate import Estimate, mean_estimate

MIN_POINTS = 6
_MAX_POINTS = 300  # Longer curves are averaged in bins.
_CONTRAST = 3.0  # A transition's pace over the pace beside it.
_NOISE_MULTIPLE = 3.0  # A transition's height over the scatter around it.


class Crossing(NamedTuple):
    """Where a curve first reaches a level.

    `censored` is "left" if the first point was already there, and "right" if no point got there.
    `value` is then that end of the range: a bound on the crossing, not an estimate.
    """

    value: float
    censored: Literal["left", "right"] | None = None


@dataclass(frozen=True)
class Transition:
    """One jump. `onset`, `midpoint` and `end` are the steps at 10%, 50% and 90% of its height."""

    onset: float
    midpoint: float
    end: float
    before: float
    after: float
    finished: bool = True  # False if the curve had not slowed when the run ended.
    loss_change: float = np.nan  # The loss at `end` minus the loss at `onset`.

    @property
    def width(self) -> float:
        return self.end - self.onset

    @property
    def height(self) -> float:
        """Negative for a fall."""
        return self.after - self.before


@dataclass(frozen=True)
class TransitionSummary:
    """One transition across seeds. The estimates cover the `found` seeds of `seeds` that had it."""

    found: int
    seeds: int
    onset: Estimate
    midpoint: Estimate
    end: Estimate
    width: Estimate
    height: Estimate
    loss_change: Estimate

    @property
    def typical(self) -> Transition | None:
        """The mean transition, from a level of 0, if at least half the seeds had one."""
        if not self.found or 2 * self.found < self.seeds:
            return None
        steps = self.onset.value, self.midpoint.value, self.end.value
        return Transition(*steps, 0.0, self.height.value, loss_change=self.loss_change.value)


def first_crossing(
    x: ArrayLike, y: ArrayLike, level: float, *, log: bool = False, rising: bool = True
) -> Crossing:
    """The first x at which y reaches `level`, interpolated linearly in x or, with `log`, in log x.

    Points where y is NaN are skipped. An interval that starts at x = 0 is always linear.
    """
    xs, ys = _curve(x, y)
    reached = ys >= level if rising else ys <= level
    if not reached.any():
        return Crossing(float(xs[-1]) if len(xs) else np.nan, "right")
    i = int(reached.argmax())
    if i == 0:
        return Crossing(float(xs[0]), "left")
    share = (level - ys[i - 1]) / (ys[i] - ys[i - 1])
    if log and xs[i - 1] > 0:
        return Crossing(float(xs[i - 1] * (xs[i] / xs[i - 1]) ** share))
    return Crossing(float(xs[i - 1] + share * (xs[i] - xs[i - 1])))


def find_transitions(
    steps: ArrayLike, values: ArrayLike, *, loss: ArrayLike | None = None, min_height: float = 0.05
) -> list[Transition]:
    """Every transition of one curve, rising or falling, in the order of their steps.

    Steps may be spaced in any way, and NaN values are skipped. `loss` is given at the same steps.
    A jump below `min_height`, in the curve's own units, is ignored. A curve of fewer than
    `MIN_POINTS` points has none.
    """
    t, y = _curve(steps, values)
    if len(t) and t[0] < 0:
        raise UsageError(f"A learning curve's steps start at 0 or later, not at {t[0]:g}.")
    if len(t) < MIN_POINTS or np.ptp(y) == 0:
        return []
    t, y = _binned(t, y)
    fit, centres = denoise(t, y)
    x = log_steps(t)
    found = []
    for sign in (1, -1):
        for first, last, finished in _fast_stretches(t, sign * fit):
            height = fit[last] - fit[first]
            near = slice(max(first - 4, 0), last + 5)
            noise = np.sqrt(np.mean((y - fit)[near] ** 2))
            lasting = np.median(y[last : near.stop]) - np.median(y[near.start : first + 1])
            if (
                abs(height) < max(min_height, _NOISE_MULTIPLE * noise)
                or lasting / height < 0.5  # A spike, or the recovery from one.
                or not np.any((x[first] <= centres) & (centres <= x[last]))
            ):
                continue
            progress = (fit[first : last + 1] - fit[first]) / height
            onset, midpoint, end = (
                first_crossing(t[first : last + 1], progress, share, log=True).value
                for share in (0.1, 0.5, 0.9)
            )
            if midpoint > t[-2]:  # One last point proves nothing.
                continue
            levels = float(fit[first]), float(fit[last])
            change = np.nan if loss is None else _change(*_curve(steps, loss), onset, end)
            found.append(Transition(onset, midpoint, end, *levels, finished, change))
    return sorted(found, key=lambda transition: transition.midpoint)


def find_transition(
    steps: ArrayLike, values: ArrayLike, *, loss: ArrayLike | None = None, min_height: float = 0.05
) -> Transition | None:
    """The highest of `find_transitions`, or None for a flat or a smooth curve."""
    found = find_transitions(steps, values, loss=loss, min_height=min_height)
    return max(found, key=lambda transition: abs(transition.height), default=None)


def across_seeds(transitions: Sequence[Transition | None]) -> TransitionSummary:
    """Means with 95% intervals, from each seed's transition or None. Steps average in log."""
    found = [transition for transition in transitions if transition is not None]

    def mean(name: str, geometric: bool) -> Estimate:
        return mean_estimate([getattr(one, name) for one in found], geometric=geometric)

    return TransitionSummary(
        len(found),
        len(transitions),
        *(mean(name, geometric=True) for name in ("onset", "midpoint", "end", "width")),
        *(mean(name, geometric=False) for name in ("height", "loss_change")),
    )


def rising_together(transitions: Mapping[str, Transition | None]) -> list[list[str]]:
    """Groups the abilities that rise at the same time, earliest first (Definition 3.1, item 2).

    Two rise together when the sharper one's midpoint lies between the other's onset and end. Every
    two in a group do, so one slow rise cannot join two sharp ones that are apart. A group may have
    one member. Abilities that fall or have no transition are left out.
    """
    rises = {name: one for name, one in transitions.items() if one and one.height > 0}

    def together(*names: str) -> bool:
        sharp, slow = sorted((rises[name] for name in names), key=lambda one: one.end / one.onset)
        return slow.onset <= sharp.midpoint <= slow.end

    groups: list[list[str]] = []
    for name in sorted(rises, key=lambda name: rises[name].midpoint):
        if groups and all(together(name, other) for other in groups[-1]):
            groups[-1].append(name)
        else:
            groups.append([name])
    return groups


def _curve(x: ArrayLike, y: ArrayLike) -> tuple[Float[np.ndarray, " T"], Float[np.ndarray, " T"]]:
    """The finite points, in the order of x."""
    xs, ys = np.asarray(x, float), np.asarray(y, float)
    if xs.ndim != 1 or xs.shape != ys.shape:
        raise UsageError(f"A curve needs one value a step, not shapes {xs.shape} and {ys.shape}.")
    order = np.argsort(xs)
    order = order[np.isfinite(xs[order]) & np.isfinite(ys[order])]
    if len(repeated := xs[order][1:][np.diff(xs[order]) == 0]):
        raise UsageError(f"A curve has two values at {repeated[0]:g}. Give one seed at a time.")
    return xs[order], ys[order]


def _binned(
    t: Float[np.ndarray, " T"], y: Float[np.ndarray, " T"]
) -> tuple[Float[np.ndarray, " bins"], Float[np.ndarray, " bins"]]:
    """Means in bins that stay narrow early on, where a short time is a long way in log step."""
    if len(t) <= _MAX_POINTS:
        return t, y
    edges = np.unique((np.linspace(0, 1, _MAX_POINTS + 1) ** 2 * len(t)).astype(int))
    counts = np.diff(edges)
    return np.add.reduceat(t, edges[:-1]) / counts, np.add.reduceat(y, edges[:-1]) / counts


def _fast_stretches(
    t: Float[np.ndarray, " T"], y: Float[np.ndarray, " T"]
) -> Iterator[tuple[int, int, bool]]:
    """The first and last point of each fast rise of a noiseless curve, and whether it slowed."""
    rise = np.maximum(np.diff(y), 0)
    pace, pace_per_step = rise / np.diff(log_steps(t)), rise / np.diff(t)
    # The 0 at the end lets a rise that the run cut short count as a peak.
    candidates, found = find_peaks(np.append(pace, 0), prominence=1e-3 * pace.max())
    peaks = candidates[found["prominences"] >= (1 - 1 / _CONTRAST) * pace[candidates]]
    bounds = [0, *peaks, len(pace)]
    for earlier, peak, later in zip(bounds, bounds[1:], bounds[2:], strict=False):
        start = earlier + int(pace[earlier:peak].argmin())
        stop = peak + int(pace[peak:later].argmin())
        finished = bool(pace[stop] <= pace[peak] / _CONTRAST)
        # What continues at the pace of the background is no part of the jump.
        margin = 0.02 * pace[peak]
        first = start + np.flatnonzero(pace[start:peak] <= pace[start] + margin)[-1] + 1
        slow = np.flatnonzero(pace[peak : stop + 1] <= pace[stop] + margin)
        last = peak + slow[0] if finished else len(pace)
        fastest = first + int(pace_per_step[first:last].argmax())
        if pace_per_step[fastest] >= _CONTRAST * pace_per_step[earlier:fastest].min():
            yield int(first), int(last), finished


def _change(
    t: Float[np.ndarray, " T"], y: Float[np.ndarray, " T"], start: float, stop: float
) -> float:
    return float(np.diff(np.interp([start, stop], t, y))[0]) if len(t) else np.nan
