"""Runs in the controller: keeps the service informed, and carries out its orders."""

import logging
import time
from ipaddress import ip_address, ip_network

from sdn_guard.core.commands import Command
from sdn_guard.core.guard import Guard
from sdn_guard.core.mitigation.blocks import Block
from sdn_guard.core.mitigation.records import record_of
from sdn_guard.errors import UserError
from sdn_guard.places import DATABASE
from sdn_guard.service.link import Link, Message
from sdn_guard.service.store import FAULTS, Order, read_orders

log = logging.getLogger("sdn_guard")

REPORT_SECONDS = 1.0
_EVENTS_PER_TICK = 200


def _clock_offset() -> float:
    return time.time() - time.monotonic()


class ServiceBridge:
    def __init__(self, guard: Guard, about: Message) -> None:
        self._guard, self._link, self.about = guard, Link(), about
        self._next_report = 0.0
        self._ticked_at, self._longest_gap = time.monotonic(), 0.0
        self._unintroduced: list[Block] = []
        guard.blocks.listener = self._tell
        self._has_orders = self._recall_at_start()
        guard.orders.keeper = self._keep

    def settings_changed(self) -> None:
        settings = self._guard.settings
        absolute = {"state_directory": settings.state_directory.absolute()}
        plain = settings.model_copy(update=absolute).model_dump(mode="json", exclude_unset=True)
        self._link.send(settings=plain, needs_orders=not self._has_orders)

    def tick(self, now: float) -> list[Command]:
        self._longest_gap, self._ticked_at = max(self._longest_gap, now - self._ticked_at), now
        if self._link.start_if_down(now):
            self.settings_changed()
            self._unintroduced = list(self._guard.blocks.by_serial.values())
        for block in self._unintroduced[-_EVENTS_PER_TICK:]:
            self._tell("", block, "")
        del self._unintroduced[-_EVENTS_PER_TICK:]
        if now >= self._next_report:
            self._report(now)
        commands: list[Command] = []
        for message in self._link.exchange():
            if "log" in message:
                log.log(message["level"], "%s", message["log"])
            elif "recalled" in message:
                commands += self._recall(Order(*message["recalled"]), now)
                commands += self._guard.allow_list_changed()
            else:
                commands += self._answer(message, now)
        return commands

    def _tell(self, event: str, block: Block, detail: str) -> None:
        offset = _clock_offset()
        headers = [[at + offset, size, data.hex()] for at, size, data in block.headers]
        self._link.send(
            event=event,
            time=time.time(),
            detail=detail,
            block=record_of(block, offset),
            headers=headers if event == "sampled" else [],
        )

    def _report(self, now: float) -> None:
        self._next_report, offset, guard = now + REPORT_SECONDS, _clock_offset(), self._guard
        status = {
            **self.about,
            **guard.overview(now),
            "time": time.time(),
            "mode": guard.settings.mode,
            "longest_tick_seconds": round(self._longest_gap, 4),
        }
        self._longest_gap = 0.0
        self._link.send(
            status=status,
            progress=[
                [block.serial, block.state, round(block.until + offset, 1), block.dropped]
                for block in guard.blocks.by_serial.values()
            ],
        )

    def _answer(self, order: Message, now: float) -> list[Command]:
        try:
            commands = self._obey(order, now)
        except (UserError, LookupError) as error:
            is_unknown = isinstance(error, LookupError)
            self._link.send(reply=order["request"], error=str(error), is_unknown=is_unknown)
            return []
        self._link.send(reply=order["request"])
        return commands

    def _obey(self, order: Message, now: float) -> list[Command]:
        guard, orders = self._guard, self._guard.orders
        address = ip_address(order["address"]).packed if order.get("address") else None
        match order["do"]:
            case "block" if guard.settings.mode == "observe":
                raise UserError("the controller is in observe mode, and drops nothing")
            case "block" if address:
                return orders.ban(address, order["seconds"], order["note"], now)
            case "unblock":
                return orders.unblock(order.get("id"), address, now)
            case "approve":
                return orders.approve(order["id"], now)
            case "allow":
                lifted = orders.allow(ip_network(order["prefix"]), order["note"])
                return lifted + guard.allow_list_changed()
            case _:
                orders.disallow(ip_network(order["prefix"]))
                return guard.allow_list_changed()

    def _keep(self, kind: str, subject: str, seconds: float | None, note: str) -> None:
        self._link.send(order=Order(kind, subject, seconds and time.time() + seconds, note))

    def _recall(self, order: Order, now: float) -> list[Command]:
        orders = self._guard.orders
        try:
            if order.until is None:
                return orders.allow(ip_network(order.subject), order.note)
            return orders.ban(
                ip_address(order.subject).packed, order.until - time.time(), order.note, now
            )
        except (UserError, ValueError) as error:
            log.warning("dropping the stored order to %s %s: %s", order.kind, order.subject, error)
            self._keep(order.kind, order.subject, 0, "")
            return []

    def _recall_at_start(self) -> bool:
        """Before any switch connects, so that an allowed host is never judged without them."""
        path = self._guard.settings.state_directory / DATABASE
        try:
            stored = read_orders(path)
        except FAULTS as error:
            log.error("cannot yet read the manual blocks and allowances in %s: %s", path, error)
            return False
        for order in sorted(stored, key=lambda order: order.kind):
            self._recall(order, time.monotonic())
        self._guard.allow_list_changed()
        return True
