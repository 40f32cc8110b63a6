"""The ports of the services that generated traffic talks to."""

import struct

from traffic_gen.stream import Stream

HTTP, SINK, STALLED = 80, 5001, 81  # TCP; STALLED never accepts, so it ignores SYNs
DNS, DHCP, NTP, QUIC, VOICE, VIDEO = 53, 67, 123, 443, 5004, 5006  # UDP; VIDEO never answers
CLOSED = 9
ANSWERING = (DNS, DHCP, NTP, QUIC, VOICE)
LISTENING = (HTTP, SINK, VIDEO, *ANSWERING)
# Services that run apart from those, so that they can stop and return.
NGINX, HAPROXY, SLOW_WEB, WORKERS, IPERF3 = 8080, 8000, 8081, 8082, 5201  # TCP
DNSMASQ, COLLECTOR = 1053, 8125  # UDP
LOOKED_UP = "server.test"
_USUAL_PORTS = {
    **dict.fromkeys(("web", "http", "http-reset", "connect", "half-open"), HTTP),
    **dict.fromkeys(("download", "rpc", "wrk", "http-flood"), HTTP),
    **dict.fromkeys(("slowloris", "typing", "long-poll"), HTTP),
    **dict.fromkeys(("video", "multicast", "metrics"), VIDEO),
    "upload": SINK,
    "iperf3": IPERF3,
    "dns": DNS,
    "dhcp": DHCP,
    "voice": VOICE,
    "quic": QUIC,
}
TUNNEL_PROTOCOLS, UNSPOKEN_PROTOCOLS = (47, 254), (99, 253)

# A UDP request says what it wants back: how many packets, how big, and if they are an attack.
REQUEST = struct.Struct("!BH?")


def port_of(stream: Stream) -> int:
    """The port that a stream's sockets go to, or 0 if its kind has none."""
    return (stream.port or _USUAL_PORTS[stream.kind]) if stream.kind in _USUAL_PORTS else 0
