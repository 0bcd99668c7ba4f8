"""What a sweep would train, and what that would take, from shapes alone."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp
import pandas as pd

from emergence_jax.ops.forms import Hardware, tuned_for
from emergence_jax.report.page import as_text
from emergence_jax.runner.job import Job
from emergence_jax.settings import with_values
from emergence_jax.sweep import devices, planning
from emergence_jax.sweep.footprint import footprint
from emergence_jax.sweep.program import static_key
from emergence_jax.training.member import Member

_H100_MEMORY = int(0.75 * 85e9)  # JAX takes three quarters.
_CPU_EFFICIENCY = 0.4  # Of a large product's speed. Small models reach less, large ones more.
_H100_PRODUCT = {jnp.bfloat16: 7e14, jnp.float32: 5e13}  # FLOP/s of one large product.
_STOPPED_AFTER = 0.5  # No one knows the share of its steps that a member with a stop rule makes.


def describe(job: Job) -> str:
    previews = {point: point.preview() for point in job.sweep.points}
    chains = [point.labels | {"members": len(chain)} for point, chain in previews.items()]
    members = [member for chain in previews.values() for member in chain]
    text = [
        f"{job.source.name}:{job.source.size} on {devices.describe()}, into {job.path}",
        as_text(pd.DataFrame(chains)),
        f"{len(chains):,} chains and about {len(members):,} members.",
    ]
    if not members:
        return "\n\n".join(text)
    # A search trains its members over several rounds. The first of each chain stand for one.
    first_round = list(planning.cohorts(chain[0] for chain in previews.values() if chain))
    cohorts = Counter(tuple(_cohort(cohort).items()) for cohort in first_round)
    rows = [{"cohorts": count} | dict(cohort) for cohort, count in cohorts.items()]
    flop = sum(footprint(member).flop * member.train.steps for member in members)
    disk = sum(footprint(m).state * (2 + len(m.train.keep_steps)) for m in members)
    memory, stops = devices.memory_per_device(), any(m.train.stop.reads for m in members)
    dtype = members[0].network.dtype
    if devices.on_cpu():
        here = flop / (_CPU_EFFICIENCY * _product_speed(dtype)), 0.0
    else:
        training, compiling = _on_h100(list(previews.values()), memory)
        here = training * _H100_PRODUCT[dtype] / _product_speed(dtype), compiling
    rounded = {"train.precision": "bfloat16"}
    on_card = [[with_values(member, rounded) for member in chain] for chain in previews.values()]
    on_h100 = _on_h100(on_card, _H100_MEMORY)
    lines = [
        f"Estimated memory: up to {_size(max(map(_memory, first_round)))} of {_size(memory)} a "
        f"device. Disk: {_size(disk)}. Products: {flop:.1e} FLOP.",
        *_misfit(members, memory, "this device"),
        f"Time without early stops: {_times(*here, stops)}",
        f"On one H100 in bfloat16, without early stops: {_times(*on_h100, stops)}",
        *_misfit([member for chain in on_card for member in chain], _H100_MEMORY, "an H100"),
        "Times leave out evaluations. The H100's come from the FLOP and bytes of each step's "
        f"products, and {planning.COMPILE_SECONDS} s for each shape to compile.",
    ]
    return "\n\n".join([*text, as_text(pd.DataFrame(rows)), "\n".join(lines)])


def _on_h100(chains: Sequence[Sequence[Member]], memory: int) -> tuple[float, float]:
    """Seconds of training and of compiling, if each chain asks for one member a round."""
    rounds: dict[tuple[Hashable, int], list[Member]] = {}
    for chain in chains:
        for number, member in enumerate(chain):
            rounds.setdefault((static_key(member), number), []).append(member)
    seconds = 0.0
    with tuned_for(Hardware.GPU):
        for members in rounds.values():
            lanes = planning.lanes(len(members), planning.most_lanes(members[0], memory))
            steps = math.ceil(len(members) / lanes) * max(m.train.steps for m in members)
            size = footprint(members[0])
            seconds += steps * size.step_seconds(lanes * size.devices)
    return seconds, planning.COMPILE_SECONDS * len({key for key, _ in rounds})


def _times(training: float, compiling: float, stops: bool) -> str:
    text = f"roughly {_duration(training + compiling)}."
    early = _duration(_STOPPED_AFTER * training + compiling)
    return f"{text} With early stops after half of the steps: {early}." if stops else text


def _misfit(members: Sequence[Member], memory: int, device: str) -> list[str]:
    needed = max(footprint(member).per_device for member in members)
    if needed <= memory:
        return []
    return [f"One member needs {_size(needed)} and does not fit {device}. {planning.MENDS}"]


def _lanes(cohort: list[Member]) -> int:
    return planning.lanes(len(cohort) / planning.rows(cohort[0]), planning.most_lanes(cohort[0]))


def _memory(cohort: list[Member]) -> int:
    size = footprint(cohort[0])
    waiting = max(math.ceil(len(cohort) / jax.device_count()) - _lanes(cohort), 0)
    return _lanes(cohort) * size.per_device + waiting * (size.state + size.data)


def _cohort(cohort: list[Member]) -> dict[str, object]:
    return {
        "members": len(cohort),
        "side by side on a device": _lanes(cohort),
        "parameters": f"{footprint(cohort[0]).parameters:,}",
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
