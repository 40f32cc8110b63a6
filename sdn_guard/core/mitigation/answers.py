"""Which services and connections have lately been seen to answer, by their ports."""

from sdn_guard.core.identities import TCP, Counter, Direction, Packet
from sdn_guard.core.network.packet_classes import RST

# Entries (lab): the most that are remembered of each kind. The stalest go first.
MAX_ENTRIES = 65_536
# Services, or connections (lab): the most that are remembered for one entry.
MOST_FOR_EACH = 32
# Seconds (lab): a connection that has been silent for longer is not kept open through a rule.
CONNECTION_SECONDS = 60.0


class _Recent[Key, Member]:
    """For each key, the members that were seen last, and when."""

    def __init__(self) -> None:
        self._members: dict[Key, dict[Member, float]] = {}

    def note(self, key: Key, member: Member, now: float) -> None:
        members = self._members[key] = self._members.pop(key, {})
        members.pop(member, None)
        members[member] = now
        if len(members) > MOST_FOR_EACH:
            del members[next(iter(members))]
        if len(self._members) > MAX_ENTRIES:
            del self._members[next(iter(self._members))]

    def of(self, key: Key, since: float = float("-inf")) -> list[Member]:
        return [member for member, time in self._members.get(key, {}).items() if time > since]


class Answers:
    """Learns from a few of every port's SYN-ACKs, and from the answers to flagged flows."""

    def __init__(self) -> None:
        self._offered: _Recent[tuple[bytes, int], int] = _Recent()  # by server and protocol
        self._used: _Recent[tuple[bytes, int], int] = _Recent()  # by client and protocol
        self._clients: _Recent[tuple[bytes, int | None], bytes] = _Recent()  # by TCP service
        self._connections: _Recent[Direction, tuple[int, int]] = _Recent()

    def see(self, answer: Packet, now: float) -> None:
        (server, client, protocol), (counter, service, client_port) = (
            answer.flow.direction,
            answer.signature,
        )
        if service is None or client_port is None:
            return
        if protocol != TCP or counter is Counter.ACCEPT:
            self._offered.note((server, protocol), service, now)
            self._used.note((client, protocol), service, now)
            if protocol == TCP:
                self._clients.note((server, service), client, now)
        elif counter is not Counter.REQUEST and not answer.tcp_flags & RST:
            self._connections.note(answer.flow.direction.reverse(), (client_port, service), now)

    def services_offered(self, server: bytes, protocol: int) -> list[int]:
        return self._offered.of((server, protocol))

    def services_used(self, client: bytes, protocol: int) -> list[int]:
        return self._used.of((client, protocol))

    def clients(self, server: bytes, service: int | None, since: float) -> list[bytes]:
        """Those whom this TCP service has been seen to accept."""
        return self._clients.of((server, service), since)

    def connections(self, direction: Direction, now: float) -> list[tuple[int, int]]:
        """The source and destination ports of its TCP connections that are being answered."""
        return self._connections.of(direction, since=now - CONNECTION_SECONDS)
