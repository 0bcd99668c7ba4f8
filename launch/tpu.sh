#!/usr/bin/env bash
# On a TPU VM: installs into .venv if need be, then sweeps on all of its chips.
#
#   launch/tpu.sh --config k_coverage:paper
#
# On a pod, run it on every worker with --distributed and a --workdir on a disk that they share.
set -euo pipefail

python=$("$(dirname "$0")/install.sh" tpu)
exec "$python" -m emergence_jax sweep --device tpu "$@"
