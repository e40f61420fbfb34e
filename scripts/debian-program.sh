#!/usr/bin/env bash
# Prints the path of a server's program for the stack tests: debian-program.sh PROGRAM PACKAGE…
# If there is none, it unpacks Debian's packages and those that they need: installing them would start the server.
set -euo pipefail

program=$1
shift
dir=${TMPDIR:-/tmp}/threatweir-$program-$(id -u)

fail() { echo "debian-program.sh: $*" >&2; exit 1; }

PATH=$PATH:/usr/sbin command -v "$program" && exit
mkdir -p "$dir"
[ -O "$dir" ] || fail "$dir belongs to another user. Set TMPDIR to a directory of your own."
if [ ! -x "$dir/$program" ]; then
  command -v apt-get >/dev/null || fail "$program is missing. Install it."
  cd "$dir"
  download() {
    needed=$(apt-get install --simulate --no-install-recommends "$@" | awk '/^Inst/ { print $2 }') && apt-get download -qq $needed >&2
  }
  download "$@" || { apt-get update -qq >&2 && download "$@"; } || fail "$program is missing, and apt-get cannot download it. Install it."
  for package in *.deb; do dpkg-deb --extract "$package" root; done
  libraries=$(echo "$dir"/root/{,usr/}lib/"$(uname -m)"-linux-gnu | tr ' ' :)
  path=$(find "$dir/root" -path "*bin/$program" -print -quit)
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$libraries" "$path" >"$program"
  chmod +x "$program"
fi
echo "$dir/$program"
