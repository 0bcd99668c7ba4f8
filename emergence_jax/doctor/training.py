"""A short training of a small transformer on 2-Hop, through the engine that a sweep uses."""

import time
from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from emergence_jax.models.transformer import Transformer
from emergence_jax.ops.forms import Hardware, hardware, tuned_for
from emergence_jax.sweep import devices, planning
from emergence_jax.sweep.packs import Pack, build_data
from emergence_jax.sweep.program import program_for
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.training.member import Member
from emergence_jax.training.optimizer import Muon
from emergence_jax.training.schedule import Train

TOLERANCE = {"float32": 0.01, "bfloat16": 0.1}  # Training amplifies rounding.
_CALLS, _UPDATES_A_CALL = 5, 20
_LANES_ON_A_CPU = 2  # Where EMERGENCE_TUNED_FOR has it stand in for an accelerator.


class Training(NamedTuple):
    member: Member
    lanes: int  # Its copies on each device.
    losses: np.ndarray  # Of each copy: the mean of the last call's updates.
    step_seconds: float  # Of all copies, in the fastest call.


def error(precision: str) -> float:
    """How far the worst loss is from the one that the references reach in float32, as a share."""
    expected = train("float32", Hardware.ANY).losses[0]
    return float(abs(train(precision, hardware()).losses / expected - 1).max())


@cache
def train(precision: str, kind: Hardware) -> Training:
    """Fills the devices with copies of one member, so that all must reach the same loss."""
    member = Member(
        CompositionTask(n=24, train_size=2900),
        Transformer(layers=2, heads=4, width=48, bias=False, init_std=None),
        Muon(learning_rate=2e-2, beta2=0.98, weight_decay=0.4, warmup_steps=20),
        Train(batch_size=512, average="auto", precision=precision),
    )
    with tuned_for(kind):
        program, lanes = program_for(member), planning.most_lanes(member)
        lanes = min(lanes, _LANES_ON_A_CPU) if devices.on_cpu() else lanes
        copies, data = [member] * lanes * jax.device_count(), build_data([member])
        shape = planning.shape_for(copies, data[0], 0, lanes, len(copies))
    compiling = program.compile("train", shape)
    pack = Pack.place(program, shape, copies, data * len(copies), program.initial(copies))
    compiled, seconds = compiling.result(), []
    for call in range(_CALLS):
        span = np.array([call, call + 1], np.int32) * _UPDATES_A_CALL
        start = time.perf_counter()
        pack.train(compiled, devices.put(span, program.everywhere))
        jax.block_until_ready(pack.seen)
        seconds.append(time.perf_counter() - start)
    return Training(member, lanes, pack.fetch(pack.seen["loss"]), min(seconds) / _UPDATES_A_CALL)
