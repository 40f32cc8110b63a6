"""The layout of our rules: tables, cookies and meters. docs/architecture.md draws it."""

from enum import IntEnum

from sdn_guard.core.commands import RATE_LIMITS_PER_PORT


class Table(IntEnum):
    ADMIT = 0
    COUNT = 1
    GUARD = 2
    FORWARD = 3
    PACKET_IN = 4


class Kind(IntEnum):
    """The second part of a cookie, after OUR_TAG."""

    BASE = 0
    COUNT = 1
    BLOCK = 2


class Reason(IntEnum):
    """Metadata bits: why the controller gets a copy of a packet once it has been forwarded."""

    NEW_HOST = 1
    UNCOUNTED = 2
    SIGNAL = 4  # probes, answers to enquiries and ICMP errors
    SAMPLE = 8
    EVEN_IF_DROPPED = 16
    UNTRACKED = 32  # not a reason but a mark: what a rule against strangers matches


class Base(IntEnum):
    """The detail of a BASE cookie."""

    OTHER = 0
    SPARE_LINK = 1
    EDGE_PORT = 2
    LINK_PORT = 3
    HOST = 4
    RATE_LIMIT = 5
    ALLOW_LIST = 6


# A cookie is a 22-bit tag, a 2-bit Kind and 40 bits of detail.
OUR_TAG = 0x5D9A4 << 44
DETAIL_BITS = 40
TAG_MASK = (2**22 - 1) << 42
KIND_MASK = (2**24 - 1) << DETAIL_BITS
WHOLE_MASK = 2**64 - 1
COUNTER_BITS = 3  # a count entry's detail is its flow's handle, then its Counter
# Adding a rule replaces any with the same match and priority. Ours keep off the usual numbers.
BASE_PRIORITY, FIRST_METER = 41, 10_000
SPECIAL_PRIORITY = 30  # in COUNT, where the packets of a Special escape all lower entries


def cookie(kind: Kind, detail: int = 0) -> int:
    return OUR_TAG | kind << DETAIL_BITS | detail


# Each port has a meter for each of these reasons, one for the other reasons, and its throttles.
METERED_APART = (Reason.SIGNAL, Reason.SAMPLE)
PACKET_IN_METERS = len(METERED_APART) + 1
METERS_PER_PORT = PACKET_IN_METERS + RATE_LIMITS_PER_PORT


def meter_id(port_number: int, slot: int) -> int:
    is_local_port = port_number > 0xFFFF
    return FIRST_METER + METERS_PER_PORT * (0 if is_local_port else port_number) + slot
