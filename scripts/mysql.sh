#!/usr/bin/env bash
# Finds or installs a MySQL server, and prints the folder that holds its mysqld.
#
#   scripts/mysql.sh 8.4.2         any 8.4 will do
#   scripts/mysql.sh --any 8.4.2   any MySQL from 8.0.26 on will do
#
# It looks in BINRAFT_MYSQL_DIR, on PATH and in the cache folder, in that order,
# and else installs exactly that version from conda-forge into the cache folder.
set -euo pipefail

die() { echo "mysql.sh: $*" >&2; exit 1; }

any=false
if [[ ${1:-} == --any ]]; then any=true; shift; fi
[[ $# -eq 1 && $1 =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "usage: mysql.sh [--any] VERSION, such as 8.4.2"
version=$1
series=${version%.*}
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/mysql-$version

# fits succeeds if the program $1 is a MySQL server of an acceptable version.
fits() {
  local banner pattern='Ver ([0-9]+)\.([0-9]+)\.([0-9]+)'
  banner=$("$1" --no-defaults --version 2>/dev/null) || return 1
  [[ $banner != *MariaDB* && $banner =~ $pattern ]] || return 1
  if $any; then
    ((BASH_REMATCH[1] * 10000 + BASH_REMATCH[2] * 100 + BASH_REMATCH[3] >= 80026))
  else
    [[ ${BASH_REMATCH[1]}.${BASH_REMATCH[2]} == "$series" ]]
  fi
}

# use ends the script with the folder of the program $1, if it fits.
use() {
  if fits "$1"; then
    (cd "$(dirname "$1")" && pwd)
    exit 0
  fi
}

if [[ -n ${BINRAFT_MYSQL_DIR:-} ]]; then
  named=$BINRAFT_MYSQL_DIR/bin/mysqld
  [[ -x $named ]] || named=$BINRAFT_MYSQL_DIR/mysqld
  [[ -x $named ]] || die "BINRAFT_MYSQL_DIR=$BINRAFT_MYSQL_DIR holds neither bin/mysqld nor mysqld: correct it or unset it"
  use "$named"
  echo "mysql.sh: $named is not MySQL $series; looking elsewhere" >&2
fi
if on_path=$(command -v mysqld); then use "$on_path"; fi
if [[ ! -e $prefix.unfinished ]]; then use "$prefix/bin/mysqld"; fi

packages=("mysql-server=$version" "mysql-client=$version")
if [[ $series == 5.7 ]]; then packages=("mysql=$version"); fi

"$(dirname "$0")/conda.sh" "$prefix" "${packages[@]}" ||
  die "found no MySQL $series. Install it and put mysqld on PATH (or set BINRAFT_MYSQL_DIR to its folder), or install micromamba, mamba or conda, through which this script fetches it."
use "$prefix/bin/mysqld"
die "$prefix/bin/mysqld was installed but does not run on this machine"
