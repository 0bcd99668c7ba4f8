"""Keeping an accelerator busy: cohorts take turns on one thread, and host work runs beside them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax

from emergence_jax.sweep import planning
from emergence_jax.sweep.interrupts import Interrupted
from emergence_jax.sweep.progress import Progress

Value = TypeVar("Value")

_THREADS = {activity: ThreadPoolExecutor(1, activity) for activity in ("data", "save", "measure")}
_MOST_AT_ONCE = 8


class Awaited(NamedTuple):
    activity: str
    future: Future


# A job yields None when it has given the devices work, or what it cannot go on without.
Turns: TypeAlias = Generator[Awaited | None, None, Value]


def beside(activity: str, function: Callable[..., Any], *arguments: Any) -> Future:
    """Runs host work in that activity's thread, in the order of the calls.

    A CPU has no core to spare, and several hosts must keep in step, so there it runs at once.
    """
    if planning.for_accelerator() and jax.process_count() == 1:
        return _THREADS[activity].submit(function, *arguments)
    done: Future = Future()
    done.set_result(function(*arguments))
    return done


def result_of(activity: str, future: Future) -> Turns[Any]:
    if not future.done() or jax.process_count() > 1:
        yield Awaited(activity, future)
    return future.result()


def take_turns(jobs: Iterable[Turns[None]], progress: Progress) -> None:
    """Runs jobs to their ends. After a signal each that has begun still runs until it has saved."""
    waiting, at_once = deque(jobs), _MOST_AT_ONCE if planning.for_accelerator() else 1
    begun: dict[Turns[None], Awaited | None] = {}
    interruption = None
    try:
        while begun or waiting:
            while waiting and len(begun) < at_once:
                begun[waiting.popleft()] = None
            for job in _ready(begun, progress):
                try:
                    begun[job] = next(job)
                except StopIteration:
                    del begun[job]
                except Interrupted as signal:
                    del begun[job]
                    waiting.clear()
                    interruption = signal
    finally:
        for job in begun:
            job.close()
    if interruption:
        raise interruption


def wait_for(awaited: list[Awaited], progress: Progress) -> None:
    """For the first to end."""
    with progress.timing(awaited[0].activity):
        while not wait([own.future for own in awaited], 1, FIRST_COMPLETED).done:
            progress.advance(0)


def _ready(begun: dict[Turns[None], Awaited | None], progress: Progress) -> list[Turns[None]]:
    awaited = [own for own in begun.values() if own]
    if jax.process_count() > 1:  # Every host must take the same turns.
        for own in awaited:
            wait_for([own], progress)
    elif len(awaited) == len(begun):
        wait_for(awaited, progress)
    return [job for job, own in begun.items() if own is None or own.future.done()]
