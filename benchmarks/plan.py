"""What is measured, and where. Both sides read it, so it imports neither JAX nor PyTorch."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PADDED_TWO_HOP, PADDED_LANGUAGE = 10, 128  # The authors' row lengths.
TWO_HOPS = "two_hop", "two_hop_muon"


@dataclass(frozen=True)
class Plan:
    scratch: Path  # Where the product leaves its weights and batches for the baselines.
    backend: str = "cpu"  # As JAX names it.
    precision: str = "float32"
    wide: bool = False  # Many members side by side on one device.
    quick: bool = False
    short: bool = False  # Of PyTorch's forms, only those with one process a core.
    deadline: float = math.inf  # On `time.monotonic`.

    @property
    def rounds(self) -> int:
        return 2 if self.quick else 3 if self.wide else 4

    @property
    def turn(self) -> float:
        """The least seconds of one contender in one round."""
        return 0.1 if self.quick else 0.6

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def lanes(self, workload: str) -> int:
        """Members side by side in a wide cohort, and under `torch.func.vmap`."""
        if self.backend == "cpu":
            return 8 if workload in TWO_HOPS and not self.wide else 2
        return 256 if workload in TWO_HOPS else 64

    def stride(self, workload: str) -> int:
        """Updates in one call of the product. Losses are compared over the second stride."""
        if self.backend != "cpu":
            return 50
        return (5 if self.quick else 50) if workload in TWO_HOPS else (1 if self.quick else 2)


class Variant(NamedTuple):
    """One way to run the lean PyTorch model."""

    attention: str = "fused"
    compile: bool = False
    vmap: bool = False
    by_token: bool = False
    passes: int = 1  # Over equal parts of a batch, which then stay in the cache.
    cuda_graph: bool = False  # The whole step is one launch.


class Job(NamedTuple):
    """A contender that is ready to run."""

    advance: Callable[[], float]  # Does some work, waits for it, and says how much it was.
    loss: Callable[[], float] | None = None  # Trains to the end of the second stride.


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
