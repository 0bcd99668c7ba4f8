import os

# Before JAX loads: no probing for accelerators, and two devices so that every test is sharded.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
