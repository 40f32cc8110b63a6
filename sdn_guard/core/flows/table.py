"""The flows being counted, one row each, in NumPy columns.

A flow's entries in the switch carry its handle, which is its row plus a generation. Joining a
poll to the table is therefore plain indexing, and a late reply about the flow that last had
the row is ignored.
"""

import struct
from array import array
from collections import Counter as Tally
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network
from typing import Any

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.flows.index import NOBODY, Index
from sdn_guard.core.flows.tenants import CONFLICT, MAX_TENANTS, Framing
from sdn_guard.core.flows.totals import Totals
from sdn_guard.core.identities import (
    ANSWERED_IN,
    Direction,
    Flow,
    Packet,
    Port,
    Source,
    Special,
    is_any,
    is_ipv6,
)
from sdn_guard.core.network.headers import ETHERNET_BYTES, IPV4_BYTES, IPV6_BYTES

# Bits (protocol): a handle must fit into its share of an OpenFlow cookie.
ROW_BITS, GENERATION_BITS = 24, 13
# Flows (lab): a million, and room for aggregates.
MAX_FLOWS = 1_100_000
# Ports (protocol): a routed flow enters at its sender's, and again at the router's.
ENTRIES_PAST_A_ROUTER = 2
UNKNOWN_MAC = bytes.fromhex("000000000000")
_PORT, _ADDRESS = "QI", "17p"  # struct formats
_DIRECTION = f"{_ADDRESS}{_ADDRESS}H"
_FLOW = f"{_PORT}{_DIRECTION}H"
FLOW_KEY = struct.Struct(f"={_FLOW}")  # as `flows.packed_keys` gives one


def _flow(fields: tuple[Any, ...]) -> Flow:
    return Flow(Port(*fields[:2]), Direction(*fields[2:5]), fields[5])


def unpack_flow(key: bytes) -> Flow:
    return _flow(FLOW_KEY.unpack(key))


def _source(fields: tuple[Any, ...]) -> Source:
    return Source(Port(*fields[:2]), fields[2])


