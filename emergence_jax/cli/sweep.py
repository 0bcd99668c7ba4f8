"""Run or resume a study, fit it, and write its report.

Any setting can be changed with --config.KEY=VALUE. A comma list makes it an axis, as in
--config.optimizer.learning_rate=1e-3,3e-3. Seeds are a list: 0,1,2 or 0..63.
"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emergence_jax.errors import UsageError

if TYPE_CHECKING:
    from emergence_jax.runner.job import Job
    from emergence_jax.runner.slurm import Request

EXAMPLE = "emergence sweep --config k_coverage:smoke --config.seeds=0..3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a file or a shipped name; may end in :smoke or :paper")
    add("--workdir", type=Path, help="the run's folder (default: runs/<config>-<size>)")
    add("--dry-run", action="store_true", help="show members, cohorts, memory, disk and time")
    add("--device", choices=("cpu", "gpu", "tpu"), help="stop unless JAX runs on this")
    add("--evaluate-saved", action="store_true", help="add new metrics to the saved steps")
    add("--track", metavar="NAMES", help="also send metrics to tensorboard, wandb or both")
    add = parser.add_argument_group("several processes").add_argument
    add("--units", type=int, metavar="COUNT", help="split new chains into this many units")
    add("--unit", type=int, action="append", metavar="INDEX", help="run only this unit")
    add(
        "--slurm",
        nargs="*",
        action="extend",
        metavar="KEY=VALUE",
        help="submit the units as a job array, with sbatch's options: partition=gpu time=120",
    )
    add("--distributed", action="store_true", help="join the hosts of a TPU pod or a Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="join hosts that are named by hand")
    add("--hosts", type=int, metavar="COUNT", help="with --coordinator: how many there are")
    add("--host", type=int, metavar="INDEX", help="with --coordinator: which this is")


def run(args: argparse.Namespace) -> int:
    if args.units is not None and args.units < 1:
        raise UsageError(f"--units must be at least 1, not {args.units}.")
    hosts, request, tracked = _hosts(args), _slurm_request(args), _trackers(args)

    from emergence_jax.config import source
    from emergence_jax.config.values import Flag
    from emergence_jax.runner import dry_run
    from emergence_jax.runner.job import Job, is_disk_full
    from emergence_jax.sweep import devices

    if request:  # A login node only plans. What counts is the device that the tasks will have.
        devices.start_on_cpu()
        accelerated = _task_device(args, request) != "cpu"
    else:
        devices.start(args.device, hosts)
        accelerated = not devices.on_cpu()
    flags = {path: Flag(text) for path, text in args.overrides.items()}
    config = source.read(args.config)
    job = Job.check(config, flags, args.workdir, accelerated, every_seed=not args.dry_run)
    if args.dry_run:
        print(dry_run.describe(job))
        return 0
    resume = f"To resume, run:\n  emergence {shlex.join(args.argv)}"
    try:
        print(_submit(job, args, request) if request else _train(job, args, tracked), end="")
    except KeyboardInterrupt as stop:
        print(f"Stopped. {resume}", file=sys.stderr)
        return getattr(stop, "exit_code", 130)
    except Exception as error:
        if is_disk_full(error):
            raise UsageError(
                f"The disk of {job.path} is full. The run is whole up to its last save. Free some "
                f"space. {resume}"
            ) from None
        raise
    return 0


def _train(job: "Job", args: argparse.Namespace, tracked: list[str]) -> str:
    import jax

    from emergence_jax.runner.trackers import tracking

    job.plan(args.units)
    with tracking(job.path, args.unit, tracked if jax.process_index() == 0 else []):
        job.train(args.unit, args.evaluate_saved)
        return job.publish()


def _submit(job: "Job", args: argparse.Namespace, request: "Request") -> str:
    from emergence_jax.runner import slurm

    device = _task_device(args, request)
    job.plan(args.units, hardware=f"Slurm tasks on {device.upper()}s")
    units = job.units(args.unit)
    if not (args.evaluate_saved or args.track):
        units = slurm.unfinished(job.path, units)
    if not units:
        return job.publish()
    task = ["sweep", f"--config={args.config}", f"--workdir={job.path}"]
    task += [f"--config.{path}={text}" for path, text in args.overrides.items()]
    task += [f"--device={device}"] * (device != "cpu" or bool(args.device))
    task += [f"--track={args.track}"] * bool(args.track)
    task += ["--evaluate-saved"] * args.evaluate_saved + ["--distributed"] * args.distributed
    submitted = slurm.submit(job.path, task, units, request)
    return f"{submitted}\nTo watch it, run:\n  emergence status {shlex.quote(str(job.path))}\n"


def _task_device(args: argparse.Namespace, request: "Request") -> str:
    return args.device or ("gpu" if request.has_gpus else "cpu")


def _slurm_request(args: argparse.Namespace) -> "Request | None":
    if args.slurm is None:
        return None
    from emergence_jax.runner import slurm

    if args.coordinator:
        raise UsageError("--slurm chooses the hosts. Use --distributed in place of --coordinator.")
    request = slurm.Request.parse(args.slurm, args.device, args.distributed)
    slurm.require()
    return request


def _trackers(args: argparse.Namespace) -> list[str]:
    if args.track is None:
        return []
    from emergence_jax.runner import trackers

    return trackers.require(args.track)


def _hosts(args: argparse.Namespace) -> dict[str, Any] | None:
    by_hand = args.coordinator, args.hosts, args.host
    if by_hand == (None, None, None):
        return {} if args.distributed else None
    if None in by_hand or not 0 <= args.host < args.hosts:
        raise UsageError(
            "--coordinator, --hosts and --host go together, and --host counts from 0 to one "
            "below --hosts."
        )
    name, _, port = args.coordinator.rpartition(":")
    if not name or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise UsageError(f"--coordinator is {args.coordinator!r}. Give host 0's HOST:PORT.")
    names = "coordinator_address", "num_processes", "process_id"
    hosts = dict(zip(names, by_hand, strict=True)) | {"cluster_detection_method": "deactivate"}
    if name in ("127.0.0.1", "localhost", "[::1]"):  # JAX would listen on every interface.
        hosts["coordinator_bind_address"] = args.coordinator
    return hosts
