import os
import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"
SEARCH = [
    "--config=k_coverage:smoke",
    "--config.task.n=6",
    "--config.train.steps=200",
    "--config.train.eval_every=20",
    "--config.train.checkpoint_every=40",
]


@pytest.mark.slow
def test_a_search_that_is_killed_ends_bit_for_bit_like_an_unbroken_one(tmp_path):
    command = [sys.executable, SOAK, "--kills=2", f"--folder={tmp_path / 'soak'}", "--", *SEARCH]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    for name in ("metrics.parquet", "tables/thresholds.csv", "weights and optimizer states"):
        assert f"{name}: same" in done.stdout
