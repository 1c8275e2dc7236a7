#!/usr/bin/env bash
# Prints the path of SeaweedFS, the S3 server of the tests, which it installs from conda-forge if need be.
set -euo pipefail

version=4.18
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/seaweedfs-$version

if [[ -e $prefix.unfinished || ! -x $prefix/bin/weed ]]; then
  "$(dirname "$0")/conda.sh" "$prefix" "seaweedfs=$version" || {
    echo "seaweedfs.sh: install micromamba, mamba or conda, through which this script fetches SeaweedFS $version." >&2
    exit 1
  }
fi
echo "$prefix/bin/weed"
