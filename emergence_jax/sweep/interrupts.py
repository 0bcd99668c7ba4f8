"""Ctrl-C and SIGTERM, held back until the work in hand is saved."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from emergence_jax.sweep import devices

_received: list[int] = []


class Interrupted(KeyboardInterrupt):
    """All that was trained is saved."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, a signal only sets `pending`. A second Ctrl-C stops at once."""

    def note(number: int, _: FrameType | None) -> None:
        if _received and number == signal.SIGINT:
            raise KeyboardInterrupt
        _received.append(number)
        print("\nSaving before the stop. Ctrl-C stops at once.", file=sys.stderr)

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def pending() -> int:
    """The signal that any host has received, or 0."""
    return devices.agree(max(_received, default=0))
