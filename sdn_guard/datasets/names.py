"""What a column's name says about it."""

import re

ADDRESS, ID, TIME, ROW, LABEL = "address", "id", "timestamp", "row number", "tells the label"
_LAYER = r"(id|ip|ipv4|ipv6|eth|mac|nw|dl|tp|l4|tcp|udp|arp|wlan|flow|nat|post|xlate)*"
_END = r"(src|source|dst|dest|destination)"
_PARTY = rf"({_END}|[sd]|orig|resp|client|server|local|remote|sender|receiver|peer|in|out|from|to)"
_PLACE = r"(ip|ipv4|ipv6|mac|hw|proto(?=ip)|host|addr|address|port)"
_AS_NUMBER = r"(as)?(no|num|number|numeric|int|integer|long|dec|decimal|hex|enc|encoded|code|hash)"
_OCTET = r"(oct|octet|part)?\d"
# Whole names only: `dst_host_count` and `N_IN_Conn_P_SrcIP` mention an address, and are features.
_BY_NAME = {
    ADDRESS: rf"{_LAYER}({_END}|{_PARTY}?{_PLACE}+{_END}?|({_END}|[sd])pt|[sd][ap]|(orig|resp)[hp])"
    rf"({_AS_NUMBER}|{_OCTET})?",
    ID: r"(flow|run|session|datapath|switch|record|sample|packet|conn|connection|g?uu?)?id|dpid|"
    r"switch|run|simillarhttp|seq|(tcp|udp)stream",
    TIME: r"(start|end|s|l)?(time|timestamp|date|datetime)|dt|ts|.*(timestamp|epoch).*|"
    r"flow(start|end).*|(frame|start|end)time.*|(date|time)?(first|last)seen",
    ROW: r"(unnamed\d*|index|idx|row(no|number|id)?|no|indexlevel\d+|frame(no|number))?",
    LABEL: r"label.*|.*label|class|target|(sub)?category|(is)?(attack|malicious|ddos)"
    r"(cat|category|type|kind|name|class|overlap|id|description)?|difficulty(level)?",
}
_MEASURES = (
    r".*(byte|byt|packet|pkt|count|size|length|rate|duration|flag|second)s?|bits|octets|cnt|"
    r"len|dur|iat|[kmg]?[bp]ps|[mun]?sec|[mun]s|total|tot|sum|mean|avg|min|max|std|ttl|win|window|"
    r"load|rtt|delay|latency|jitter|volume|throughput|proto|protocol|service|state|syn|ack|rst|fin"
)


def plain_key(name: str) -> str:
    return re.sub(r"[\s_\-:./]", "", name.lower())


def _words(name: str) -> list[str]:
    """`pkSeqID` and `pk_seq_id` have the same three."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def reason_by_name(name: str) -> str | None:
    """Why a column of this name is no feature."""
    key = plain_key(name)
    reason = next((why for why, names in _BY_NAME.items() if re.fullmatch(names, key)), None)
    return reason or (ID if _words(name)[-1:] == ["id"] else None)


def is_measurement(name: str) -> bool:
    """Such a column is a feature even if its content looks like an id, an address or a label."""
    return any(re.fullmatch(_MEASURES, word) for word in _words(name))


def mentions_label(name: str) -> bool:
    return bool(re.search("label|class|attack|malicious|ddos|benign|truth|verdict", name.lower()))
