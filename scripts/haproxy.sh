#!/usr/bin/env bash
# Prints the path of the tests' HAProxy. If none is on PATH it unpacks Debian's into the cache,
# as installing the package would start a system service.
set -euo pipefail

if command -v haproxy; then exit 0; fi
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/haproxy

if [[ ! -x $prefix/haproxy ]]; then
  if ! command -v apt-get >/dev/null; then
    echo "haproxy.sh: install HAProxy 2.4 or later, and put it on PATH." >&2
    exit 1
  fi
  downloads=$(mktemp -d)
  trap 'rm -rf "$downloads"' EXIT
  if [[ $EUID -eq 0 ]]; then apt-get update -qq >&2; fi
  mapfile -t packages < <(apt-get install --simulate --no-install-recommends haproxy | awk '$1 == "Inst" { print $2 }')
  (cd "$downloads" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" haproxy "${packages[@]}" >&2)
  mkdir -p "$prefix"
  for package in "$downloads"/*.deb; do dpkg-deb --extract "$package" "$prefix"; done
  cat >"$prefix/haproxy" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$0")
LD_LIBRARY_PATH=$(echo "$root"/usr/lib/*-linux-gnu* "$root/usr/lib" | tr ' ' :) exec "$root/usr/sbin/haproxy" "$@"
WRAPPER
  chmod +x "$prefix/haproxy"
fi
echo "$prefix/haproxy"
