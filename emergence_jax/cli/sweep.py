"""Run or resume a study, fit it, and write its report.

Any setting can be changed with --config.KEY=VALUE. A comma list makes it an axis, as in
--config.optimizer.learning_rate=1e-3,3e-3. Seeds are a list: 0,1,2 or 0..63.
"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError

EXAMPLE = "emergence sweep --config k_coverage:smoke --config.seeds=0..3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a file or a shipped name; may end in :smoke or :paper")
    add("--workdir", type=Path, help="the run's folder (default: runs/<config>-<size>)")
    add("--dry-run", action="store_true", help="show members, cohorts, memory, disk and time")
    add("--device", choices=("cpu", "gpu", "tpu"), help="stop unless JAX runs on this")
    add("--evaluate-saved", action="store_true", help="add new metrics to the saved steps")
    add = parser.add_argument_group("several processes").add_argument
    add("--units", type=int, metavar="COUNT", help="split new chains into this many units")
    add("--unit", type=int, action="append", metavar="INDEX", help="run only this unit")
    add("--distributed", action="store_true", help="join the hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="join hosts that are named by hand")
    add("--hosts", type=int, metavar="COUNT", help="with --coordinator: how many there are")
    add("--host", type=int, metavar="INDEX", help="with --coordinator: which this is")


def run(args: argparse.Namespace) -> int:
    from emergence_jax.config import source
    from emergence_jax.config.values import Flag
    from emergence_jax.runner import dry_run
    from emergence_jax.runner.job import Job, is_disk_full
    from emergence_jax.sweep import devices

    if args.units is not None and args.units < 1:
        raise UsageError(f"--units must be at least 1, not {args.units}.")
    devices.start(args.device, _hosts(args))
    flags = {path: Flag(text) for path, text in args.overrides.items()}
    job = Job.check(source.read(args.config), flags, args.workdir, not devices.on_cpu())
    if args.dry_run:
        print(dry_run.describe(job))
        return 0
    resume = f"To resume, run:\n  emergence {shlex.join(args.argv)}"
    try:
        job.plan(args.units)
        job.train(args.unit, args.evaluate_saved)
        print(job.publish(), end="")
    except KeyboardInterrupt as stop:
        print(f"Stopped. {resume}", file=sys.stderr)
        return getattr(stop, "exit_code", 130)
    except Exception as error:
        if is_disk_full(error):
            raise UsageError(
                f"The disk of {job.path} is full. The run is whole up to its last save. Free some "
                f"space. {resume}"
            ) from None
        if isinstance(error, OSError) and error.filename:
            raise UsageError(f"{error.filename}: {error.strerror}. Check --workdir.") from None
        raise
    return 0


def _hosts(args: argparse.Namespace) -> dict[str, Any] | None:
    by_hand = args.coordinator, args.hosts, args.host
    if by_hand == (None, None, None):
        return {} if args.distributed else None
    if None in by_hand or not 0 <= args.host < args.hosts:
        raise UsageError(
            "--coordinator, --hosts and --host go together, and --host counts from 0 to one "
            "below --hosts."
        )
    names = "coordinator_address", "num_processes", "process_id"
    return dict(zip(names, by_hand, strict=True)) | {"cluster_detection_method": "deactivate"}
