"""What a sweep would train, and what that would take, from shapes alone."""

import math
import time
from collections import Counter

import jax
import jax.numpy as jnp
import pandas as pd

from emergence_jax.report.page import as_text
from emergence_jax.runner.job import Job
from emergence_jax.sweep import devices, planning
from emergence_jax.training.member import Member

_EFFICIENCY = 0.25  # Of a large product's speed. Small models reach less, large ones more.


def describe(job: Job) -> str:
    previews = {n: point.study.preview(point.position.seed) for n, point in job.chains.items()}
    chains = [job.chains[name].labels | {"members": len(own)} for name, own in previews.items()]
    members = [member for own in previews.values() for member in own]
    text = [
        f"{job.source.name}:{job.source.size} on {devices.describe()}, into {job.path}",
        as_text(pd.DataFrame(chains)),
        f"{len(chains):,} chains and about {len(members):,} members.",
    ]
    if not members:
        return "\n\n".join(text)
    # A search trains its members over several rounds. The first of each chain stand for one.
    first_round = list(planning.cohorts(own[0] for own in previews.values() if own))
    cohorts = Counter(tuple(_cohort(cohort).items()) for cohort in first_round)
    rows = [{"cohorts": count} | dict(cohort) for cohort, count in cohorts.items()]
    flop = sum(planning.footprint(member).flop * member.train.steps for member in members)
    seconds = flop / (_EFFICIENCY * _product_speed(members[0].network.dtype))
    disk = sum(planning.footprint(m).state * (2 + len(m.train.keep_steps)) for m in members)
    text += [
        as_text(pd.DataFrame(rows)),
        f"Estimated memory: up to {_size(max(map(_memory, first_round)))} of "
        f"{_size(devices.memory_per_device())} a device. Disk: {_size(disk)}. "
        f"Time without early stops: roughly {_duration(seconds)}.",
    ]
    return "\n\n".join(text)


def _lanes(cohort: list[Member]) -> int:
    return planning.lanes(cohort, planning.most_lanes(cohort[0]))


def _memory(cohort: list[Member]) -> int:
    size = planning.footprint(cohort[0])
    waiting = max(math.ceil(len(cohort) / jax.device_count()) - _lanes(cohort), 0)
    return _lanes(cohort) * size.per_device + waiting * (size.state + size.data)


def _cohort(cohort: list[Member]) -> dict[str, object]:
    return {
        "members": len(cohort),
        "side by side on a device": _lanes(cohort),
        "parameters": f"{planning.parameters(cohort[0]):,}",
        "steps": cohort[0].train.steps,
        "memory a device": _size(_memory(cohort)),
    }


def _product_speed(dtype: jax.typing.DTypeLike) -> float:
    """FLOP/s of all devices. One product already spreads over a CPU's cores."""
    side, copies = (1024, 1) if devices.on_cpu() else (4096, jax.device_count())
    x, seconds = jnp.ones((side, side), dtype), []
    for _ in range(4):
        start = time.perf_counter()
        (x @ x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return copies * 2 * side**3 / min(seconds)


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"


def _duration(seconds: float) -> str:
    for name, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {name}"
    return f"{math.ceil(seconds)} seconds"
