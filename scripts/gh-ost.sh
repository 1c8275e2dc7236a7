#!/usr/bin/env bash
# Prints the folder of the tests' gh-ost, which it builds from the Go module if need be.
set -euo pipefail

version=v1.1.6
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/gh-ost-$version

if [[ ! -x $prefix/gh-ost ]]; then
  echo "Building gh-ost $version into $prefix" >&2
  mkdir -p "$prefix"
  work=$(mktemp -d "$prefix/build.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  # go install would also ask for the list of versions, which not every proxy serves.
  module=$(go mod download -json "github.com/github/gh-ost@$version") || {
    echo "gh-ost.sh: cannot download gh-ost $version. Check GOPROXY. Go says: $module" >&2
    exit 1
  }
  folder=$(sed -n 's/^[[:space:]]*"Dir": "\(.*\)",$/\1/p' <<<"$module")
  go build -C "$folder" -mod=readonly -o "$work/gh-ost" ./go/cmd/gh-ost
  mv "$work/gh-ost" "$prefix/gh-ost"
fi
echo "$prefix"
