#!/usr/bin/env bash
# On a machine with NVIDIA GPUs: installs into .venv if need be, then sweeps on all of them.
#
#   launch/gpu.sh --config k_coverage:paper
#
# CUDA_VISIBLE_DEVICES chooses GPUs. EXTRAS=tensorboard,wandb installs more extras.
set -euo pipefail

if ! driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null); then
    echo "error: nvidia-smi finds no GPU. Install NVIDIA's driver, or use launch/sweep.py." >&2
    exit 2
fi
extra=cuda
((${driver%%.*} >= 580)) || extra=cuda12 # CUDA 13 needs driver 580.

python=$("$(dirname "$0")/install.sh" "$extra")
exec "$python" -m emergence_jax sweep --device gpu "$@"
