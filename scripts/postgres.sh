#!/usr/bin/env bash
# Prints the folder of PostgreSQL's programs, which it installs from conda-forge if need be.
set -euo pipefail

version=18.6
cache=${XDG_CACHE_HOME:-$HOME/.cache}
# PostgreSQL refuses to run as root, and the user who runs it instead cannot read root's home.
if [[ $EUID -eq 0 ]]; then
  cache=/var/cache
  umask 022
fi
prefix=$cache/binraft/postgresql-$version

if [[ -e $prefix.unfinished || ! -x $prefix/bin/postgres ]]; then
  "$(dirname "$0")/conda.sh" "$prefix" "postgresql=$version" || {
    echo "postgres.sh: install micromamba, mamba or conda, through which this script fetches PostgreSQL $version." >&2
    exit 1
  }
fi
echo "$prefix/bin"
