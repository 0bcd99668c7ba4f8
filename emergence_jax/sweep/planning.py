"""Which members train together, and how many side by side on one device (its *lanes*)."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from emergence_jax.errors import UsageError
from emergence_jax.ops.forms import Hardware, hardware, repeatable
from emergence_jax.sweep import devices, machine
from emergence_jax.sweep.footprint import footprint, parameters
from emergence_jax.sweep.program import Shape, program_for, static_key
from emergence_jax.training.member import Member
from emergence_jax.training.schedule import Train
from emergence_jax.training.task import Data

USABLE = 0.8  # The share of a device's memory that a program may take.
MAX_LANES = 256
MAX_LAYERS, MAX_WIDTH = 1000, 10**6  # Beyond them, even counting the parameters takes long.
COMPILE_SECONDS = 15  # About what an accelerator's two programs take.
MENDS = (
    "Raise train.microbatches or train.devices_per_member, set train.remat, or make the model or "
    "the batch smaller."
)
_CPU_COHORT = 64
_MOST_MEMORY = 2**40  # Of any device.
_STRIDES = 20, 10, 5, 4, 2, 1
_MOST_DROPPED = 0.05  # Of a member's updates.


def for_accelerator() -> bool:
    return hardware() in (Hardware.ACCELERATOR, Hardware.GPU)


def rows(member: Member) -> int:
    """How many such members the devices train at once, with one lane each."""
    return devices.mesh(member.train.devices_per_member).shape["members"]


def most_lanes(member: Member, memory: int | None = None) -> int:
    """A CPU core is fastest with one member at a time, which then stays in its cache."""
    if not for_accelerator():
        return 1
    fit = USABLE * (memory or devices.memory_per_device()) / footprint(member).per_device
    return min(max(int(fit), 1), MAX_LANES)


def lanes(members_a_device: float, most: int) -> int:
    """The fewest with which they need no more turns than with `most`."""
    return math.ceil(members_a_device / math.ceil(members_a_device / most))


def shape_for(members: Sequence[Member], data: Data, step: int, most: int, at_first: int) -> Shape:
    """The shape in which members with data like this train on from `step`.

    Idle lanes and padded data cost an accelerator less than a compilation, until a long run makes
    up for it. A repeatable run keeps to the shape for the `at_first` members of its cohort.
    """
    first, train, count = members[0], members[0].train, len(members) / rows(members[0])
    if not for_accelerator():
        return Shape.of(data, rows(first) * lanes(count, most))
    stride = _stride(train, step)
    if repeatable():
        doubled = 1 << (math.ceil(at_first / rows(first)) - 1).bit_length()
        return Shape.of(data, rows(first) * min(doubled, most), *stride)
    tight = Shape.of(data, rows(first) * lanes(count, most), *stride)
    compiled = [
        shape
        for shape in program_for(first).shapes
        if shape.width <= rows(first) * most
        and (first.task.allows_padding or shape.data == tight.data)
    ]

    def seconds(shape: Shape) -> float:
        turns = math.ceil(len(members) / shape.width) * (train.steps - step)
        training = turns * footprint(first).step_seconds(shape.width // rows(first))
        return training + COMPILE_SECONDS * (shape not in compiled)

    return min([shape for shape in compiled if shape.holds(tight)] + [tight], key=seconds)


def _stride(train: Train, step: int) -> tuple[int, bool]:
    """The longest that drops few updates before the evaluations, and whether it drops any."""
    goals = train.evaluation_steps()
    gaps = np.diff(goals)
    stride = next(s for s in _STRIDES if (-gaps % s).sum() <= _MOST_DROPPED * train.steps)
    return stride, any(at % stride for at in [step, *goals])


def cohorts(members: Iterable[Member]) -> Iterator[list[Member]]:
    """Members that share a program and a schedule, in groups whose states fit the devices."""
    groups: dict[Hashable, list[Member]] = {}
    for member in members:
        train = member.train
        schedule = tuple(train.evaluation_steps()), train.checkpoint_every, train.keep_steps
        groups.setdefault((static_key(member), schedule), []).append(member)
    for group in groups.values():
        count = rows(group[0])
        if for_accelerator():
            size = count * lanes(len(group) / count, min(map(most_lanes, group)))
        else:  # Several wait in memory and take turns. A save copies their states.
            fit = devices.memory_per_device() // (8 * program_for(group[0]).state_bytes)
            size = count * max(min(_CPU_COHORT // count, fit), 1)
        yield from (group[i : i + size] for i in range(0, len(group), size))


def check_fits(member: Member, here: bool = True) -> None:
    """Refuses at once a member that this machine, or else any, cannot hold."""
    model, train = member.model, member.train
    if model.layers > MAX_LAYERS:
        raise UsageError(f"model.layers is {model.layers:,}, and can be at most {MAX_LAYERS:,}.")
    if model.width > MAX_WIDTH:
        raise UsageError(f"model.width is {model.width:,}, and can be at most {MAX_WIDTH:,}.")
    memory = _MOST_MEMORY
    if here:
        memory = machine.memory() if devices.on_cpu() else devices.memory_per_device()
    count, examples = parameters(member), train.batch_size // train.microbatches
    # The weights, their gradient, one moment, and a state for each example: far from all.
    least = (12 * count + 2 * examples * model.width) // train.devices_per_member
    if least > memory:
        raise UsageError(
            f"A member with {count:,} parameters and batches of {train.batch_size:,} needs over "
            f"{least / 1e9:,.0f} GB, more than {'this' if here else 'any'} device has. {MENDS}"
        )
