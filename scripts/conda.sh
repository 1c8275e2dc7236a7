#!/usr/bin/env bash
# Installs packages from conda-forge into a new folder: conda.sh FOLDER PACKAGE...
# It fails without a word if there is no installer, so that the caller can say what it needed.
set -euo pipefail

prefix=$1
shift
installer=$(command -v micromamba || command -v mamba || command -v conda)

echo "Installing $* from conda-forge into $prefix" >&2
mkdir -p "$(dirname "$prefix")"
# A conda prefix cannot be renamed into place, so a marker tells an interrupted install.
touch "$prefix.unfinished"
rm -rf "$prefix"
"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
rm "$prefix.unfinished"
