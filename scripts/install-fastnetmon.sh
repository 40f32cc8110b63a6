#!/bin/sh
# Install the benchmarks' peer. The arguments run a command as root.
set -eu
PATH="$PATH:/usr/sbin"
command -v fastnetmon >/dev/null && exit 0

echo "Installing: fastnetmon, with its service masked: it is to run only inside sealed labs"
if command -v systemctl >/dev/null; then "$@" systemctl mask fastnetmon; fi
"$@" apt-get update -qq
"$@" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends fastnetmon >/dev/null
