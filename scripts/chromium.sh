#!/usr/bin/env bash
# Makes sure that Chromium, which the console's test drives, is on PATH or named by BINRAFT_CHROMIUM.
set -euo pipefail

if command -v "${BINRAFT_CHROMIUM:-chromium}" >/dev/null; then exit 0; fi
if [[ $EUID -ne 0 ]] || ! command -v apt-get >/dev/null; then
  echo "The console's test needs Chromium. Install it (sudo apt-get install chromium), or set BINRAFT_CHROMIUM to the path of Chrome." >&2
  exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation
