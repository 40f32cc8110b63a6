"""The layout of our rules: tables, cookies and meters. docs/architecture.md draws it."""

from enum import IntEnum


class Table(IntEnum):
    ADMIT = 0
    COUNT = 1
    GUARD = 2
    FORWARD = 3
    REPORT = 4


class Kind(IntEnum):
    """The second part of a cookie, after OUR_TAG."""

    PLUMBING = 0
    COUNT = 1
    BLOCK = 2


class Report(IntEnum):
    """Metadata bits: why the controller gets a copy of a packet once it has been forwarded."""

    NEW_HOST = 1
    UNCOUNTED = 2
    SIGNAL = 4  # probes and ICMP errors, which have a meter of their own


# A cookie is a 22-bit tag, a 2-bit Kind and 40 bits of detail.
OUR_TAG = 0x5D9A4 << 44
DETAIL_BITS = 40
TAG_MASK = (2**22 - 1) << 42
KIND_MASK = (2**24 - 1) << DETAIL_BITS
WHOLE_MASK = 2**64 - 1
COUNTER_BITS = 2  # a count entry's detail is its flow's ticket, then its Counter

# Copies per second and per port, so that one port's flood cannot crowd out the others.
REPORT_RATE, REPORT_BURST = 300, 50


def cookie(kind: Kind, detail: int = 0) -> int:
    return OUR_TAG | kind << DETAIL_BITS | detail


def meter_id(port_number: int, for_signals: bool) -> int:
    is_local_port = port_number > 0xFFFF
    return 1 + 2 * (0 if is_local_port else port_number) + for_signals
