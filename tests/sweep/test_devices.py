import os
import subprocess
import sys

SCRIPT = """
import logging, jax
from emergence_jax.sweep import devices
devices.start()
jax.jit(lambda x: x * 2)(1.0).block_until_ready()
logging.getLogger("jax").warning("still heard")
"""


def test_a_cached_program_loads_without_noise(tmp_path):
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        command = [sys.executable, "-c", SCRIPT]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert done.stderr == "still heard\n"
        assert any(tmp_path.iterdir())
