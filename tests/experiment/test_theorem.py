import json

import pandas as pd
import pytest
from report.figure_checks import assert_readable

from emergence_jax import figures
from emergence_jax.cli import main
from emergence_jax.theory.coverage.theorem import connection_sizes


def test_reports_both_exponents_for_each_k(tmp_path):
    sweep = [
        "sweep",
        "--config",
        "theorem:smoke",
        "--workdir",
        str(tmp_path),
        "--config.task.max_k=2",
    ]
    assert main(sweep) == 0
    sizes = pd.read_csv(tmp_path / "tables" / "thresholds.csv").query("n == 17 and seed == 1")
    assert sizes["n_req"].tolist() == connection_sizes(17, [1, 2], 1)
    fits = json.loads((tmp_path / "summary.json").read_text())["fits"]
    slope = {fit["name"]: fit["exponent"] for fit in fits}
    for k in (1, 2):  # Around n = 17, ln n grows as n^(1 / ln 17).
        gap = slope[f"evidence_k{k}"] - slope[f"evidence_k{k}_without_logarithm"]
        assert gap == pytest.approx(0.5 / k / 2.83, rel=0.02)
    assert_readable(figures(tmp_path)["thresholds"])
