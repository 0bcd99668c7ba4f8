"""The progress bar, and the record of speed and time that `emergence status` reads."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from emergence_jax.store.folder import UnitFolder

_WRITE_EVERY = 2.0


class Progress:
    """Counts member-steps. What is left is an estimate while a search is choosing its probes."""

    def __init__(self, later: int) -> None:
        self._later = later  # In units that have not started.
        self._left = 0
        self._unit: UnitFolder | None = None
        self.running = 0
        self._bar = tqdm(
            total=later,
            unit=" member-steps",
            unit_scale=True,
            smoothing=0.02,
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,  # A log file gets few lines.
            miniters=0,
            delay=1,
            leave=False,
        )

    def begin(self, unit: UnitFolder, expected: int) -> None:
        before = unit.progress() or {}
        self._unit, self._later, self._left = unit, self._later - expected, expected
        self._seconds: Any = Counter(before.get("seconds", {}))
        self._trained = before.get("trained", 0)
        self._written = time.monotonic()

    def expect(self, left: int) -> None:
        self._left = left
        self.advance(0)

    def advance(self, trained: int, spared: int = 0) -> None:
        """`spared` steps were expected, but their members have stopped early."""
        self._trained += trained
        self._left = max(self._left - trained - spared, 0)
        self._bar.total = self._bar.n + trained + self._left + self._later
        self._bar.update(trained)
        if time.monotonic() - self._written > _WRITE_EVERY:
            self.write()

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._seconds[activity] += time.monotonic() - start

    def write(self) -> None:
        assert self._unit is not None
        now = time.monotonic()
        self._seconds["total"] += now - self._written
        self._written = now
        counts = {"trained": self._trained, "left": self._left, "running": self.running}
        self._unit.write_progress(counts | {"seconds": dict(self._seconds)})

    def say(self, text: str) -> None:
        self._bar.write(text, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()
        if not sys.stderr.isatty():
            print(file=sys.stderr)
