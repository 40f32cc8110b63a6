"""The Ryu application: events in, messages out. Run it with `ryu-manager sdn_guard.app`."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from sdn_guard import __version__, logs
from sdn_guard.commands import Leftovers
from sdn_guard.datasets.recording import Recorder
from sdn_guard.detectors.model import Model
from sdn_guard.errors import UserError
from sdn_guard.guard import Guard
from sdn_guard.identities import Port
from sdn_guard.openflow import framework, hangup, screening
from sdn_guard.openflow.connection import (
    BlockAnswer,
    Connection,
    Counters,
    Drops,
    NoMeters,
    NoRoomToCount,
)
from sdn_guard.openflow.framework import App, Event, events, handler, hub, ofp
from sdn_guard.openflow.pipeline import Report, Table
from sdn_guard.openflow.switchboard import Switchboard, turn_away
from sdn_guard.polling import TICK_SECONDS
from sdn_guard.response.judge import load_live_model
from sdn_guard.service.attendant import Attendant
from sdn_guard.settings import NEED_A_RESTART, SECTION, Settings, parse_settings, read_sections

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
        try:
            settings, self._model = _read_settings_and_model()
            framework.listen_safely(self._announce)
            recorder = Recorder(settings.record) if settings.record else None
        except UserError as error:
            raise SystemExit(f"sdn_guard: {error}") from None
        logs.set_format(settings.log_format)
        hangup.listen()
        self._guard = Guard(settings, self._model, recorder)
        self._attendant = Attendant(self._guard, self._about())
        self._switches = Switchboard(forwards=settings.forwarding != "own")
        self._is_listening = False
        self._tick_waiting = False
        self.register_handler(_Tick, self._on_tick)
        self.register_handler(_Reply, self._on_reply)
        framework.divert_messages(self._take)

    def start(self) -> None:
        super().start()
        self.threads.append(hub.spawn(self._keep_time))

    def _announce(self, where: str) -> None:
        self._is_listening = True
        ready = f"sdn_guard {__version__} is ready on {framework.TITLE}, listening on {where}"
        log.info("%s, %s", ready, self._in_force())

    def _in_force(self) -> str:
        settings = self._guard.settings
        return f"in {settings.mode} mode, with model {settings.model} ({self._about()['model']})"

    def _about(self) -> dict[str, str]:
        return {"version": __version__, "model": f"{self._model.detector}, {self._model.size}"}

    def _reload(self, now: float) -> None:
        try:
            settings, model = _read_settings_and_model()
            for key in NEED_A_RESTART:
                if getattr(settings, key) != getattr(self._guard.settings, key):
                    raise UserError(f"a change of {key} needs a restart")
        except UserError as error:
            log.error("NOT RELOADED, so the old settings and model stay: %s", error)
            return
        logs.set_format(settings.log_format)
        self._model = model
        self._switches.carry_out(self._guard.reconfigure(settings, model, now))
        self._attendant.about = self._about()
        self._attendant.settings_changed()
        log.info("RELOADED: %s", self._in_force())

    def _mention_foreign_rules(self, switch: int, found: Leftovers) -> None:
        if found.foreign and self._guard.settings.forwarding == "own":
            log.warning(
                "switch %d holds %d rule(s) that are not ours, and they stay. If it has its own "
                "forwarding, set `forwarding = normal`, or `forwarding = TABLE`, in [sdn_guard]",
                *(switch, found.foreign),
            )
        elif found.foreign_in_our_way:
            log.warning(
                "switch %d holds %d rule(s) in tables 0 to 4 that are not ours, and they stay. "
                "They hide ours, or ours hide them: move them to a later table, and name that "
                "in the setting `forwarding`",
                *(switch, found.foreign_in_our_way),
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
        if hangup.has_come():
            self._reload(now)
        if self._is_listening:  # a second controller, about to exit, must not start a service
            self._switches.carry_out(self._attendant.tick(now))

    def _on_reply(self, reply: _Reply) -> None:
        connection, guard, now = reply.connection, self._guard, time.monotonic()
        datapath, commands = connection.datapath, []
        if not self._switches.of(datapath):
            return
        match connection.receive(reply.kind, reply.xid, reply.data):
            case Counters(ports, flows) if connection.is_ready:
                commands = guard.counters_read(datapath.id, ports, flows, now)
            case Drops(by_serial):
                guard.drops_read(by_serial)
            case Leftovers() as leftovers:
                connection.is_ready = True
                numbers = [
                    port.port_no for port in list(datapath.ports.values()) if _is_usable(port)
                ]
                log.info("switch %d connected from %s", datapath.id, datapath.address[0])
                self._mention_foreign_rules(datapath.id, leftovers)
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


def _read_settings_and_model() -> tuple[Settings, Model]:
    settings = parse_settings(read_sections(framework.config_files())[SECTION])
    return settings, load_live_model(settings.model, settings.services, settings.categories)


def _is_usable(port: Any) -> bool:
    is_down = port.state & ofp.OFPPS_LINK_DOWN or port.config & ofp.OFPPC_PORT_DOWN
    return not is_down and (port.port_no < ofp.OFPP_MAX or port.port_no == ofp.OFPP_LOCAL)
