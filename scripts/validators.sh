#!/usr/bin/env bash
# Installs the standards' own validators, helm and the vendor's SDK, which the stack tests run, and prints the directory of their programs.
set -euo pipefail

requirements=$(cd "$(dirname "$0")" && pwd)/validators.txt
# Each list has a directory of its own, so that one checkout does not remove what another is running.
dir=${TMPDIR:-/tmp}/threatweir-validators-$(id -u)-$(cksum <"$requirements" | cut -d ' ' -f 1)

fail() { echo "validators.sh: $*" >&2; exit 1; }

mkdir -p "$dir"
[ -O "$dir" ] || fail "$dir belongs to another user. Set TMPDIR to a directory of your own."
if ! cmp -s "$requirements" "$dir/installed.txt"; then
  rm -rf "$dir/python"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$dir/python" --override-channels --channel conda-forge python=3.12 pip kubernetes-helm=4.2 >&2
  else
    python3.12 -m venv "$dir/python" || fail "Python 3.12 is missing. Install it, or install micromamba and this script will."
  fi
  "$dir/python/bin/python" -m pip install --quiet --root-user-action ignore --requirement "$requirements" >&2
  cp "$requirements" "$dir/installed.txt"
fi
echo "$dir/python/bin"
