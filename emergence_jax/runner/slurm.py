"""A run's units as a Slurm job array, through submitit."""

import hashlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import atomic
from emergence_jax.store.folder import Folder
from emergence_jax.store.run import Run

# With their defaults. `time` is in minutes, and the warning comes `signal_delay_s` before it.
_NUMBERS = {"time": 240, "signal_delay_s": 120, "array_parallelism": 256, "requeues": 50}
_RESERVED = ("array", "output", "error", "signal", "no_requeue", "chdir", "wrap")
_TIME = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):00")
_EARLY = 60  # Seconds by which Slurm may send its warning before it is due.


@dataclass(frozen=True)
class Request:
    """What each task of the array asks of Slurm."""

    numbers: dict[str, int]
    options: dict[str, str | bool]  # Of sbatch, with underscores for hyphens.
    setup: list[str]  # Shell lines that run before the task.

    @classmethod
    def parse(cls, words: Sequence[str], device: str | None, distributed: bool) -> "Request":
        request = cls(dict(_NUMBERS), {}, [])
        given: dict[str, str] = {}
        for word in words:
            key, equals, value = word.partition("=")
            key = key.replace("-", "_")
            if not re.fullmatch(r"[a-z][a-z_]+", key) or "\n" in value or (equals and not value):
                raise UsageError(f"--slurm {word!r} is not KEY=VALUE, as in partition=gpu.")
            if key in _RESERVED:
                raise UsageError(f"--slurm sets {key} itself. Leave it out.")
            if key != "setup" and given.get(key, word) != word:  # As over a script's default.
                print(f"note: --slurm {word} replaces {given[key]}.", file=sys.stderr)
            given[key] = word
            if key in _NUMBERS:
                request.numbers[key] = _number(key, value)
            elif key == "setup":
                request.setup.append(value)
            else:
                request.options[key] = value or True
        if device == "gpu" and not request.has_gpus:
            request.options["gpus_per_node"] = request.options.get("ntasks_per_node", "1")
        if distributed and request.has_gpus:
            request._give_each_gpu_a_process()
        request._check(distributed)
        return request

    @property
    def has_gpus(self) -> bool:
        counted = (v for k, v in self.options.items() if k.startswith("gpus"))
        return any(v != "0" for v in counted) or "gpu" in str(self.options.get("gres"))

    def _give_each_gpu_a_process(self) -> None:
        """Under Slurm, JAX gives a process the one GPU of its node that has its local number."""
        asked = (
            f"gpu:{self.options['gpus_per_node']}"
            if "gpus_per_node" in self.options
            else str(self.options.get("gres"))
        )
        found = re.search(r"\bgpu(?::[^:,]*[^:,\d][^:,]*)?(?::(\d+))?(?=,|$)", asked)
        others = self.options.keys() & {"gpus", "gpus_per_task", "gpus_per_socket", "ntasks"}
        if others or not found:
            raise UsageError(
                "With --distributed, ask for GPUs as in --slurm nodes=2 gpus_per_node=8"
                f"{', without ' + min(others) if others else ''}."
            )
        gpus = found[1] or "1"
        if (tasks := self.options.setdefault("ntasks_per_node", gpus)) != gpus:
            raise UsageError(
                f"--slurm gives a node {gpus} GPU(s) and ntasks_per_node={tasks}, but each process "
                "uses exactly one GPU. Leave ntasks_per_node out."
            )

    def _check(self, distributed: bool) -> None:
        minutes, delay = self.numbers["time"], self.numbers["signal_delay_s"]
        if 60 * minutes <= delay + _EARLY:
            raise UsageError(
                f"--slurm time={minutes} leaves no time to train, since a task stops up to "
                f"{delay + _EARLY} s before its limit. Raise time, or lower signal_delay_s."
            )
        for key in ("nodes", "ntasks", "ntasks_per_node"):
            if self.options.get(key, "1") != "1" and not distributed:
                raise UsageError(
                    f"--slurm {key}={self.options[key]} gives each unit several processes. Add "
                    "--distributed to join them, or use --units to train side by side."
                )


def require() -> None:
    """Refuses a machine that cannot submit."""
    for command in ("sbatch", "srun", "scontrol", "squeue"):
        if not shutil.which(command):
            raise UsageError(
                f"--slurm needs Slurm, but there is no {command} on the PATH. Run this on a "
                "cluster's login node, or leave the flag out."
            )
    if not importlib.util.find_spec("submitit"):
        raise UsageError("--slurm needs submitit. Install the extra [slurm].")
    if "UP" not in (answer := _ask("scontrol", "ping")).split():
        raise UsageError(
            f"--slurm needs Slurm, but `scontrol ping` finds no controller: {answer}\n"
            "Run this on a cluster's login node, or leave the flag out."
        )


