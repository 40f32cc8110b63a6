#!/bin/sh
# Install the Debian or Ubuntu packages that the lab needs and this machine lacks.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

missing=""
for need in ovs-vswitchd:openvswitch-switch mn:mininet hping3:hping3 iperf3:iperf3 wrk:wrk \
    ethtool:ethtool tcpdump:tcpdump ping:iputils-ping ip:iproute2 sysctl:procps \
    nginx:nginx-light haproxy:haproxy dnsmasq:dnsmasq-base nmap:nmap nft:nftables \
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

# The lab runs its own copies of these servers, so those that are new here must not start,
# now or at boot. Debian's packages ask policy-rc.d before they start anything.
servers=""
for package in $missing; do
    case $package in nginx-light | haproxy | iperf3) servers="$servers ${package%-light}" ;; esac
done
policy=/usr/sbin/policy-rc.d
tidy_up() {
    $sudo rm -f $policy
    [ ! -e $policy.before-sdn-guard ] || $sudo mv $policy.before-sdn-guard $policy
    for server in $servers; do
        $sudo systemctl --quiet disable "$server" 2>/dev/null || true
    done
}
if [ -n "$servers" ]; then
    [ ! -e $policy ] || $sudo mv $policy $policy.before-sdn-guard
    trap tidy_up EXIT
    trap 'exit 130' HUP INT TERM
    $sudo tee $policy >/dev/null <<END
#!/bin/sh
for word; do case " $servers " in *" \${word%.service} "*) exit 101 ;; esac; done
[ ! -x $policy.before-sdn-guard ] || exec $policy.before-sdn-guard "\$@"
END
    $sudo chmod +x $policy
fi
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
