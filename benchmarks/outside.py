"""Checks a settled run from outside, with fresh members that its search never chose.

    python -m benchmarks.outside runs/k_coverage-plain runs/outside

At each size, one pair trains for four times the settled steps, and one at twice the width. Each
member is slid to a threshold along the response that the run has measured.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from emergence_jax import Run, run_sweep
from emergence_jax.analysis.findings import analyse
from emergence_jax.config.stored import stored_source
from emergence_jax.experiment.experiment import OF_A_MEMBER
from emergence_jax.experiment.recipe import TUNED, WIDTH
from emergence_jax.theory.power_law import fit_power_law
from emergence_jax.theory.response import margins

SEEDS, AIM = [1001, 1002], 0.95  # They train at this share of the threshold.


def check(run: Run, workdir: Path, kinds: list[str]) -> None:
    (answer,) = analyse(run).answers
    question, (axis,) = answer.question, answer.question.against
    stored = stored_source(run.folder, {}).values
    shared = {path: v for path, v in stored.items() if path.startswith(OF_A_MEMBER)}
    slopes = answer.sources["model"].groupby(axis)["slope"].first()
    for kind in kinds:
        rows = []
        for size in answer.sizes:
            settings = shared | {path: size[path] for path in TUNED if path in size}
            settings |= {axis: size[axis], question.of: round(AIM * size["value"]), "seeds": SEEDS}
            settings["train.steps"] = size["steps"] * (4 if kind == "steps" else 1)
            settings[WIDTH] *= 2 if kind == "width" else 1
            scores = run_sweep(settings, workdir / f"{kind}-{size[axis]}").members[question.metric]
            margin = margins(scores, question.level, question.falls, answer.probes["score"])
            needed = settings[question.of] * np.exp(-margin / slopes[size[axis]])
            moved = np.exp(np.log(needed).mean()) / size["value"] - 1
            print(
                f"{kind}, {axis} = {size[axis]}: {moved:+.1%}, from {scores.round(3).tolist()}",
                flush=True,
            )
            rows += [(size[axis], value) for value in needed]
        table = pd.DataFrame(rows)
        print(
            f"{kind}: the exponent is {fit_power_law(table[0], table[1]).estimate:.2f}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--only", choices=("steps", "width"))
    arguments = parser.parse_args()
    kinds = [arguments.only] if arguments.only else ["steps", "width"]
    check(Run(arguments.run), arguments.workdir, kinds)
