#!/usr/bin/env bash
# Prints the path of Java 11, which it installs from conda-forge if need be. Maxwell 1.22.6 needs Nashorn, which Java 15 dropped.
set -euo pipefail

version=11.0.25
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/openjdk-$version

if [[ -e $prefix.unfinished || ! -x $prefix/bin/java ]]; then
  "$(dirname "$0")/conda.sh" "$prefix" "openjdk=$version" || {
    echo "java11.sh: install micromamba, mamba or conda, through which this script fetches Java $version." >&2
    exit 1
  }
fi
echo "$prefix/bin/java"
