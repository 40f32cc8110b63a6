#!/bin/sh
# Install the Debian or Ubuntu packages that the lab needs and this machine lacks.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

missing=""
for need in ovs-vswitchd:openvswitch-switch mn:mininet hping3:hping3 iperf3:iperf3 wrk:wrk \
    ethtool:ethtool tcpdump:tcpdump ping:iputils-ping ip:iproute2 sysctl:procps \
    telnet:telnet openssl:openssl git:git systemctl:systemd python3:python3; do
    command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
"${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install these packages, then try again:$missing" >&2
    exit 1
fi
sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
