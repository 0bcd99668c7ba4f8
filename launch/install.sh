#!/usr/bin/env bash
# Installs this checkout with the extras $1 and $EXTRAS, once, and prints its Python's path.
# VENV says where (default: .venv), and PYTHON which Python makes it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
extras=$1${EXTRAS:+,$EXTRAS}
installed="$venv/installed-$extras"

case ,$extras, in
*,cuda,*cuda12,* | *,cuda12,*cuda,*)
    echo "error: the extras $extras name two builds of CUDA. Choose one with CUDA, not EXTRAS." >&2
    exit 2
    ;;
*,cuda,*) other=12 ;;
*,cuda12,*) other=13 ;;
*) other= ;;
esac
# Of two CUDA plugins JAX takes either. The three libraries have the same files in both builds, so
# both go, and the install below brings back the right ones.
if [[ $other ]] && compgen -G "$venv/lib/python*/site-packages/jax_cuda${other}_*" >/dev/null; then
    rm -f "$venv"/installed-*
    "$venv/bin/python" -m pip uninstall --yes "jax-cuda$other"-{plugin,pjrt} \
        nvidia-{cudnn,nccl,nvshmem}-cu{12,13} >&2
fi

if [[ ! $installed -nt $root/pyproject.toml ]]; then
    [[ -x $venv/bin/python ]] || "${PYTHON:-python3}" -m venv "$venv" >&2
    "$venv/bin/python" -m pip install --editable "${root}[$extras]" >&2
    touch "$installed"
fi
echo "$venv/bin/python"
