"""Clocks, spreads and tables, for every benchmark."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Usage(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float  # At the peak.


def seconds(job: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    job()
    return clock() - start


def rate(advance: Callable[[], float], at_least: float) -> float:
    """Units a second, over `at_least` seconds. `advance` gives the units that it has finished."""
    start, done = time.perf_counter(), advance()
    while (elapsed := time.perf_counter() - start) < at_least:
        done += advance()
    return done / elapsed


def in_turn(jobs: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round. They take turns, so that a busy spell hits all alike."""
    rows = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return {name: [row[i] for row in rows] for i, name in enumerate(jobs)}


def whole_process(command: Sequence[str | Path]) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    wall = time.perf_counter() - start
    return Usage(wall, usage.ru_utime + usage.ru_stime, gigabytes(usage.ru_maxrss))


def gigabytes(maxrss: int) -> float:
    return maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Round by round."""
    return [a / b for a, b in zip(above, below, strict=True)]


def figure(value: float) -> str:
    """Three significant digits, and no exponent for large values."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the greatest."""
    middle = figure(statistics.median(values)) + unit
    if len(values) == 1:
        return middle
    return f"{middle} ({figure(min(values))} to {figure(max(values))})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = ([" ".join(cell.replace("|", "/").split()) for cell in row] for row in (header, *rows))
    first, *rest = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([first, "|---" * len(header) + "|", *rest])
