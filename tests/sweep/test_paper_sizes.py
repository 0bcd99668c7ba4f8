"""Every config resolves at every size. Paper sizes lower for accelerators, which proves no more."""

import re
from pathlib import Path

import jax
import pytest
import tiny

from emergence_jax.config.source import SIZES, shipped
from emergence_jax.ops.forms import Hardware
from emergence_jax.settings import with_values
from emergence_jax.sweep import devices, planning
from emergence_jax.sweep.footprint import footprint, parameters
from emergence_jax.sweep.packs import build_data
from emergence_jax.sweep.program import Program, Shape

GIGABYTES = 80
COUNTRIES = Path(__file__).parents[2] / "examples" / "countries"
NEEDED = {"table": f"task.train={COUNTRIES}_train.csv task.test={COUNTRIES}_test.csv"}


@pytest.mark.parametrize("name", shipped())
def test_every_size_of_a_shipped_config_resolves(name):
    assert all(tiny.resolved(NEEDED.get(name, ""), f"{name}:{size}").points for size in SIZES)


@pytest.mark.parametrize(
    "name",
    [
        name if name == "k_coverage" else pytest.param(name, marks=pytest.mark.slow)
        for name in shipped()
    ],
)
def test_the_paper_size_fits_80_gb_and_lowers_for_cuda_and_tpu(name):
    points = tiny.resolved(f"seeds=0 {NEEDED.get(name, '')}", f"{name}:paper").points
    last_of_case = {point.labels.get("case"): point for point in points}.values()
    members = [m for point in last_of_case for m in point.preview()[:1]]
    if not members:
        pytest.skip("it trains nothing")
    members = [with_values(member, {"train.precision": "bfloat16"}) for member in members]
    largest = {type(m.model): m for m in sorted(members, key=parameters)}
    for member in largest.values():
        # JAX takes three quarters of a GPU's memory.
        assert footprint(member).per_device < planning.USABLE * 0.75 * GIGABYTES * 2**30
        # Blocks are all alike, and tracing dozens is slow.
        lower(with_values(member, {"model.layers": min(member.model.layers, 2)}))


def lower(member):
    program, width = Program(member, devices.mesh(1)), 2 * jax.device_count()
    program.hardware = Hardware.ACCELERATOR
    traced = program.traced("train", Shape.of(build_data([member])[0], width, stride=10))
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.dot_general" in text
        assert "bf16" in text
        assert not re.search(r'stablehlo.scatter".*\n.*tensor<(f32|bf16)>', text)
