import os
from pathlib import Path

# Before JAX loads: no probing for accelerators, and two devices so that every test is sharded.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

# Compiling is most of the suite's time. Tests and their subprocesses share a cache of their own.
_CACHE = Path(__file__).parents[1] / ".xla_cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
if os.environ["JAX_PLATFORMS"] == "cpu":  # The programs are tiny, so less polish is quicker.
    _QUICK = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
    os.environ.setdefault("XLA_FLAGS", _QUICK)