def check_path(run: Path) -> None:
    """The logs lie beside the run, and sbatch reads the name of a log as a pattern."""
    if special := re.search(r"[%\\\n]", str(run)):
        raise UsageError(
            f"Slurm cannot write its logs beside {run}, since it reads {special[0]!r} in a path as "
            "syntax. Give another --workdir."
        )


def unfinished(run: Path, units: Sequence[int]) -> list[int]:
    opened = Run(run)
    done = {name for name, c in opened.chains.items() if c.finished == opened.header["revision"]}
    return [unit for unit in units if not opened.folder.plan[unit].keys() <= done]


def snapshot(run: Path, config: Path) -> Path:
    """A copy of a config for the tasks to take its classes from, so that the file may be edited."""
    text = config.read_bytes()
    copy = _beside(run) / f"{config.stem}-{hashlib.sha256(text).hexdigest()[:8]}.py"
    with atomic(copy) as scratch:
        scratch.write_bytes(text)
    return copy


def _beside(run: Path) -> Path:
    """Not in the run: submitit pickles, and nothing in a run is code."""
    return run.with_name(f"{run.name}.slurm")


def submit(run: Path, arguments: Sequence[str], units: Sequence[int], request: Request) -> str:
    """Has each unit run `emergence ARGUMENTS --unit I`, and gives the text that says so."""
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    logs = _beside(run)
    numbers = dict(request.numbers)
    executor = submitit.SlurmExecutor(logs, max_num_timeout=numbers.pop("requeues"))
    executor.update_parameters(
        **numbers,
        job_name=Folder.open(run).header["name"],
        setup=request.setup,
        wckey=None,
        stderr_to_stdout=True,
        srun_args=_srun_arguments(request),
        additional_parameters={"requeue": True} | request.options,
    )
    try:
        jobs = executor.map_array(_Task(), [[*arguments, f"--unit={unit}"] for unit in units])
    except (FailedJobError, FailedSubmissionError) as error:
        raise UsageError(
            f"Slurm refused the job, so nothing runs. Mend --slurm and submit again.\n{error}"
        ) from None
    number = jobs[0].job_id.partition("_")[0]
    return f"Submitted {len(units):,} unit(s) as Slurm job {number}. Logs: {logs}"


def _srun_arguments(request: Request) -> list[str]:
    """Some versions of srun do not inherit this from sbatch, and would give a task one core."""
    cores = request.options.get("cpus_per_task")
    return [f"--cpus-per-task={cores}"] if cores else []


class _Task:
    """Runs on a node. The sweep is a child process, so that this one can wait for its save."""

    def __call__(self, arguments: Sequence[str]) -> None:
        import submitit

        job = submitit.JobEnvironment()
        warning = signal.Signals[f"SIG{job.USR_SIG}"]
        # The child inherits this. Some clusters signal every process of a task.
        requeue: Any = signal.signal(warning, signal.SIG_IGN)
        sweep = subprocess.Popen([sys.executable, "-m", "emergence_jax", *arguments])
        received = set()

        def stop(number: int, _: object) -> None:
            received.add(number)
            sweep.terminate()

        signal.signal(warning, stop)
        signal.signal(signal.SIGTERM, stop)
        code = sweep.wait()
        if code in (128 + signal.SIGTERM, -signal.SIGTERM):
            if job.global_rank:  # Under KillOnBadExit, a failure would end rank 0, which requeues.
                sys.exit(0)
            # Cancelling and pre-empting both send SIGTERM. Only the second leaves the job running.
            state = _ask("squeue", "--noheader", "--format=%T", f"--jobs={job.job_id}")
            if warning in received or state in ("RUNNING", "SIGNALING", "STOPPED"):
                requeue(warning, None)
        if code:
            sys.exit(code if code > 0 else 128 - code)

    def checkpoint(self, arguments: Sequence[str]) -> Any:
        """What submitit requeues: the same command, since the run folder holds all state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, arguments)


def _number(key: str, text: str) -> int:
    if key == "time" and (clock := _TIME.fullmatch(text)):
        days, hours, minutes = (int(part or 0) for part in clock.groups())
        return (24 * days + hours) * 60 + minutes
    least = 0 if key == "requeues" else 1
    if not text.isdecimal() or int(text) < least:
        kind = "minutes or [DAYS-]HH:MM:00" if key == "time" else f"a whole number from {least}"
        raise UsageError(f"--slurm {key} is {text!r}. Give {kind}.")
    return int(text)


def _ask(*command: str) -> str:
    # A user's SQUEUE_* settings could hide the job.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=15, env=environment)
    except subprocess.TimeoutExpired:
        return "no answer in 15 s"
    return (done.stdout or done.stderr).strip()
