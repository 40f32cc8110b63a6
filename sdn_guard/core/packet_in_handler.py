"""What becomes of a host's packet that a switch sends us: it is sampled, and gets counted."""

from sdn_guard.core.commands import Command
from sdn_guard.core.detection.detector import FloodDetector
from sdn_guard.core.features.tracker import Tracker
from sdn_guard.core.flows.meter_counts import COUNTING_SECONDS
from sdn_guard.core.flows.polling import Pace, Poller
from sdn_guard.core.flows.samples import Purpose
from sdn_guard.core.identities import Counter, Flow, Packet, Source, Special, is_any, is_mac
from sdn_guard.core.mitigation.answers import Answers
from sdn_guard.core.mitigation.enforcer import Enforcer
from sdn_guard.core.mitigation.mitigator import Mitigator
from sdn_guard.core.mitigation.operator_commands import OperatorCommands
from sdn_guard.core.network.headers import ETHERNET_BYTES, Headers
from sdn_guard.core.network.hosts import Hosts, receiver_of
from sdn_guard.core.network.http import part_of_head

# Bytes (protocol): enough for IPv6 with a tag, a few extension headers and TCP.
MOST_HEADER_BYTES = 128


class PacketInHandler:
    """Shows the packet of a packet-in to each part of the core that learns from packets."""

    def __init__(
        self,
        tracker: Tracker,
        hosts: Hosts,
        poller: Poller,
        detector: FloodDetector,
        mitigator: Mitigator,
        enforcer: Enforcer,
        answers: Answers,
        operator: OperatorCommands,
        is_recording: bool,
    ) -> None:
        self._table, self._admission, self._hosts = tracker.table, tracker.admission, hosts
        self._meter_counts, self._latest = tracker.meter_counts, tracker.latest
        self._samples, self._churn = tracker.samples, tracker.churn
        self._held_requests = tracker.held_requests
        self._poller, self._detector, self._mitigator = poller, detector, mitigator
        self._enforcer, self._answers = enforcer, answers
        self._operator, self._is_recording = operator, is_recording

    def packet_of(self, flow: Flow, headers: Headers, frame: bytes, now: float) -> Packet:
        destination = flow.direction.destination
        receiver = receiver_of(headers.destination_mac, destination)
        # Nobody can be asked where an unknown receiver is, without its IP address.
        may_be_astray = receiver[0] & 1 if is_mac(destination) else not is_any(destination)
        is_provoked = self._admission.is_provoked(headers.quoted)
        return Packet(
            flow,
            headers.signature,
            headers.source_mac,
            receiver,
            bool(may_be_astray) and self._hosts.is_flooded(receiver, now),
            frame[: min(headers.length, MOST_HEADER_BYTES)],
            len(frame),
            headers.ttl or 0,
            headers.sought,
            None if is_provoked else headers.digest,
            headers.is_void and not is_provoked,
            part_of_head(headers.tcp_payload),
            self._hosts.receiver_known(headers),
        )

    def handle(
        self, flow: Flow, headers: Headers, frame: bytes, is_uncounted: bool, now: float
    ) -> list[Command]:
        """`is_uncounted` says that the frame matched no count entry."""
        table, (port, (_, destination, protocol), _) = self._table, flow
        packet = self.packet_of(flow, headers, frame, now)
        row = table.flows.number(flow)
        has_entries, counted_in = bool(row), row or self._admission.aggregate_of(flow)
        pace = self._poller.pace(port.switch) if counted_in else Pace.FIXED
        commands = self._enforcer.packet_passed(packet, now)
        if headers.signature.counter is Counter.ACCEPT:
            self._answers.see(packet, now)
        if self._meter_counts.see(packet, counted_in, is_uncounted, pace, now):
            commands += self._samples.watch(counted_in, Purpose.SUSPICION, now, COUNTING_SECONDS)
            if pace is Pace.SLOW:
                self._poller.read_meters(port.switch, now, until=now + COUNTING_SECONDS)
        if self._meter_counts.take_reading_due(port, now):  # packet-ins come sooner than any tick
            commands += self._poller.read_meters_now(port.switch, now)
        self._mitigator.sample(packet, counted_in, now)
        if changes := self._admission.see(packet, row, is_uncounted, now):
            commands += changes
            row = table.flows.number(flow)
            self._poller.flow_added(port.switch, now)
            if packet.is_flooded:
                commands += self._hosts.search(
                    packet.receiver_mac, destination, headers.vlan_tag, now
                )
        if not (row or counted_in):  # an aggregate is about to form
            self._poller.expect_meters(port.switch, now)
        if not has_entries:
            self._churn.see(flow.source)
        self._latest.see(row, packet)
        self._held_requests.see(row, packet, headers, now)
        is_ip = protocol not in (Special.ARP, Special.NOT_IP)
        if (self._is_recording or self._detector.reads_headers) and is_ip:
            datagram = packet.headers[ETHERNET_BYTES + len(headers.vlan_tag) :]
            self._latest.keep_headers(row or counted_in, datagram)
        if self._operator.manual_blocks:
            commands += self._operator.see(flow.source, now)
        # A host that wants to talk asks for its peer. One that asks too fast to count is flooding.
        is_credible = headers.signature.counter is Counter.REQUEST and row
        if headers.claim and is_credible and self._hosts.claim(port, headers.claim):
            commands += self._enforcer.address_claimed(Source(port, headers.claim), now)
        return commands
