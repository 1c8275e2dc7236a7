#!/usr/bin/env bash
# Makes sure that sysbench, which writes the benchmarks' load, is on PATH.
set -euo pipefail

if command -v sysbench >/dev/null; then exit 0; fi
if [[ $EUID -ne 0 ]] || ! command -v apt-get >/dev/null; then
  echo "The benchmarks need sysbench. Install it, as with: sudo apt-get install sysbench" >&2
  exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends sysbench
