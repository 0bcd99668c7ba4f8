"""The smallest sweep. Tests that keep its shapes share one compilation."""

import subprocess
import sys

import jax
import numpy as np
import pandas as pd

from emergence_jax.cli import main
from emergence_jax.config import source
from emergence_jax.config.sweep import resolve
from emergence_jax.config.values import Flag
from emergence_jax.store.run import Run
from emergence_jax.sweep import cohort, devices
from emergence_jax.sweep.packs import Pack
from emergence_jax.sweep.program import Shape, program_for

CONFIG = "two_hop:smoke"
THREE = "seeds=0..2"


def flags_of(settings):
    return dict(word.split("=", 1) for word in settings.split())


def resolved(settings="", config=CONFIG):
    flags = {path: Flag(text) for path, text in flags_of(settings).items()}
    return resolve(source.read(config), flags, "float32")


def members(settings="", config=CONFIG):
    return [point.experiment.member(point.seed) for point in resolved(settings, config).points]


def arguments(folder, settings="", config=CONFIG):
    flags = [f"--config.{path}={text}" for path, text in flags_of(settings).items()]
    return ["sweep", "--config", str(config), "--workdir", str(folder), *flags]


def sweep(folder, settings="", *more, config=CONFIG):
    """Runs the command in this process, and gives its exit code."""
    return main([*arguments(folder, settings, config), *more])


def trained(folder, settings="", *more, config=CONFIG):
    assert sweep(folder, settings, *more, config=config) == 0
    return Run(folder)


def watch(monkeypatch, see):
    """Calls `see(step, members, packs)` before each compiled call."""
    earlier = cohort.before_updates
    monkeypatch.setattr(cohort, "before_updates", lambda *call: (earlier(*call), see(*call)))


def once_at(monkeypatch, step, action):
    """Calls `action` just before the first update after `step`."""
    pending = [action]
    watch(monkeypatch, lambda now, *_: now == step and pending and pending.pop()())


def briefly_trained(members, data, steps):
    """The metrics of each member after so many updates, with no run folder."""
    program = program_for(members[0])
    shape = Shape.of(data[0], len(members) * jax.device_count())
    pack = Pack.place(program, shape, members, data, program.initial(members))
    span = devices.put(np.array([0, steps], np.int32), program.everywhere)
    pack.train(program.compile("train", shape).result(), span)
    return pack.fetch(pack.seen)


def in_new_process(argv, **options):
    command = [sys.executable, "-m", "emergence_jax", *argv]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_metrics(one, other, **tolerance):
    first, second = (run.metrics.astype({"member": str, "metric": str}) for run in (one, other))
    assert len(first)
    pd.testing.assert_frame_equal(first, second, check_exact=not tolerance, **tolerance)
