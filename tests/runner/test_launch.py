"""The scripts in launch/, against stand-ins for Python and nvidia-smi."""

import os
import subprocess
from pathlib import Path

import pytest

GPU = Path(__file__).parents[2] / "launch" / "gpu.sh"


@pytest.mark.parametrize(
    ("driver", "capabilities", "asked", "extra"),
    [
        ("580.65", "9.0", "", "cuda"),
        ("575.57", "9.0", "", "cuda12"),
        ("580.65", "9.0 7.0", "", "cuda12"),  # One is a V100.
        ("580.65", "9.0", "cuda12", "cuda12"),
    ],
)
def test_the_build_of_jax_suits_the_driver_and_every_gpu(
    tmp_path, driver, capabilities, asked, extra
):
    (tmp_path / "bin").mkdir()
    query = f'case $1 in *driver*) echo {driver};; *) printf "%s\\n" {capabilities};; esac'
    for name, script in {"python": 'echo "$@" >&2', "nvidia-smi": query}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    chosen = {"PATH": f"{tmp_path}/bin:{os.defpath}", "VENV": str(tmp_path), "CUDA": asked}
    done = subprocess.run([GPU, "--config=two_hop"], env=chosen, capture_output=True, text=True)
    install, sweep = done.stderr.splitlines()
    assert install.endswith(f"[{extra}]")
    assert sweep == "-m emergence_jax sweep --device gpu --config=two_hop"


# Stands for `python -m pip`. A package is a folder, named as pip names it.
PIP = """#!/bin/bash
cd "$VENV/lib/python3.11/site-packages"
case "$*" in
*uninstall*) for name in "${@:5}"; do rm -rf "${name//-/_}"-*; done ;;
*'[cuda12'*) mkdir -p jax_cuda12_{plugin,pjrt}-1.dist-info ;;
*) mkdir -p jax_cuda13_{plugin,pjrt}-1.dist-info ;;
esac
echo "$3" >&2
"""


def test_one_cuda_plugin_is_left_whatever_was_installed_before(tmp_path):
    packages = tmp_path / "lib" / "python3.11" / "site-packages"
    packages.mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python").write_text(PIP)
    (tmp_path / "bin" / "python").chmod(0o755)

    def install(extras):
        """What pip was asked to do, and the builds that are then there."""
        script, chosen = GPU.with_name("install.sh"), {"PATH": os.defpath, "VENV": str(tmp_path)}
        done = subprocess.run([script, extras], env=chosen, capture_output=True, text=True)
        return done.stderr.split(), {path.name.split("_")[1] for path in packages.iterdir()}

    assert install("cuda") == (["install"], {"cuda13"})
    assert install("cuda12,slurm") == (["uninstall", "install"], {"cuda12"})
    assert install("cuda") == (["uninstall", "install"], {"cuda13"})
    assert install("cuda") == ([], {"cuda13"})
    (packages / "jax_cuda12_plugin-1.dist-info").mkdir()  # As by hand.
    assert install("cuda") == (["uninstall", "install"], {"cuda13"})
    said, builds = install("cuda,cuda12")
    assert (said[0], builds) == ("error:", {"cuda13"})
