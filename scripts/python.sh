#!/usr/bin/env bash
# Prints the path of a Python with the libraries that the tests use, which it installs with pip if need be.
set -euo pipefail

libraries=(mysql-replication==1.0.17 'PyMySQL[rsa]==1.1.2' pyarrow==22.0.0 duckdb==1.4.3 pytz==2025.2)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/binraft/python-$(cksum <<<"${libraries[*]}" | cut -d' ' -f1)

# A virtual environment cannot be renamed into place, so a marker tells a finished install.
if [[ ! -e $prefix/finished ]]; then
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || {
    echo "python.sh: install Python 3.10 or later, with venv (Debian: python3-venv)." >&2
    exit 1
  }
  echo "Installing ${libraries[*]} into $prefix" >&2
  python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet "${libraries[@]}" >&2
  touch "$prefix/finished"
fi
echo "$prefix/bin/python"
