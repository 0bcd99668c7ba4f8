"""The doctor's checks, and its report as data and as text."""

import math
import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax

from emergence_jax.doctor import operations, training
from emergence_jax.ops.forms import OPERATIONS, VARIABLE, Hardware, hardware, tuned_for
from emergence_jax.sweep import devices, pace

Report = dict[str, Any]  # As `emergence doctor --json` prints it.
Error = Callable[[str], float]  # By the precision, how far a result is from its reference.


def examine() -> Report:
    """Runs every check. If all are right, it stores the speed of training for later plans."""
    devices.start()
    precisions = list(dict.fromkeys(["float32", devices.best_precision()]))
    subjects: list[tuple[str, Error, dict[str, float]]] = [
        *((op.name, partial(operations.error, op), operations.tolerances(op)) for op in OPERATIONS),
        ("training", training.error, training.TOLERANCE),
    ]
    checks = [
        _check(name, error, tolerances, precision)
        for name, error, tolerances in subjects
        for precision in precisions
    ]
    right = all(check["right"] for check in checks)
    machine = {
        "backend": " ".join(jax.devices()[0].client.platform_version.split()),
        "python": platform.python_version(),
        "system": platform.platform(),
        "auto_precision": precisions[-1],
    }
    return {
        "right": right,
        "setup": pace.setup() | machine,
        "checks": checks,
        "speed": [_speed(precision) for precision in precisions] if right else [],
    }


def as_text(report: Report) -> str:
    return "\n".join(_lines(report))


def _check(name: str, error: Error, tolerances: dict[str, float], precision: str) -> Report:
    found, crash = _attempt(error, precision)
    right = found <= tolerances[precision]
    return {
        "name": name,
        "precision": precision,
        "right": right,
        "error": found if math.isfinite(found) else None,
        "tolerance": tolerances[precision],
        "crash": crash,
        "avoided_by": None if right else _remedy(error, tolerances, precision),
    }


def _attempt(error: Error, precision: str) -> tuple[float, str | None]:
    """A form that a new device cannot compile is a finding too."""
    try:
        return error(precision), None
    except Exception as crash:
        return math.nan, f"{type(crash).__name__}: {crash}".splitlines()[0]


def _remedy(error: Error, tolerances: dict[str, float], precision: str) -> str | None:
    """The cheapest setting under which the same check passes."""
    if precision != "float32" and _attempt(error, "float32")[0] <= tolerances["float32"]:
        return "--config.train.precision=float32"
    with tuned_for(Hardware.ANY):
        if _attempt(error, precision)[0] <= tolerances[precision]:
            return f"{VARIABLE}={Hardware.ANY}"
    return None if devices.on_cpu() else "JAX_PLATFORMS=cpu"


def _speed(precision: str) -> Report:
    trained = training.train(precision, hardware())
    cost = pace.step_cost(trained.member, trained.lanes) * jax.device_count()
    speed = {
        "precision": precision,
        "members": len(trained.losses),
        "step_seconds": trained.step_seconds,
        "planned_step_seconds": cost * pace.assumed(precision),
    }
    try:
        return speed | {"stored": str(pace.store(precision, trained.step_seconds / cost))}
    except OSError as error:
        return speed | {"not_stored": str(error)}


def _lines(report: Report) -> Iterator[str]:
    yield from (f"{name}: {value}" for name, value in report["setup"].items() if value)
    yield f"\n{'check':20}{'precision':11}{'error':>8}{'allowed':>9}"
    for check in report["checks"]:
        error = "NaN" if check["error"] is None else f"{check['error']:.0e}"
        verdict = "ok" if check["right"] else f"WRONG {check['crash'] or ''}".rstrip()
        numbers = f"{error:>8}{check['tolerance']:9.0e}"
        yield f"{check['name']:20}{check['precision']:11}{numbers}  {verdict}"
    yield ""
    for speed in report["speed"]:
        yield (
            f"A step of {speed['members']} small members in {speed['precision']} takes "
            f"{1e3 * speed['step_seconds']:.2f} ms. The plan, without this measurement, says "
            f"{1e3 * speed['planned_step_seconds']:.2f} ms."
        )
        if "stored" in speed:
            yield f"--dry-run and the progress bar now use it. It is kept in {speed['stored']}."
        else:
            yield f"It could not be kept: {speed['not_stored']}. Set XDG_CACHE_HOME to a folder."
    for check in (check for check in report["checks"] if not check["right"]):
        remedy = check["avoided_by"]
        mend = f"To avoid it, use {remedy}" if remedy else "Try another version of jax and jaxlib."
        yield f"{check['name']} is wrong in {check['precision']}. {mend}"
    yield "All is right." if report["right"] else "Please report this, with the output of --json."
