#!/usr/bin/env bash
# Prints the path of a PgBouncer for the stack tests. If there is none, it unpacks Debian's: installing that would start a server.
set -euo pipefail

dir=${TMPDIR:-/tmp}/threatweir-pgbouncer-$(id -u)

fail() { echo "pgbouncer.sh: $*" >&2; exit 1; }

PATH=$PATH:/usr/sbin command -v pgbouncer && exit
mkdir -p "$dir"
[ -O "$dir" ] || fail "$dir belongs to another user. Set TMPDIR to a directory of your own."
if [ ! -x "$dir/pgbouncer" ]; then
  command -v apt-get >/dev/null || fail "pgbouncer is missing. Install it."
  cd "$dir"
  download() { apt-get download -qq pgbouncer libc-ares2 libevent-2.1-7 >&2; }
  download || { apt-get update -qq >&2 && download; } || fail "pgbouncer is missing, and apt-get cannot download it. Install it."
  for package in *.deb; do dpkg-deb --extract "$package" root; done
  libraries=$(dirname "$(find "$dir/root" -name 'libcares.so*' -print -quit)")
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$libraries" "$dir/root/usr/sbin/pgbouncer" >pgbouncer
  chmod +x pgbouncer
fi
echo "$dir/pgbouncer"
