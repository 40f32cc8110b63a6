"""The unit of a feature, as far as its format and name tell."""

import re

from sdn_guard.datasets import formats

_BOTH = {r".*kbps": "kbit/s", "dur": "s", "pktrate": "packets/s", "flows": "flows"}
_UNITS: dict[str | None, dict[str, str]] = {
    formats.OURS.feature_set: {
        **_BOTH,
        r".*_rate": "packets/s",
        r"pkt.*|packetins": "packets per window",
        r"byte(count|perflow)|.x_bytes": "bytes per window",
        r"bytes_per_packet|ip_length|tcp_header_length": "bytes",
        "reverse_packets": "packets per packet",
        "reverse_bytes": "bytes per packet",
    },
    formats.AHUJA.feature_set: {
        **_BOTH,
        r"dur_nsec|tot_dur": "ns",
        "pktperflow": "packets per poll",
        "byteperflow": "bytes per poll",
        r"pktcount|packetins": "packets",
        r"bytecount|.x_bytes": "bytes",
    },
    formats.CIC.feature_set: {
        r".*(byte?s/s|rate.*)": "bytes/s",
        r".*/s": "packets/s",
        r".*(duration|iat|active|idle).*": "µs",
        r".*var(iance)?": "bytes²",
        r".*(len|size|byt).*": "bytes",
        r".*(packet|pkt|flag).*": "packets",
    },
    formats.KDD.feature_set: {"duration": "s", r".*bytes": "bytes", r".*count": "connections"},
    formats.RYU.feature_set: {
        r".*_sec|.*timeout": "s",
        r".*_nsec": "ns",
        **{f"{what}_count": f"{what}s" for what in ("packet", "byte")},
        **{f"{what}_count_per_second": f"{what}s/s" for what in ("packet", "byte")},
        **{f"{what}_count_per_nsecond": f"{what}s/ns" for what in ("packet", "byte")},
    },
    formats.PACKETS.feature_set: {r".*(length|window|bytes)": "bytes", r".*seconds": "s"},
}

_UNITS |= dict.fromkeys(formats.EARLIER, _UNITS[formats.OURS.feature_set])


def unit_of(feature: str, feature_set: str | None) -> str:
    units = _UNITS.get(feature_set, {}).items()
    return next((unit for names, unit in units if re.fullmatch(names, feature, re.IGNORECASE)), "")
