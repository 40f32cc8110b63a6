"""The Ryu application: events in, messages out. Run it with `ryu-manager sdn_guard.app`."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sdn_guard import __version__
from sdn_guard.commands import Command, addressee
from sdn_guard.datasets.recording import Recorder
from sdn_guard.detectors.model_file import load_live_model
from sdn_guard.errors import UserError
from sdn_guard.features.columns import FEATURE_SET, FEATURES
from sdn_guard.guard import Guard
from sdn_guard.identities import Port
from sdn_guard.openflow import framework
from sdn_guard.openflow.connection import BlockAnswer, Connection, Counters, describe_error
from sdn_guard.openflow.framework import App, Event, events, handler, hub, ofp
from sdn_guard.openflow.pipeline import Report, Table
from sdn_guard.polling import TICK_SECONDS
from sdn_guard.settings import parse_settings

log = logging.getLogger("sdn_guard")


class _Tick(Event):
    pass


@dataclass
class _Reply(Event):
    connection: Connection
    kind: int
    xid: int
    data: bytes


class SdnGuard(App):
    """All state belongs to the event loop: other threads only post events to it."""

    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for output in logging.getLogger().handlers:
            if output.formatter is None:
                output.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        try:
            self._settings = parse_settings(framework.config_section("sdn_guard"))
            self._model = load_live_model(self._settings.model, FEATURE_SET, FEATURES)
            framework.listen_safely(self._announce)
            recorder = Recorder(self._settings.record) if self._settings.record else None
        except UserError as error:
            raise SystemExit(f"sdn_guard: {error}") from None
        self._guard = Guard(self._settings, self._model, recorder)
        self._connections: dict[int, Connection] = {}
        self._complaints: set[tuple[int, str]] = set()
        self._tick_waiting = False
        self.register_handler(_Tick, self._on_tick)
        self.register_handler(_Reply, self._on_reply)
        framework.divert_messages(self._take_reply)

    def start(self) -> None:
        super().start()
        self.threads.append(hub.spawn(self._keep_time))

    def _announce(self, where: str) -> None:
        log.info(
            "sdn_guard %s is ready on %s, listening on %s, in %s mode, "
            "with model %s (%s, %d leaves)",
            *(__version__, framework.TITLE, where, self._settings.mode),
            *(self._settings.model, self._model.detector, self._model.leaf_count),
        )

    def _keep_time(self) -> None:
        while self.is_active:
            hub.sleep(TICK_SECONDS - time.monotonic() % TICK_SECONDS)
            if not self._tick_waiting:
                self._tick_waiting = True
                self._send_event(_Tick(), None)

    def _take_reply(self, datapath: Any, kind: int, xid: int, data: bytes) -> bool:
        connection = self._connection(datapath)
        if connection is None or not connection.owns(kind, xid):
            return False
        self._send_event(_Reply(connection, kind, xid, bytes(data)), None)
        return True

    def _connection(self, datapath: Any) -> Connection | None:
        connection = self._connections.get(datapath.id)
        return connection if connection and connection.datapath is datapath else None

    def _carry_out(self, commands: Iterable[Command]) -> None:
        touched = set()
        for command in commands:
            if connection := self._connections.get(addressee(command)):
                connection.queue(command)
                touched.add(connection)
        for connection in touched:
            connection.flush()

    def _on_tick(self, _: _Tick) -> None:
        self._tick_waiting = False
        self._carry_out(self._guard.tick(time.monotonic()))
        for connection in self._connections.values():
            connection.flush()

    def _on_reply(self, reply: _Reply) -> None:
        datapath = reply.connection.datapath
        if not self._connection(datapath):
            return
        match reply.connection.receive(reply.kind, reply.xid, reply.data):
            case Counters(ports, flows):
                now = time.monotonic()
                self._carry_out(self._guard.counters_read(datapath.id, ports, flows, now))
            case BlockAnswer(serial, refusal):
                self._guard.block_answered(serial, refusal)

    @handler.set_ev_cls(
        events.EventOFPStateChange, [handler.MAIN_DISPATCHER, handler.DEAD_DISPATCHER]
    )
    def _on_state_change(self, event: Any) -> None:
        datapath = event.datapath
        if event.state == handler.MAIN_DISPATCHER:
            if replaced := self._connections.get(datapath.id):
                replaced.close()
            self._connections[datapath.id] = Connection(datapath)
            ports = [port.port_no for port in datapath.ports.values() if _is_usable(port)]
            log.info("switch %d connected from %s", datapath.id, datapath.address[0])
            self._carry_out(self._guard.switch_connected(datapath.id, ports, time.monotonic()))
        elif self._connection(datapath):
            del self._connections[datapath.id]
            self._complaints = {seen for seen in self._complaints if seen[0] != datapath.id}
            log.info("switch %d disconnected", datapath.id)
            self._carry_out(self._guard.switch_lost(datapath.id))

    @handler.set_ev_cls(events.EventOFPPortStatus, handler.MAIN_DISPATCHER)
    def _on_port_status(self, event: Any) -> None:
        message = event.msg
        if self._connection(message.datapath):
            port = Port(message.datapath.id, message.desc.port_no)
            is_up = message.reason != ofp.OFPPR_DELETE and _is_usable(message.desc)
            self._carry_out(self._guard.port_changed(port, is_up, time.monotonic()))

    @handler.set_ev_cls(events.EventOFPPacketIn, handler.MAIN_DISPATCHER)
    def _on_packet_in(self, event: Any) -> None:
        message = event.msg
        if self._connection(message.datapath) and message.table_id == Table.REPORT:
            port = Port(message.datapath.id, message.match["in_port"])
            uncounted = bool(message.match.get("metadata", 0) & Report.UNCOUNTED)
            frame = bytes(message.data)
            self._carry_out(self._guard.packet_in(port, frame, uncounted, time.monotonic()))

    @handler.set_ev_cls(events.EventOFPErrorMsg, handler.MAIN_DISPATCHER)
    def _on_error(self, event: Any) -> None:
        message = event.msg
        if message.xid != 0 or not self._connection(message.datapath):
            return
        if message.type == ofp.OFPET_METER_MOD_FAILED:
            complaint = "refused a meter: its copies to the controller are not rate-limited"
        else:
            complaint = f"refused a rule: {describe_error(bytes(message.buf))}"
        if (message.datapath.id, complaint) not in self._complaints:
            self._complaints.add((message.datapath.id, complaint))
            log.warning("switch %d %s", message.datapath.id, complaint)


def _is_usable(port: Any) -> bool:
    is_down = port.state & ofp.OFPPS_LINK_DOWN or port.config & ofp.OFPPC_PORT_DOWN
    return not is_down and (port.port_no < ofp.OFPP_MAX or port.port_no == ofp.OFPP_LOCAL)
