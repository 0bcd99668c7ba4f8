"""Run or resume an experiment, fit it, and write its report.

Any setting can be changed with --config.KEY=VALUE. A comma list makes it an axis, as in
--config.optimizer.learning_rate=1e-3,3e-3. Seeds are a list: 0,1,2 or 0..63.
"""

import argparse
from pathlib import Path

from emergence_jax.cli import training

EXAMPLE = "emergence sweep --config k_coverage:smoke --config.seeds=0..3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a file or a shipped name; may end in :smoke or :paper")
    add("--workdir", type=Path, help="the run's folder (default: runs/<config>-<size>)")
    training.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from emergence_jax.config import source
    from emergence_jax.runner.launch import run_path

    path = run_path(args.workdir, args.config)
    return training.run(args, lambda: source.read(args.config), path)
