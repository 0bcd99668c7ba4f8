"""Contenders, each side in processes of its own, timed in turn.

JAX and PyTorch then share no thread pool or allocator, and a crash costs one row of a table.
"""

import importlib
import math
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import timing
from benchmarks.plan import Job, Plan, cores

_JOBS: dict[str, Job] = {}  # Of the worker that this module runs in.


class Failure(Exception):
    """A worker raised an error, died or ran out of time."""


class Worker:
    """A process that calls this package's functions by name, such as "product.export"."""

    def __init__(self, environment: Mapping[str, str], core: int | None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, dict(environment), core))
        self._process.start()
        theirs.close()

    def call(self, function: str, *arguments: Any, deadline: float = math.inf) -> Any:
        left = max(deadline - time.monotonic(), 0)
        try:
            self._pipe.send((function, arguments))
            if not self._pipe.poll(None if math.isinf(left) else left):
                self.end()
                raise Failure("out of time")
            result = self._pipe.recv()
        except (EOFError, OSError):
            raise Failure("its process ended") from None
        if isinstance(result, Failure):
            raise result
        return result

    def end(self) -> None:
        self._process.kill()
        self._process.join()


@contextmanager
def worker(plan: Plan, side: str, core: int | None = None) -> Iterator[Worker]:
    """A process for the side "product" or "baselines"."""
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "HF_HUB_OFFLINE": "1"}
    if not plan.quick:  # Empty caches, so that compilation is what a first run pays.
        environment["JAX_COMPILATION_CACHE_DIR"] = str(plan.scratch / "xla")
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(plan.scratch / "inductor")
    if side == "baselines" or plan.backend == "cpu":
        environment["JAX_PLATFORMS"] = "cpu"
    process = Worker(environment, core)
    try:
        yield process
    finally:
        process.end()


@dataclass
class Contender:
    name: str
    function: str  # Makes a `Job` from the plan and the arguments.
    arguments: tuple[Any, ...] = ()
    each_core: bool = False  # One process on each core, their rates added up.
    first_call: float = math.nan  # Seconds, with compilation.
    loss: float | None = None
    rates: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.rates)


def compete(plan: Plan, workload: str, contenders: Sequence[Contender]) -> dict[str, float]:
    """Fills in each contender's results, and gives the facts of `product.export`.

    The product's contenders share one process, as a TPU needs, except those with one a core.
    """
    ready_by = plan.deadline - plan.rounds * plan.turn * len(contenders)

    def ask(contender: Contender, deadline: float, function: str, *arguments: Any) -> list[Any]:
        def one(process: Worker) -> Any:
            return process.call(function, contender.name, *arguments, deadline=deadline)

        try:
            with ThreadPoolExecutor(len(teams[contender.name])) as threads:
                return list(threads.map(one, teams[contender.name]))
        except Failure as failure:
            contender.failure, contender.rates = str(failure), []
            print(f"  {contender.name}: {failure}", file=sys.stderr, flush=True)
            return []

    def get_ready(group: Sequence[Contender]) -> None:
        for c in (c for c in group if not c.failure):
            deadline = plan.deadline if teams[c.name] == [product] else ready_by
            if answers := ask(c, deadline, "workers.prepare", c.function, plan, c.arguments):
                c.first_call, c.loss = max(answers, key=lambda answer: answer[0])
                print(f"  {c.name}: first call {c.first_call:.1f} s", file=sys.stderr, flush=True)

    with ExitStack() as stack:
        product = stack.enter_context(worker(plan, "product"))
        ours = [c for c in contenders if c.function.startswith("product.") and not c.each_core]
        theirs = [c for c in contenders if c not in ours]
        teams = {c.name: [product] for c in ours}
        for c in theirs:
            places: Sequence[int | None] = cores() if c.each_core else [None]
            teams[c.name] = [stack.enter_context(worker(plan, "baselines", p)) for p in places]
        with ThreadPoolExecutor(len(contenders)) as threads:  # Imports are nobody's compilation.
            for c in theirs:
                threads.submit(ask, c, ready_by, "workers.preload", c.function)
            facts = product.call("product.export", plan, workload, deadline=plan.deadline)
        if plan.backend == "cpu":
            get_ready([*ours, *theirs])
        else:  # The host has cores to spare, and an accelerator's time is dear.
            with ThreadPoolExecutor(len(contenders)) as threads:
                list(threads.map(get_ready, [ours, *([c] for c in theirs)]))
        for _ in range(plan.rounds):
            start = time.monotonic()
            for c in (c for c in contenders if not c.failure):
                if rates := ask(c, plan.deadline + 10, "workers.take_turn", plan.turn):
                    c.rates.append(sum(rates))
            if time.monotonic() - start > plan.left:
                break
    return facts


def preload(name: str, function: str) -> None:
    _named(function)


def prepare(name: str, function: str, plan: Plan, arguments: tuple) -> tuple[float, float | None]:
    job = _JOBS[name] = _named(function)(plan, *arguments)
    first_call = timing.seconds(job.advance)
    return first_call, job.loss() if job.loss else None


def take_turn(name: str, at_least: float) -> float:
    return timing.rate(_JOBS[name].advance, at_least)


def _named(function: str) -> Any:
    module, name = function.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)


def _serve(pipe: Connection, environment: dict[str, str], core: int | None) -> None:
    os.environ.update(environment)
    os.dup2(2, 1)  # Standard output holds the tables alone.
    if core is not None:
        os.environ["OMP_NUM_THREADS"] = "1"
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {core})
    while True:
        try:
            function, arguments = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            pipe.send(_named(function)(*arguments))
        except Exception as error:
            traceback.print_exc(-4)
            pipe.send(Failure(f"{type(error).__name__}: {error}"[:160]))
