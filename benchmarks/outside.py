"""Checks a settled run from outside, with fresh members that its search never chose.

    python -m benchmarks.outside runs/k_coverage-plain runs/outside

At each size, fresh members train for four times the settled steps, and others at twice the width.
Each is slid to a threshold along the response that the run has measured. It resumes.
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

AIM, FIRST_SEED = 0.95, 1001  # They train at this share of the threshold.


def needed(run: Run, workdir: Path, kind: str, seeds: int, sizes: list[int]) -> pd.DataFrame:
    """Each fresh member's threshold, beside the run's."""
    (answer,) = analyse(run).answers
    question, (axis,), rows = answer.question, answer.question.against, []
    stored = stored_source(run.folder, {}).values
    shared = {path: v for path, v in stored.items() if path.startswith(OF_A_MEMBER)}
    slopes = answer.sources["model"].groupby(axis)["slope"].first()
    for size in (size for size in answer.sizes if not sizes or size[axis] in sizes):
        settings = shared | {path: size[path] for path in TUNED if path in size}
        settings |= {axis: size[axis], question.of: round(AIM * size["value"])}
        settings["seeds"] = list(range(FIRST_SEED, FIRST_SEED + seeds))
        settings["train.steps"] = size["steps"] * (4 if kind == "steps" else 1)
        settings[WIDTH] *= 2 if kind == "width" else 1
        scores = run_sweep(settings, workdir / f"{kind}-{size[axis]}").members[question.metric]
        margin = margins(scores, question.level, question.falls, answer.probes["score"])
        slope = slopes.fillna(slopes.median())[size[axis]]
        for score, value in zip(
            scores, settings[question.of] * np.exp(-margin / slope), strict=True
        ):
            rows.append({"size": size[axis], "score": score, "needs": value, "run": size["value"]})
    return pd.DataFrame(rows).eval("moved = needs / run - 1")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--kind", action="append", choices=("steps", "width"))
    parser.add_argument("--size", action="append", type=int, default=[])
    parser.add_argument("--seeds", type=int, default=2, help="members at each size")
    given = parser.parse_args()
    for kind in given.kind or ("steps", "width"):
        table = needed(Run(given.run), given.workdir, kind, given.seeds, given.size)
        print(f"More {kind}:\n{table.round(3).to_string(index=False)}")
        if table["size"].nunique() > 1:
            print(f"exponent {fit_power_law(table['size'], table['needs']).estimate:.2f}")
