#!/usr/bin/env bash
# Prints the folder of pt-online-schema-change and pt-table-checksum. If they are not on PATH it installs
# Debian's package, which brings Perl's MySQL driver and starts no service.
set -euo pipefail

if ! command -v pt-online-schema-change >/dev/null; then
  if [[ $EUID -ne 0 ]] || ! command -v apt-get >/dev/null; then
    echo "make compat needs Percona Toolkit. Install it, as with: sudo apt-get install percona-toolkit" >&2
    exit 1
  fi
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends percona-toolkit >&2
fi
dirname "$(command -v pt-online-schema-change)"
