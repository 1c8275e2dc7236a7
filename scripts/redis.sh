#!/usr/bin/env bash
# Prints the path of the tests' Redis server, which it installs from conda-forge if need be.
set -euo pipefail

version=8.8.0
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/redis-$version

if [[ -e $prefix.unfinished || ! -x $prefix/bin/redis-server ]]; then
  "$(dirname "$0")/conda.sh" "$prefix" "redis-server=$version" || {
    echo "redis.sh: install micromamba, mamba or conda, through which this script fetches Redis $version." >&2
    exit 1
  }
fi
echo "$prefix/bin/redis-server"
