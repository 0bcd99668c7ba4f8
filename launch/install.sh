#!/usr/bin/env bash
# Installs this checkout with the extras $1 and $EXTRAS, once, and prints its Python's path.
# VENV says where (default: .venv), and PYTHON which Python makes it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
extras=$1${EXTRAS:+,$EXTRAS}
installed="$venv/installed-$extras"

if [[ ! $installed -nt $root/pyproject.toml ]]; then
    [[ -x $venv/bin/python ]] || "${PYTHON:-python3}" -m venv "$venv" >&2
    "$venv/bin/python" -m pip install --editable "${root}[$extras]" >&2
    touch "$installed"
fi
echo "$venv/bin/python"
