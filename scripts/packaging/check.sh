#!/usr/bin/env bash
# Installs the latest commit outside the checkout, from its archive and from a
# clone of a git URL, and runs the demo's scenario with each installed binary.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/binraft-install.XXXXXX")
trap 'rm -rf "$work"' EXIT

die() { echo "install-check: $*" >&2; exit 1; }
step() { printf '\n==== %s\n' "$*"; }

# try BINARY requires it to name the commit, and to pass the demo's scenario.
try() {
  local version
  version=$("$1" version)
  echo "$version"
  [[ $version == *" commit $commit go"* ]] || die "$1 does not name the commit $commit"
  DEMO_BINARY=$1 KEEP=0 "$root/scripts/demo.sh"
}

cd "$work"
git clone --quiet "file://$root" clone
commit=$(git -C clone rev-parse HEAD)

step "Building $commit in a clone"
GOBIN=$work/bin CGO_ENABLED=0 go -C clone install -buildvcs=auto -trimpath ./cmd/binraft
DIST=$work/dist PLATFORMS=$(go env GOOS)/$(go env GOARCH) clone/scripts/dist.sh
# Neither binary may need its sources.
rm -rf clone

step "Installed from the archive"
mkdir unpacked
tar -xzf dist/*.tar.gz -C unpacked --strip-components 1
try "$work/unpacked/binraft"

step "Installed from the clone"
try "$work/bin/binraft"

step "Both installations pass"
