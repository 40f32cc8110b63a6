"""Shed packet-ins that would keep a switch's replies waiting. A tighter meter would lose them too.

Probes, ICMP errors and other applications' messages are never shed.
"""

from collections import Counter as Tally
from collections import deque
from collections.abc import Callable, Hashable

from sdn_guard.core.flows.samples import ENOUGH
from sdn_guard.openflow.framework import ofp
from sdn_guard.openflow.packet_in import PacketIn, decode_packet_in
from sdn_guard.openflow.pipeline import Reason

# A machine that takes longer over one read's messages cannot keep up with the meters.
LONGEST_BATCH_SECONDS = 0.05
# Of one uncounted flow: enough to begin counting it by meters, and then to sample it.
REPEATS_IN_A_BATCH = 2 * ENOUGH
# In an untagged frame, by Ethernet type: where its IP protocol is, and its IP addresses.
_FLOW_AT = {b"\x08\x00": (23, slice(26, 34)), b"\x86\xdd": (20, slice(22, 54))}


class Backlog:
    """Follows one connection's batches: a batch is the messages that were read together."""

    def __init__(self) -> None:
        self._time_left: float | None = None  # None between batches

    def shed(self, messages: deque[bytes]) -> set[int]:
        """Call this before each turn. Gives the ports at which new flows may have gone unseen."""
        if self._time_left is None:
            self._time_left = LONGEST_BATCH_SECONDS
            _thin(messages, _flow_awaiting_entries, REPEATS_IN_A_BATCH)
        elif self._time_left < 0:
            self._time_left = float("inf")
            lost = _thin(messages, lambda packet_in: (packet_in.port, packet_in.reasons), ENOUGH)
            _put_sheddable_last(messages)
            return {each.port for each in lost}
        return set()

    def note_turn(self, seconds: float, messages: deque[bytes]) -> None:
        self._time_left = (self._time_left or 0) - seconds if messages else None


def _flow_awaiting_entries(packet_in: PacketIn) -> Hashable:
    """A fast flow causes a hundred packet-ins before its entries are in, and they say the same."""
    frame = packet_in.frame
    if not (packet_in.reasons & Reason.UNCOUNTED and (at := _FLOW_AT.get(frame[12:14]))):
        return None
    return packet_in.port, len(frame), frame[:14], frame[at[0] : at[0] + 1], frame[at[1]]


def _sheddable(data: bytes) -> PacketIn | None:
    packet_in = decode_packet_in(data) if data[1] == ofp.OFPT_PACKET_IN else None
    return packet_in if packet_in and not packet_in.reasons & Reason.SIGNAL else None


def _put_sheddable_last(messages: deque[bytes]) -> None:
    """A reply must not pass an ICMP error, or the refused flow would seem to have been accepted."""
    ordered = sorted(messages, key=lambda data: bool(_sheddable(data)))
    messages.clear()
    messages.extend(ordered)


def _thin(
    messages: deque[bytes], kind_of: Callable[[PacketIn], Hashable], most: int
) -> list[PacketIn]:
    """Keep the first few of each kind, and all of the kind None. Gives the others."""
    seen: Tally[Hashable] = Tally()
    lost = []
    for _ in range(len(messages) if len(messages) > most else 0):
        data = messages.popleft()
        if (packet_in := _sheddable(data)) and (kind := kind_of(packet_in)):
            seen[kind] += 1
            if seen[kind] > most:
                lost.append(packet_in)
                continue
        messages.append(data)
    return lost
