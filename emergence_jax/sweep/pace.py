"""How fast these devices train: as `emergence doctor` measured it, or else as assumed.

A step has a *cost*: on a CPU its FLOP, and on an accelerator the seconds that it takes on an H100.
The *pace* is the seconds in which all devices together do one unit of cost.
"""

import json
import os
import time
from functools import cache
from importlib import metadata
from pathlib import Path

import jax
import jax.numpy as jnp

from emergence_jax.files.atomic import write_json
from emergence_jax.ops.forms import hardware
from emergence_jax.settings import digest
from emergence_jax.sweep import devices, machine
from emergence_jax.sweep.compilation_cache import cache_folder
from emergence_jax.sweep.footprint import footprint
from emergence_jax.training.member import Member
from emergence_jax.version import VERSION

_CPU_EFFICIENCY = 0.4  # Of a large product's speed. Small models reach less, large ones more.
_H100_PRODUCT = {"bfloat16": 7e14, "float32": 5e13}  # FLOP/s of one large product.


def step_cost(member: Member, lanes: int) -> float:
    """Of so many members side by side on one device."""
    size = footprint(member)
    return lanes * size.flop if devices.on_cpu() else size.step_seconds(lanes * size.devices)


@cache
def assumed(precision: str) -> float:
    """From the speed of one large product, which already spreads over a CPU's cores."""
    side, copies = (1024, 1) if devices.on_cpu() else (4096, jax.device_count())
    x, seconds = jnp.ones((side, side), precision), []
    for _ in range(4):
        start = time.perf_counter()
        (x @ x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    speed = copies * 2 * side**3 / min(seconds)
    return (1 / _CPU_EFFICIENCY if devices.on_cpu() else _H100_PRODUCT[precision]) / speed


def measured(precision: str) -> float | None:
    """None unless it was stored for this very `setup`, and can be read."""
    try:
        return float(json.loads(_file(precision).read_bytes())["pace"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def store(precision: str, pace: float) -> Path:
    write_json(path := _file(precision), setup() | {"precision": precision, "pace": pace})
    return path


def setup() -> dict[str, str]:
    """All that a measurement depends on, beside the precision."""
    return {
        "devices": devices.describe(),
        "processor": machine.processor(),
        "tuned_for": hardware(),
        "XLA_FLAGS": os.environ.get("XLA_FLAGS", ""),
        "emergence_jax": VERSION,
    } | {package: metadata.version(package) for package in ("jax", "jaxlib", "flax", "optax")}


def _file(precision: str) -> Path:
    return cache_folder() / "pace" / f"{digest([setup(), precision])}.json"
