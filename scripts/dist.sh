#!/usr/bin/env bash
# Builds an archive for each platform, a .deb for each Linux one, and SHA256SUMS.
#
#   PLATFORMS  such as "linux/amd64 darwin/arm64"; all four by default
#   VERSION    by default the Git tag, or the latest one with the commit added
#   DIST       the folder to write to; dist by default
set -euo pipefail
umask 022

root=$(cd "$(dirname "$0")/.." && pwd)
packaging=$root/scripts/packaging
supported="linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
platforms=${PLATFORMS:-$supported}
dist=${DIST:-$root/dist}

die() { echo "dist: $*" >&2; exit 1; }

# git_version prints 1.2.3 at the tag v1.2.3, and 1.2.3+gitCOUNT.HASH after it.
git_version() {
  local tag
  cd "$root"
  git rev-parse HEAD >/dev/null 2>&1 || die "this is no Git clone: give a version, such as VERSION=1.2.3"
  git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null && return
  tag=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null) || tag=0.0.0
  echo "$tag+git$(git rev-list --count HEAD).$(git rev-parse --short HEAD)"
}

version=${VERSION:-$(git_version)}
version=${version#v}
# It names files, and goes into a Debian control file.
[[ $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]] || die "'$version' is no version: give one such as VERSION=1.2.3"
for platform in $platforms; do
  [[ " $supported " == *" $platform "* ]] || die "unknown platform $platform: PLATFORMS takes $supported"
  if [[ $platform == linux/* ]]; then
    command -v dpkg-deb >/dev/null || die "the .deb for $platform needs dpkg-deb: install dpkg"
  fi
done

work=$(mktemp -d "${TMPDIR:-/tmp}/binraft-dist.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# compile OS ARCH builds $work/binraft.
compile() {
  (cd "$root" && CGO_ENABLED=0 GOOS=$1 GOARCH=$2 \
    go build -buildvcs=auto -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/binraft" ./cmd/binraft)
}

# add_manual DIR lays the files out as in the repository, so that the manual's links hold.
add_manual() {
  mkdir -p "$1/scripts/packaging"
  cp -R "$root/README.md" "$root/CHANGELOG.md" "$root/docs" "$1"
  cp -R "$root/scripts/monitoring" "$1/scripts"
  cp "$packaging/binraft.yaml" "$packaging/binraft@.service" "$1/scripts/packaging"
}

# archive OS ARCH
archive() {
  local name=binraft_${version}_$1_$2
  add_manual "$work/$name"
  cp "$work/binraft" "$work/$name"
  # COPYFILE_DISABLE keeps macOS's tar from adding a file of attributes for each file.
  COPYFILE_DISABLE=1 tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/out/$name.tar.gz" "$name"
}

# deb ARCH
deb() {
  local tree=$work/deb-$1 debian_version
  # In Debian's order it is ~ that puts 1.2.3-rc1 before 1.2.3.
  debian_version=$(tr - '~' <<<"$version")
  mkdir -p "$tree"/{DEBIAN,etc/binraft,etc/needrestart/conf.d,usr/bin,usr/lib/systemd/system,usr/share/binraft}
  cp "$work/binraft" "$tree/usr/bin"
  cp "$packaging/binraft@.service" "$tree/usr/lib/systemd/system"
  cp "$packaging/needrestart.conf" "$tree/etc/needrestart/conf.d/binraft.conf"
  echo /etc/needrestart/conf.d/binraft.conf >"$tree/DEBIAN/conffiles"
  add_manual "$tree/usr/share/binraft"
  install -m 755 "$packaging"/debian/{postinst,prerm,postrm} "$tree/DEBIAN"
  sed -e "s/@VERSION@/$debian_version/" -e "s/@ARCH@/$1/" -e "s/@SIZE@/$(du -sk "$tree" | cut -f1)/" \
    "$packaging/debian/control" >"$tree/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$tree" "$work/out/binraft_${version}_$1.deb" >/dev/null
}

for platform in $platforms; do
  echo "dist: building $platform" >&2
  compile "${platform%/*}" "${platform#*/}"
  archive "${platform%/*}" "${platform#*/}"
  if [[ $platform == linux/* ]]; then deb "${platform#*/}"; fi
done

checksum=(sha256sum)
if [[ $(uname) == Darwin ]]; then checksum=(shasum -a 256); fi
(cd "$work/out" && "${checksum[@]}" binraft_* >SHA256SUMS)
mkdir -p "$dist"
mv "$work"/out/* "$dist"
cat "$dist/SHA256SUMS"
