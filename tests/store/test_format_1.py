"""A stored run must open and resume in every later release. Never make this folder again.

It was written by `emergence sweep --config two_hop:smoke --config.train.steps=40`.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny

from emergence_jax import Run, UsageError, load_weights

STORED = Path(__file__).parent / "format_1"


def test_it_opens_whole():
    run = Run(STORED)
    assert (run.header["format_version"], run.finished) == (1, True)
    written = pd.read_csv(STORED / "members.csv")
    pd.testing.assert_frame_equal(run.members, written, check_dtype=False)
    member = tiny.members()[1]
    params, train = load_weights(STORED, member.id), member.task.training_set(1)
    answers = member.network.apply({"params": params}, train[:, :3])[:, -1].argmax(-1)
    assert np.mean(answers == train[:, -1]) == pytest.approx(written["train_accuracy"][1])


def test_a_run_without_a_report_says_how_to_get_its_summary(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json"))
    assert Run(STORED).summary["finished"]
    with pytest.raises(UsageError, match="emergence report"):
        Run(copy).summary  # noqa: B018


def test_it_resumes_as_a_new_run_would_go_on(tmp_path):
    resumed = tiny.trained(shutil.copytree(STORED, tmp_path / "old"), "train.steps=60")
    new = tiny.trained(tmp_path / "new", "train.steps=60")
    assert all("moved from" in note for note in resumed.notes)  # To another JAX, at most.
    pd.testing.assert_frame_equal(resumed.curves("loss"), new.curves("loss"), rtol=1e-4)
