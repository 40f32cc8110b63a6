"""Read back rules: those that an earlier connection left in a switch, and running blocks."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sdn_guard.core.commands import InstalledRules, Role
from sdn_guard.core.identities import Flow, Rule
from sdn_guard.openflow import matches
from sdn_guard.openflow.counters import walk_entries
from sdn_guard.openflow.framework import parser
from sdn_guard.openflow.pipeline import (
    COUNTER_BITS,
    DETAIL_BITS,
    DROPS,
    KIND_MASK,
    OUR_TAG,
    STOPS,
    TAG_MASK,
    Base,
    Kind,
    Priority,
    Table,
    cookie,
)

_HEADER = struct.Struct("!HBxI4xH2xH6xQQ8x")
_UNAVAILABLE = 2**64 - 1
_ROLES = {
    cookie(Kind.BASE, Base.EDGE_PORT): Role.EDGE,
    cookie(Kind.BASE, Base.LINK_PORT): Role.LINK,
}
# A rule that we did not write, whatever its cookie says, is not adopted.
_NOT_OURS = (KeyError, ValueError, TypeError, AttributeError, AssertionError, struct.error)


class _Entry(NamedTuple):
    table: int
    age: int
    priority: int
    hard_timeout: int
    cookie: int
    packets: int
    data: bytes

    @property
    def serial(self) -> int:
        return self.cookie % (1 << DETAIL_BITS)

    @property
    def is_foreign(self) -> bool:
        return self.cookie & TAG_MASK != OUR_TAG

    @property
    def is_in_our_way(self) -> bool:
        return self.is_foreign and self.table <= Table.PACKET_IN and self.priority > 0

    def is_among(self, priorities: tuple[Priority, ...]) -> bool:
        return any((self.table, self.priority) == (each.table, each.number) for each in priorities)

    def match(self) -> matches.Match:
        return dict(parser.OFPMatch.parser(self.data, _HEADER.size).items())


def decode_installed_rules(switch: int, body: bytes) -> InstalledRules:
    entries = list(_entries(body))
    roles: dict[int, Role] = {}
    spare_links: set[int] = set()
    hosts: dict[bytes, int] = {}
    blocks: dict[Rule, float] = {}
    serials: dict[Rule, int] = {}
    flows: list[Flow] = []
    for entry in entries:
        with suppress(*_NOT_OURS):
            if entry.cookie in _ROLES:
                roles[entry.match()["in_port"]] = _ROLES[entry.cookie]
            elif entry.cookie == cookie(Kind.BASE, Base.SPARE_LINK):
                spare_links.add(entry.match()["in_port"])
            elif entry.cookie == cookie(Kind.BASE, Base.HOST):
                match = entry.match()
                hosts[bytes.fromhex(match["eth_src"].replace(":", ""))] = match["in_port"]
            elif entry.cookie & KIND_MASK == cookie(Kind.BLOCK) and entry.is_among(DROPS):
                rule = matches.to_rule(switch, entry.match())
                blocks[rule], serials[rule] = entry.hard_timeout - entry.age, entry.serial
    blocked_ports = {rule.port for rule in blocks}
    for entry in entries if blocked_ports else ():
        if entry.cookie & KIND_MASK == cookie(Kind.COUNT) and not entry.cookie % 2**COUNTER_BITS:
            with suppress(*_NOT_OURS):
                rule = matches.to_rule(switch, entry.match())
                if rule.port in blocked_ports and rule.protocol is not None:
                    flows.append(rule.flow)
    foreign = sum(entry.is_foreign for entry in entries)
    in_our_way = sum(entry.is_in_our_way for entry in entries)
    found = roles, spare_links, hosts, blocks, flows, foreign, in_our_way
    return InstalledRules(*found, serials, _count_drops(entries))


def count_rules_in_our_way(body: bytes) -> int:
    return sum(entry.is_in_our_way for entry in _entries(body))


def decode_drops(body: bytes) -> dict[int, int]:
    """By serial, over each block's rules."""
    return _count_drops(_entries(body))


def _count_drops(entries: Iterable[_Entry]) -> dict[int, int]:
    drops: dict[int, int] = defaultdict(int)
    for entry in entries:
        if entry.packets != _UNAVAILABLE and entry.is_among(STOPS):
            drops[entry.serial] += entry.packets
    return drops


def _entries(body: bytes) -> Iterator[_Entry]:
    for word in walk_entries(body):
        length, *fields = _HEADER.unpack_from(body, word * 8)
        yield _Entry._make([*fields, body[word * 8 : word * 8 + length]])
