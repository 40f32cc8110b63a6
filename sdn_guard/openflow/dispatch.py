"""Tell the Guard what switches say, and send them its commands."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from sdn_guard.core.commands import Command, InstalledRules, StopAnswers
from sdn_guard.core.guard import Guard
from sdn_guard.core.identities import Port
from sdn_guard.openflow import framework, validation
from sdn_guard.openflow.connection import (
    Answer,
    BlockAnswer,
    Connection,
    Counters,
    Drops,
    LostRules,
    NoMeters,
    NoRoomToCount,
    OwnForwarding,
)
from sdn_guard.openflow.framework import handler, ofp
from sdn_guard.openflow.packet_in import PacketIn, decode_packet_in
from sdn_guard.openflow.pipeline import Reason
from sdn_guard.openflow.registry import ConnectionRegistry, turn_away
from sdn_guard.openflow.roles import Standing
from sdn_guard.openflow.upkeep import News
from sdn_guard.settings import OUR_TABLES

log = logging.getLogger("sdn_guard")

# A turn's commands are sent only when it ends. On a slow machine a tick follows every turn, so
# even there a turn takes a few messages.
MESSAGES_PER_TURN, FEWEST_MESSAGES, SECONDS_PER_TURN = 64, 8, 0.002


class Dispatcher:
    """Turns each message from a switch into an event for the Guard, and queues what comes back."""

    def __init__(
        self,
        guard: Guard,
        clock: Callable[[], float],
        name: str = "",
        on_event: Callable[[str, str], None] = lambda *_: None,
    ) -> None:
        """`name` is this controller's in elections. `on_event` feeds the history."""
        self._guard, self._clock, self._switches = guard, clock, ConnectionRegistry(name)
        self._on_event = on_event

    def standings(self) -> dict[str, list[int]]:
        """The switches that we act on, even while they are being set up, and the others."""
        return {
            "acting_on": self._switches.switches(Standing.MASTER, Standing.EQUAL),
            "standby_for": self._switches.switches(Standing.STANDBY),
        }

    def queue(self, commands: list[Command]) -> None:
        self._switches.queue(commands)

    def flush(self) -> None:
        self._switches.flush()

    def port_name(self, port: Port) -> str:
        return self._switches.port_name(port)

    def tick(self, now: float) -> None:
        self._switches.queue(self._guard.tick(now))
        self._switches.tick(now)

    def reconcile(self) -> None:
        """Set every switch up again, as if it had just reconnected."""
        for switch in self._switches.read_all_rules():
            self._guard.switch_lost(switch)  # its commands are for switches that now take none

    def take(self, datapath: Any, messages: deque[bytes]) -> bytes | None:
        """Deal with the next few messages, and stop at any that the framework must see."""
        connection, began = self._switches.of(datapath), self._clock()
        if not connection:
            return self._take_turn(datapath, None, messages, began)
        connection.note_heard(began)
        for number in connection.backlog.shed(messages):
            self._guard.packet_ins_shed(Port(datapath.id, number), began)
        left = self._take_turn(datapath, connection, messages, began)
        connection.backlog.note_turn(self._clock() - began, messages)
        return left

    def _take_turn(
        self, datapath: Any, connection: Connection | None, messages: deque[bytes], began: float
    ) -> bytes | None:
        has_said_hello = datapath.state != handler.HANDSHAKE_DISPATCHER
        is_shared = datapath.state == handler.MAIN_DISPATCHER and framework.has_other_apps()
        for taken in range(min(len(messages), MESSAGES_PER_TURN)):
            if taken >= FEWEST_MESSAGES and self._clock() > began + SECONDS_PER_TURN:
                break
            data = messages.popleft()
            if fault := validation.find_fault(data, has_said_hello):
                turn_away(datapath, fault)
                messages.clear()
                break
            if connection and self._handle(connection, data):
                continue
            if is_shared or validation.is_needed(data):
                return data
        return None

    def state_changed(self, datapath: Any, state: str) -> None:
        now = self._clock()
        if state == handler.HANDSHAKE_DISPATCHER:
            self._switches.greet(datapath, now)
        elif (
            self._switches.admit(datapath, now)
            if state == handler.MAIN_DISPATCHER
            else self._switches.remove(datapath)
        ):
            log.info("switch %d disconnected", datapath.id)
            self._switches.queue(self._guard.switch_lost(datapath.id))

    def port_changed(self, message: Any) -> None:
        connection = self._switches.of(message.datapath)
        if connection and connection.is_ready:
            port = Port(message.datapath.id, message.desc.port_no)
            is_up = message.reason != ofp.OFPPR_DELETE and _is_usable(message.desc)
            self._switches.queue(self._guard.port_changed(port, is_up, self._clock()))

    def _handle(self, connection: Connection, data: bytes) -> bool:
        """Says whether the message was for us alone."""
        kind = data[1]
        if kind == ofp.OFPT_PACKET_IN:
            if (packet_in := decode_packet_in(data)) and connection.is_ready:
                self._packet_in(connection.datapath.id, packet_in)
            return packet_in is not None
        xid = int.from_bytes(data[4:8], "big")
        if connection.is_for_upkeep(xid, data):
            if news := connection.upkeep.receive(data):
                self._follow(connection, news)
            self._switches.flush_later(connection)
            return True
        if not connection.owns(kind, xid):
            return False
        if answer := connection.receive(kind, xid, data):
            self._switches.queue(self._answered(connection, answer, self._clock()))
        return True

    def _follow(self, connection: Connection, news: News) -> None:
        switch = connection.datapath.id
        match news:
            case News.NOT_OPEN_VSWITCH:
                turn_away(
                    connection.datapath,
                    f"switch {switch} is not Open vSwitch, whose extensions sdn_guard needs. "
                    "Nothing in it has been changed",
                )
            case News.NO_MONITOR:
                log.warning(
                    "switch %d does not report deleted rules, as Open vSwitch does from 3.0: "
                    "ours are put back only if those in table 0 go too",
                    switch,
                )
            case News.ELECTED:
                connection.read_rules()
            case News.ROLES_IN_USE:
                log.warning(
                    "other software has used the controller roles of switch %d, so we leave them "
                    "alone. A second sdn_guard there would act too, and not stand by",
                    switch,
                )
                connection.read_rules()
            case News.TOOK_OVER:
                self._report("promoted", f"switch {switch}: taken over from another controller")
                connection.read_rules()
            case News.STANDING_BY:
                log.info("STANDBY for switch %d: another controller acts on it", switch)
            case News.DEPOSED:
                self._report("demoted", f"switch {switch}: another controller has taken it over")
                connection.pause()
                self._switches.queue(self._guard.switch_lost(switch))
            case News.LOST_RULES | News.LOST_METERS if connection.is_ready:
                what = "rules" if news is News.LOST_RULES else "meters"
                self._report("repaired", f"switch {switch}: {what} of ours had been deleted")
                self._switches.repair(connection)
                self._switches.queue(self._guard.switch_lost(switch))

    def _report(self, event: str, detail: str) -> None:
        log.warning("%s %s", event.upper(), detail)
        self._on_event(event, detail)

    def _packet_in(self, switch: int, packet_in: PacketIn) -> None:
        guard, (number, reasons, serial, frame) = self._guard, packet_in
        port, now = Port(switch, number), self._clock()
        if reasons == Reason.ANSWER:
            guard.answer_seen(port, frame, now)
        elif reasons:
            self._switches.queue(
                guard.packet_in(port, frame, bool(reasons & Reason.UNCOUNTED), now)
            )
        if serial is not None:
            self._switches.queue(guard.packet_stopped(serial, port, frame, now))

    def _answered(self, connection: Connection, answer: Answer, now: float) -> list[Command]:
        guard, datapath = self._guard, connection.datapath
        match answer:
            case Counters(ports, flows, meters) if connection.is_ready:
                return guard.counters_read(datapath.id, ports, flows, now, meters)
            case Drops(by_serial):
                guard.drops_read(by_serial, now)
            case LostRules():
                self._follow(connection, News.LOST_RULES)
            case OwnForwarding():
                connection.read_rules()
                self._switches.flush_later(connection)
                return guard.switch_lost(datapath.id)
            case InstalledRules():
                ports_up = [p.port_no for p in list(datapath.ports.values()) if _is_usable(p)]
                log.info("switch %d connected from %s", datapath.id, datapath.address[0])
                _mention_foreign_rules(datapath.id, answer)
                return guard.switch_connected(datapath.id, ports_up, now, answer)
            case BlockAnswer(serial, refusal, is_full) if connection.is_ready:
                guard.block_answered(serial, refusal, is_full)
            case NoRoomToCount(handle):
                return guard.no_room_to_count(datapath.id, handle, now)
            case NoMeters():
                guard.meters_refused(datapath.id)
                return [StopAnswers(datapath.id)]
        return []


def _mention_foreign_rules(switch: int, found: InstalledRules) -> None:
    if found.foreign_in_our_way:
        log.warning(
            "switch %d holds %d rule(s) in tables %d to %d that are not ours, and they stay. "
            "They hide ours, or ours hide them: move them to other tables",
            *(switch, found.foreign_in_our_way, OUR_TABLES[0], OUR_TABLES[-1]),
        )


def _is_usable(port: Any) -> bool:
    is_down = port.state & ofp.OFPPS_LINK_DOWN or port.config & ofp.OFPPC_PORT_DOWN
    return not is_down and (port.port_no < ofp.OFPP_MAX or port.port_no == ofp.OFPP_LOCAL)
