"""Starting JAX, and moving arrays between the host and the devices of one host or of several."""

import os
import re
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding

from emergence_jax.errors import UsageError
from emergence_jax.ops.forms import REPEATABLE, repeatable
from emergence_jax.sweep import compilation_cache, machine


def start(require: str | None = None, hosts: dict[str, Any] | None = None) -> None:
    """Call before any JAX operation. `hosts` are the arguments of `jax.distributed.initialize`."""
    compilation_cache.switch_on()
    chosen = "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        with suppress(RuntimeError):  # JAX is already running, as in a notebook.
            jax.config.update("jax_num_cpu_devices", machine.cores())
    if hosts is not None:  # Only on request: detecting a cluster can query cloud metadata hosts.
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        jax.distributed.initialize(**hosts)
    if require not in (None, jax.default_backend()):
        raise UsageError(
            f"--device {require} was asked for, but JAX sees only {describe()}. Install the "
            f"extra [{'tpu' if require == 'tpu' else 'cuda'}] and check JAX_PLATFORMS, or leave "
            "the flag out."
        )
    if on_cpu():
        _silence_xla()


def make_repeatable() -> None:
    """Call before `start`. A GPU then adds in a fixed order, as a CPU always does."""
    if not repeatable():
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {REPEATABLE}".strip()


def start_on_cpu() -> None:
    """For a process that only plans. It leaves the accelerators of a shared machine alone."""
    jax.config.update("jax_platforms", "cpu")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def best_precision() -> str:
    """What `train.precision = "auto"` means on these devices.

    A CPU, and an NVIDIA GPU below compute capability 8.0, only emulate bfloat16: they would get
    its rounding and no faster products.
    """
    capabilities = (getattr(device, "compute_capability", "") for device in jax.devices())
    too_old = any(re.fullmatch(r"[1-7]\.\d+", capability) for capability in capabilities)
    return "float32" if on_cpu() or too_old else "bfloat16"


def host() -> jax.Device:
    """This host's processor, or its first device where JAX_PLATFORMS leaves the processor out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def describe() -> str:
    return f"{jax.device_count()} × {jax.devices()[0].device_kind}"


def memory_per_device() -> int:
    if on_cpu():
        return machine.memory() // jax.local_device_count()
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 16 * 2**30)


def mesh(devices_per_member: int) -> Mesh:
    count = jax.device_count()
    if count % devices_per_member:
        raise UsageError(
            f"train.devices_per_member is {devices_per_member}, which does not divide "
            f"the number of devices ({describe()})."
        )
    return Mesh(np.reshape(jax.devices(), (-1, devices_per_member)), ("members", "batch"))


def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Every host has the whole array, and gives its own devices their parts."""
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def get(arrays: Any) -> Any:
    """The whole of each array, on every host. A copy, since the next step reuses buffers."""
    if jax.process_count() > 1:
        arrays = multihost_utils.process_allgather(arrays, tiled=True)
    return jax.tree.map(np.array, jax.device_get(arrays))


def agree(value: int) -> int:
    """The largest of all hosts' values. It also makes them wait for each other."""
    if jax.process_count() == 1:
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())


def _silence_xla() -> None:
    """With AVX-512, XLA logs pages of false errors for each cached program (openxla/xla#44565).

    Real failures still raise. JAX_LOGGING_LEVEL=WARNING brings the log back.
    """
    level = jax.config.jax_logging_level  # type: ignore[attr-defined]
    if level in (None, "NOTSET") and os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        jax.config.update("jax_logging_level", "CRITICAL")
        jax.config.update("jax_logging_level", level)  # This restores Python's loggers alone.
