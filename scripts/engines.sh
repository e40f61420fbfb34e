#!/usr/bin/env bash
# Installs Spark and Trino, which `npm run test:engines` runs, and prints their directory. They take about 4 GB.
set -euo pipefail

dir=${TMPDIR:-/tmp}/threatweir-engines-$(id -u)
iceberg=1.12.0

fail() { echo "engines.sh: $*" >&2; exit 1; }

command -v micromamba >/dev/null || fail "micromamba is missing. Install it, and this script will install the rest."
mkdir -p "$dir"
[ -O "$dir" ] || fail "$dir belongs to another user. Set TMPDIR to a directory of your own."
if [ ! -f "$dir/installed" ]; then
  rm -rf "$dir/programs"
  micromamba create --quiet --yes --prefix "$dir/programs" --override-channels --channel conda-forge \
    python=3.11 pyspark=3.5 trino-server=434 openjdk=17 maven >&2
  for artifact in iceberg-spark-runtime-3.5_2.12 iceberg-aws-bundle; do
    PATH=$PATH:$dir/programs/bin mvn --quiet --batch-mode dependency:copy \
      -Dartifact="org.apache.iceberg:$artifact:$iceberg" -DoutputDirectory="$dir/jars" >&2
  done
  touch "$dir/installed"
fi
echo "$dir"
