"""The Ryu application: events in, messages out. Run it with `ryu-manager sdn_guard.app`."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from sdn_guard import __version__
from sdn_guard.commands import Leftovers
from sdn_guard.datasets.recording import Recorder
from sdn_guard.errors import UserError
from sdn_guard.guard import Guard
from sdn_guard.identities import Port
from sdn_guard.openflow import framework, screening
from sdn_guard.openflow.connection import BlockAnswer, Connection, Counters, NoMeters, NoRoomToCount
from sdn_guard.openflow.framework import App, Event, events, handler, hub, ofp
from sdn_guard.openflow.pipeline import Report, Table
from sdn_guard.openflow.switchboard import Switchboard, turn_away
from sdn_guard.polling import TICK_SECONDS
from sdn_guard.response.judge import load_live_model
from sdn_guard.settings import parse_settings

log = logging.getLogger("sdn_guard")

_CONNECTION_STATES = [
    handler.HANDSHAKE_DISPATCHER,
    handler.MAIN_DISPATCHER,
    handler.DEAD_DISPATCHER,
]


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
            self._model = load_live_model(self._settings.model)
            framework.listen_safely(self._announce)
            recorder = Recorder(self._settings.record) if self._settings.record else None
        except UserError as error:
            raise SystemExit(f"sdn_guard: {error}") from None
        self._guard = Guard(self._settings, self._model, recorder)
        self._switches = Switchboard()
        self._tick_waiting = False
        self.register_handler(_Tick, self._on_tick)
        self.register_handler(_Reply, self._on_reply)
        framework.divert_messages(self._take)

    def start(self) -> None:
        super().start()
        self.threads.append(hub.spawn(self._keep_time))

    def _announce(self, where: str) -> None:
        log.info(
            "sdn_guard %s is ready on %s, listening on %s, in %s mode, with model %s (%s, %s)",
            *(__version__, framework.TITLE, where, self._settings.mode),
            *(self._settings.model, self._model.detector, self._model.size),
        )

    def _keep_time(self) -> None:
        while self.is_active:
            hub.sleep(TICK_SECONDS - time.monotonic() % TICK_SECONDS)
            if not self._tick_waiting:
                self._tick_waiting = True
                self._send_event(_Tick(), None)

    def _take(self, datapath: Any, data: bytes) -> bool:
        """Runs in the connection's own thread. Says whether the framework may skip the message."""
        has_said_hello = datapath.state != handler.HANDSHAKE_DISPATCHER
        if fault := screening.find_fault(data, has_said_hello or data[1] == ofp.OFPT_ERROR):
            turn_away(datapath, fault)
            return True
        kind, xid = data[1], int.from_bytes(data[4:8], "big")
        if connection := self._switches.of(datapath):
            connection.heard_at = time.monotonic()
            if connection.owns(kind, xid):
                self._send_event(_Reply(connection, kind, xid, data), None)
                return True
        is_switch = datapath.state == handler.MAIN_DISPATCHER
        return not (screening.is_needed(data) or (is_switch and framework.has_other_apps()))

    def _is_ready(self, datapath: Any) -> bool:
        connection = self._switches.of(datapath)
        return connection is not None and connection.is_ready

    def _on_tick(self, _: _Tick) -> None:
        self._tick_waiting = False
        now = time.monotonic()
        self._switches.carry_out(self._guard.tick(now))
        self._switches.tick(now)

    def _on_reply(self, reply: _Reply) -> None:
        connection, guard, now = reply.connection, self._guard, time.monotonic()
        datapath, commands = connection.datapath, []
        if not self._switches.of(datapath):
            return
        match connection.receive(reply.kind, reply.xid, reply.data):
            case Counters(ports, flows) if connection.is_ready:
                commands = guard.counters_read(datapath.id, ports, flows, now)
            case Leftovers() as leftovers:
                connection.is_ready = True
                numbers = [
                    port.port_no for port in list(datapath.ports.values()) if _is_usable(port)
                ]
                log.info("switch %d connected from %s", datapath.id, datapath.address[0])
                commands = guard.switch_connected(datapath.id, numbers, now, leftovers)
            case BlockAnswer(serial, refusal, is_full):
                guard.block_answered(serial, refusal, is_full)
            case NoRoomToCount(ticket):
                commands = guard.no_room_to_count(datapath.id, ticket, now)
            case NoMeters():
                guard.lacks_meters(datapath.id)
        self._switches.carry_out(commands)

    @handler.set_ev_cls(events.EventOFPStateChange, _CONNECTION_STATES)
    def _on_state_change(self, event: Any) -> None:
        datapath, now = event.datapath, time.monotonic()
        if event.state == handler.HANDSHAKE_DISPATCHER:
            self._switches.greet(datapath, now)
        elif (
            self._switches.admit(datapath, now)
            if event.state == handler.MAIN_DISPATCHER
            else self._switches.remove(datapath)
        ):
            log.info("switch %d disconnected", datapath.id)
            self._switches.carry_out(self._guard.switch_lost(datapath.id))

    @handler.set_ev_cls(events.EventOFPPortStatus, handler.MAIN_DISPATCHER)
    def _on_port_status(self, event: Any) -> None:
        message = event.msg
        if self._is_ready(message.datapath):
            port = Port(message.datapath.id, message.desc.port_no)
            is_up = message.reason != ofp.OFPPR_DELETE and _is_usable(message.desc)
            self._switches.carry_out(self._guard.port_changed(port, is_up, time.monotonic()))

    @handler.set_ev_cls(events.EventOFPPacketIn, handler.MAIN_DISPATCHER)
    def _on_packet_in(self, event: Any) -> None:
        message = event.msg
        if self._is_ready(message.datapath) and message.table_id == Table.REPORT:
            port = Port(message.datapath.id, message.match.get("in_port", 0))
            uncounted = bool(message.match.get("metadata", 0) & Report.UNCOUNTED)
            frame, now = bytes(message.data), time.monotonic()
            self._switches.carry_out(self._guard.packet_in(port, frame, uncounted, now))


def _is_usable(port: Any) -> bool:
    is_down = port.state & ofp.OFPPS_LINK_DOWN or port.config & ofp.OFPPC_PORT_DOWN
    return not is_down and (port.port_no < ofp.OFPP_MAX or port.port_no == ofp.OFPP_LOCAL)