class FlowTable:
    """Says who each flow is, which other flows it is grouped with, and how active it is.

    A module that needs more state for each flow asks `flows.column` for an array of its own.
    """

    def __init__(self, limit: int = MAX_FLOWS) -> None:
        self.limit = limit
        self.flows = Index(limit, _FLOW, _flow, lambda f: (*f.port, *f.direction, f.vlan))
        self.sources = Index(limit, _PORT + _ADDRESS, _source, lambda s: (*s.port, s.address))
        # Each with the number of its tenant, which is 0 unless several use its addresses.
        self.directions: Index[tuple[bytes, bytes, int, int]] = Index(
            limit, f"{_DIRECTION}B", tuple
        )
        self.targets: Index[tuple[bytes, int]] = Index(limit, f"{_ADDRESS}H", tuple)
        self.pairs: Index[tuple[bytes, bytes]] = Index(limit, _ADDRESS + _ADDRESS, tuple)
        self.receivers: Index[tuple[bytes]] = Index(limit, "6s", tuple)  # MAC addresses
        self.rows_at: dict[Port, array[int]] = {}
        self.aggregates_at: Tally[Port] = Tally()
        self.at_switch: Tally[int] = Tally()
        self.not_ip_at_switch: Tally[int] = Tally()
        self._generation = 0
        self._rows_used = 0
        self._totals: list[Totals] = []
        column = self.flows.column

        self.handle = column(np.int64)
        self.switch = column(np.uint64)
        self.port = column(np.uint32)
        self._place_at_port = column(np.int32)
        self.protocol = column(np.int16)
        self.header_bytes = column(np.uint8)
        self.sender_mac = column(np.int64)
        self.receiver_mac = column(np.int64)
        self._vlan = column(np.uint16)
        self._receiver_known = column(np.uint8)  # a Receiver
        self.installed_at = column(np.float64)
        self.spoke_first = column(np.bool_)
        self.is_aggregate = column(np.bool_)
        self.is_untracked = column(np.bool_)  # an aggregate of any source

        # Its number in each of the other indexes.
        self.source = column(np.int32)
        self.target = column(np.int32)
        self.pair = column(np.int32)
        self.direction = column(np.int32)
        self.receiver = column(np.int32)

        self.packet_rate = column(np.float32)
        self.read_at = column(np.float64)
        self.active_at = column(np.float64)

        self.opposite = self.directions.column(np.int32)  # the reverse direction
        self.busiest = self.directions.column(np.int32)  # of its rows
        self.newest = self.directions.column(np.int32)
        self._receivers_xor = self.directions.column(np.int32)  # 0 if two rows have the same
        self._rows_xor = self.directions.column(np.int32)  # with one of two rows, gives the other
        self._last_tenant = self.pairs.column(np.uint8)
        self._has_tenants = False
        self.receiver_is_flooded = self.receivers.column(np.bool_)

    def totals(self, group_of_row: Ints, width: int = 1) -> Totals:
        """New sums over groups of flows, such as `self.pair`. A removed flow leaves its sum."""
        self._totals.append(Totals(group_of_row, width))
        return self._totals[-1]

    def add(self, flow: Flow, packet: Packet | None, now: float) -> int:
        """Give a flow a row. `packet` is one of its own, if any has been seen."""
        port, direction, vlan = flow
        (switch, number), (source, destination, protocol) = port, direction
        row = self.flows.hold(flow)
        if row > self._rows_used:
            self._rows_used = row
        neighbours = self.rows_at.get(port) or self.rows_at.setdefault(port, array("i"))
        self._place_at_port[row] = len(neighbours)
        neighbours.append(row)
        self.at_switch[switch] += 1
        self._generation = (self._generation + 1) % (1 << GENERATION_BITS)
        self.handle[row] = self._generation << ROW_BITS | row
        self.switch[row], self.port[row], self.protocol[row] = switch, number, protocol
        self.source[row] = self.sources.hold(Source(port, source))
        self.target[row] = self.targets.hold((destination, protocol))
        self.pair[row] = self.pairs.hold((source, destination))
        self.header_bytes[row] = ETHERNET_BYTES + (IPV6_BYTES if is_ipv6(source) else IPV4_BYTES)
        self.installed_at[row] = self.active_at[row] = now
        self._vlan[row], packet = vlan, None if is_any(destination) else packet
        self._set_macs(row, packet)
        if flow.is_aggregate:
            self.aggregates_at[port] += 1
            self.is_aggregate[row] = True
            self.is_untracked[row] = is_any(source)
        self.not_ip_at_switch[switch] += protocol in (Special.ARP, Special.NOT_IP)
        direction = direction._replace(protocol=ANSWERED_IN.get(protocol, protocol))
        self._join_direction(row, direction)
        return row

    def remove(self, row: int) -> None:
        port = self.flows.key(row).port
        neighbours, place = self.rows_at[port], self._place_at_port[row]
        neighbours[place], self._place_at_port[neighbours[-1]] = neighbours[-1], place
        neighbours.pop()
        self.at_switch[port.switch] -= 1
        self.not_ip_at_switch[port.switch] -= self.protocol[row] in (Special.ARP, Special.NOT_IP)
        self.aggregates_at[port] -= int(self.is_aggregate[row])
        if not neighbours:
            del self.rows_at[port], self.aggregates_at[port]
        if not self.at_switch[port.switch]:
            del self.at_switch[port.switch], self.not_ip_at_switch[port.switch]
        for totals in self._totals:
            totals.clear(row)
        self.targets.release(int(self.target[row]))
        self.pairs.release(int(self.pair[row]))
        self.sources.release(int(self.source[row]))
        self.receivers.release(int(self.receiver[row]))
        self._leave_direction(row)
        self.flows.release(row)

    def note_rates(self, rows: Ints, packet_rates: Floats, now: float) -> None:
        self.packet_rate[rows] = packet_rates
        self.read_at[rows] = now
        self.keep_alive(rows[packet_rates > 0], now)
        directions = self.direction[rows]
        is_busiest = packet_rates > self.packet_rate[self.busiest[directions]]
        self.busiest[directions[is_busiest]] = rows[is_busiest]

    def keep_alive(self, rows: Ints, now: float) -> None:
        """Start these flows' idle time afresh."""
        self.active_at[rows] = now

    def note_reinstalled(self, row: int, now: float) -> None:
        self.installed_at[row] = now

    def note_located(self, mac: bytes) -> None:
        """Frames to this address are no longer copied to every port."""
        self.receiver_is_flooded[self.receivers.number((mac,))] = False

    def rows_of(self, handles: Ints) -> Ints:
        """The row of each handle, or NOBODY for one that is no longer valid."""
        rows: Ints = np.minimum(handles & (1 << ROW_BITS) - 1, self.limit)
        rows[self.handle[rows] != handles] = NOBODY
        return rows

    def live_rows(self) -> Ints:
        return np.flatnonzero(self.handle[: self._rows_used + 1])

    def in_use(self, column: Floats) -> Floats:
        """A view of a column, as far as its last row that has ever held a flow."""
        return column[: self._rows_used + 1]

    def peers_of(self, rows: Ints | int) -> Ints:
        """The row of each of these flows' busiest reverse flow, or NOBODY."""
        reverse = self.opposite[self.direction[rows]]
        peers: Ints = self.busiest[reverse]
        return peers

    def is_routed(self, directions: Ints) -> Bools:
        """Whether each enters twice: once for a router's MAC address, and once for another."""
        enters_twice = self.directions.holders[directions] == ENTRIES_PAST_A_ROUTER
        is_routed: Bools = enters_twice & (self._receivers_xor[directions] != 0)
        return is_routed

    def other_leg(self, row: int) -> int:
        """The row that counts the same packets on the other side of a router, or NOBODY."""
        direction = self.direction[row]
        return self._rows_xor.item(direction) ^ row if self.is_routed(direction) else NOBODY

    def direction_of(self, direction: Direction, framing: Framing) -> int:
        """The number of this direction, among the flows of the tenant that such frames are of."""
        return self.directions.number((*direction, self._tenant_of(direction, framing)))

    def port_rows(self, port: Port) -> Ints:
        return np.array(self.rows_at.get(port, ()), np.int64)

    def sources_within(self, network: IPv4Network | IPv6Network) -> Iterator[Source]:
        numbers = np.flatnonzero(self.sources.holders[: self._rows_used + 1])
        keys = self.sources.packed_keys(numbers)
        octets = keys.view(np.uint8).reshape(len(keys), keys.itemsize)
        first = np.frombuffer(network.network_address.packed, np.uint8)
        mask = np.frombuffer(network.netmask.packed, np.uint8)
        at = struct.calcsize(f"={_PORT}")  # where the address's length is; its bytes follow
        addresses = octets[:, at + 1 : at + 1 + len(first)]
        is_within = (octets[:, at] == len(first)) & (addresses & mask == first).all(axis=1)
        return map(self.sources.key, numbers[is_within].tolist())

    def receiver_of(self, row: int) -> bytes:
        """The MAC address that a flow is sent to."""
        return int(self.receiver_mac[row]).to_bytes(len(UNKNOWN_MAC), "big")

    def _set_macs(self, row: int, packet: Packet | None) -> None:
        receiver_mac = packet.receiver_mac if packet else UNKNOWN_MAC
        receiver = self.receiver[row] = self.receivers.hold((receiver_mac,))
        if packet:
            self.sender_mac[row] = int.from_bytes(packet.sender_mac, "big")
            self.receiver_mac[row] = int.from_bytes(receiver_mac, "big")
            self._receiver_known[row] = packet.receiver
            if receiver_mac != UNKNOWN_MAC:
                self.receiver_is_flooded[receiver] = packet.is_flooded

    def _framing(self, row: int) -> Framing:
        macs = frozenset((self.sender_mac.item(row), self.receiver_mac.item(row))) - {0}
        return Framing(self._vlan.item(row), macs, self._receiver_known.item(row))

    def _tenant_of(self, direction: Direction, framing: Framing) -> int:
        """The one whose flows are most like it, or else a number that no flow of the pair has."""
        ways, tenants = (direction, direction.reverse()), 1
        if self._has_tenants:
            tenants += max(self._last_tenant.item(self.pairs.number(way[:2])) for way in ways)
        best, most, unused = 0, CONFLICT, tenants % MAX_TENANTS
        for tenant in range(tenants):
            numbers = [self.directions.number((*way, tenant)) for way in ways]
            if not any(numbers):
                unused = min(unused, tenant)
                continue
            rows = {each.item(n) for n in numbers for each in (self.newest, self.busiest)} - {
                NOBODY
            }
            likeness = max((framing.likeness(self._framing(row)) for row in rows), default=0)
            if likeness > most:
                best, most = tenant, likeness
        return unused if most == CONFLICT else best

    def _join_direction(self, row: int, direction: Direction) -> None:
        if tenant := self._tenant_of(direction, self._framing(row)):
            self._has_tenants = True
            self._last_tenant[self.pair[row]] = max(tenant, self._last_tenant[self.pair[row]])
        forward = self.direction[row] = self.directions.hold((*direction, tenant))
        backward = self.directions.number((*direction.reverse(), tenant))
        if backward in (NOBODY, forward):
            self.spoke_first[row] = True
        else:
            self.opposite[forward], self.opposite[backward] = backward, forward
        self.newest[forward] = row
        self._receivers_xor[forward] ^= self.receiver[row]
        self._rows_xor[forward] ^= row
        if not self.busiest[forward]:
            self.busiest[forward] = row

    def _leave_direction(self, row: int) -> None:
        direction = int(self.direction[row])
        backward = self.opposite[direction]
        self._receivers_xor[direction] ^= self.receiver[row]
        self._rows_xor[direction] ^= row
        for pointer in (self.busiest, self.newest):
            if pointer[direction] == row:
                pointer[direction] = NOBODY
        if self.directions.release(direction):
            self.opposite[backward] = NOBODY
