"""The device tests and the benchmark on a GPU or a TPU, within ten minutes.

    python -m benchmarks.accelerator [--only NAME...] [--quick] [--out FILE]

Both sides multiply in bfloat16, and members run side by side. The baselines need a CUDA GPU. On a
CPU the same steps run as a rehearsal, in float32 and with two members a core.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import contests, results
from benchmarks.plan import Plan
from benchmarks.results import Section
from benchmarks.workers import Failure, worker

LIMIT = 570  # Seconds. What remains of ten minutes lets the last round end.
_PLATFORMS = {"cpu": "cpu", "gpu": "cuda", "tpu": "tpu"}


def device_tests(plan: Plan) -> Section:
    # The tests choose the CPU unless they are told otherwise, so the platform is named.
    platform = os.environ.get("JAX_PLATFORMS") or _PLATFORMS[plan.backend]
    platform = ",".join(dict.fromkeys([*platform.split(","), "cpu"]))  # The first is the default.
    environment = os.environ | {"JAX_PLATFORMS": platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-m", "pytest", "-m", "device", "-q", "--tb=short"]
    command += ["--continue-on-collection-errors", "-p", "no:cacheprovider"]
    log, root = plan.scratch / "tests.log", Path(__file__).parents[1]
    with log.open("w") as output:
        streams: Any = {"stdout": output, "stderr": subprocess.STDOUT}
        try:
            ran = subprocess.run(command, cwd=root, env=environment, timeout=plan.left, **streams)
            passed, verdict = ran.returncode == 0, ""
        except subprocess.TimeoutExpired:
            passed, verdict = False, "out of time"
    lines = log.read_text().splitlines() or ["no output"]
    print(*lines[-80:], sep="\n", file=sys.stderr, flush=True)
    verdict = verdict or lines[-1].strip("= ")
    text = f"`pytest -m device` with `JAX_PLATFORMS={platform}`: {verdict}."
    return Section(text, [("Device tests", verdict)], passed)


# Each section's share of the time that is left when it starts.
SECTIONS: dict[str, tuple[Callable[[Plan], Section], int]] = {
    "tests": (device_tests, 4),
    "two_hop_muon": (contests.two_hop_muon, 5),
    "language": (contests.language, 6),
    "two_hop": (contests.two_hop, 5),
    "unscrambling": (contests.unscrambling, 3),
}


def within_share(plan: Plan, name: str, chosen: list[str]) -> Section:
    later = [other for other in SECTIONS if other in chosen]
    shares = [SECTIONS[other][1] for other in later[later.index(name) :]]
    deadline = time.monotonic() + plan.left * shares[0] / sum(shares)
    return SECTIONS[name][0](dataclasses.replace(plan, deadline=deadline))


def main() -> int:
    flags = results.parser(__doc__, list(SECTIONS)).parse_args()
    deadline = time.monotonic() + LIMIT
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch), "any", wide=True, quick=flags.quick, deadline=deadline)
        try:
            with worker(plan, "product") as process:  # This process must not hold the device.
                backend, devices = process.call("product.describe", deadline=deadline)
        except Failure as failure:
            sys.exit(f"JAX did not start: {failure}")
        precision = "float32" if backend == "cpu" else "bfloat16"
        plan = dataclasses.replace(plan, backend=backend, precision=precision)
        title = f"Speed on {devices}" + " (no accelerator was found)" * (backend == "cpu")
        sections = {name: partial(within_share, plan, name, flags.only) for name in SECTIONS}
        return results.publish(title, sections, flags)


if __name__ == "__main__":
    sys.exit(main())
