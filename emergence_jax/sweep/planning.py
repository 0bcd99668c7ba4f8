"""Which members train together, and how many side by side on one device (its *lanes*)."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from emergence_jax.sweep import devices
from emergence_jax.sweep.program import static_key
from emergence_jax.training import member as pure
from emergence_jax.training.member import Member
from emergence_jax.training.task import Data

USABLE = 0.8  # The share of a device's memory that a program may take.
MAX_LANES = 256
_CPU_COHORT = 64
_IDLE_FLOP = 2e10  # An accelerator does a step of this size about as fast as any smaller one.

_FOOTPRINTS: dict[Hashable, "Footprint"] = {}


@dataclass(frozen=True)
class Footprint:
    """What one member needs, estimated from shapes alone. Sizes are in bytes."""

    parameters: int
    data: int
    activations: int
    flop: float  # Of one step.
    devices: int

    @property
    def state(self) -> int:
        """The weights and Adam's two moments, in float32."""
        return 12 * self.parameters

    @property
    def per_device(self) -> int:
        """While it trains. Each of its devices holds the whole gradient, and a copy in passing."""
        return (self.state + self.activations) // self.devices + 12 * self.parameters + self.data

    def most_lanes(self, memory: int) -> int:
        return min(_floor_power_of_two(USABLE * memory / self.per_device), MAX_LANES)

    def lanes_for(self, members_per_device: float, most: int) -> int:
        """A power of two, so that compilations are few. Tiny members are not worth a new one."""
        least = min(_floor_power_of_two(_IDLE_FLOP / self.flop), 32)
        return min(max(1 << (math.ceil(members_per_device) - 1).bit_length(), least), most)


def footprint(member: Member) -> Footprint:
    key = static_key(member)
    if key not in _FOOTPRINTS:
        _FOOTPRINTS[key] = _measure(member, member.task.build(member.data_seed))
    return _FOOTPRINTS[key]


def rows(member: Member) -> int:
    """How many such members the devices train at once, with one lane each."""
    return devices.mesh(member.train.devices_per_member).shape["members"]


def lanes(members: Sequence[Member], most: int) -> int:
    if most == 1:
        return 1
    return footprint(members[0]).lanes_for(len(members) / rows(members[0]), most)


def most_lanes(member: Member) -> int:
    """A CPU core is fastest with one member at a time, which then stays in its cache."""
    return 1 if devices.on_cpu() else footprint(member).most_lanes(devices.memory_per_device())


def cohorts(members: Iterable[Member]) -> Iterator[list[Member]]:
    """Members that share a program and a schedule, in groups whose states fit the devices."""
    groups: dict[Hashable, list[Member]] = {}
    for member in members:
        train = member.train
        schedule = tuple(train.evaluation_steps()), train.checkpoint_every, train.keep_steps
        groups.setdefault((static_key(member), schedule), []).append(member)
    for group in groups.values():
        size = rows(group[0]) * most_lanes(group[0])
        if devices.on_cpu():  # Several wait in memory and take turns. A save copies their states.
            fit = devices.memory_per_device() // (8 * 12 * parameters(group[0]))
            size *= max(min(_CPU_COHORT // rows(group[0]), fit), 1)
        yield from (group[i : i + size] for i in range(0, len(group), size))


def parameters(member: Member) -> int:
    return sum(map(math.prod, member.layout.values()))


def _measure(member: Member, data: Data) -> Footprint:
    task, train, network = member.task, member.train, member.network
    key = jax.eval_shape(jax.random.key, 0)
    batch = jax.eval_shape(lambda data, key: task.batch(data, key, train.batch_size), data, key)
    scored = batch.targets.shape[1]

    def saved_for_backward(params: Any, batch: Any, key: Any) -> Any:
        def features(params: Any) -> Any:
            inputs = batch.tokens, scored, batch.positions, batch.segments
            rngs = {"dropout": key}
            return network.apply({"params": params}, *inputs, method="features", rngs=rngs)

        return jax.tree.leaves(jax.vjp(features, params)[1])

    params = jax.eval_shape(lambda key: pure.initial_params(network, key), key)
    saved = jax.eval_shape(saved_for_backward, params, batch, key)
    # Fusion spares about half of what the plain backward pass would keep.
    weights = {tuple(shape) for shape in member.layout.values()}
    activations = _bytes([a for a in saved if a.shape not in weights]) // 2
    # The logits with their gradient, and later the one-hot rows of the embedding's gradient.
    activations += max(8 * batch.targets.size, 4 * batch.tokens.size) * task.vocab_size
    if train.remat:  # One block's activations, at about twenty times its input, are live at once.
        activations += 80 * batch.tokens.size * member.model.width
    count = parameters(member)
    flop = 6.0 * count * batch.tokens.size
    return Footprint(
        count, _bytes(data), activations // train.microbatches, flop, train.devices_per_member
    )


def _bytes(arrays: Any) -> int:
    leaves = (leaf for leaf in jax.tree.leaves(arrays) if hasattr(leaf, "dtype"))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)


def _floor_power_of_two(value: float) -> int:
    return 1 << max(int(value), 1).bit_length() - 1
