#!/bin/sh
# Install the programs that only the benchmarks run. The arguments run a command as root.
set -eu
PATH="$PATH:/usr/sbin"

missing=""
for need in fastnetmon:fastnetmon iperf:iperf ffmpeg:ffmpeg sipp:sip-tester dnsperf:dnsperf \
    slowhttptest:slowhttptest fping:fping; do
    command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing. FastNetMon's service is masked: it is to run only inside sealed labs"
if ! command -v fastnetmon >/dev/null && command -v systemctl >/dev/null; then
    "$@" systemctl mask fastnetmon
fi
"$@" apt-get update -qq
# shellcheck disable=SC2086
"$@" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
