"""Runs in the controller: keeps the service informed, and carries out operators' commands."""

import logging
import time
from ipaddress import ip_address, ip_network

from sdn_guard.core.commands import Command
from sdn_guard.core.guard import Guard
from sdn_guard.core.identities import address_text
from sdn_guard.core.mitigation.blocks import Block
from sdn_guard.core.mitigation.records import record_of
from sdn_guard.errors import UserError
from sdn_guard.places import DATABASE
from sdn_guard.service.link import Link, Message
from sdn_guard.service.store import FAULTS, StoredCommand, read_commands

log = logging.getLogger("sdn_guard")

STATUS_SECONDS = 1.0
_EVENTS_PER_TICK = 200


def _clock_offset() -> float:
    return time.time() - time.monotonic()


def announce_block(link: Link, event: str, block: Block, detail: str) -> None:
    offset = _clock_offset()
    headers = [[at + offset, size, data.hex()] for at, size, data in block.headers]
    link.send(
        event=event,
        time=time.time(),
        detail=detail,
        block=record_of(block, offset),
        headers=headers if event == "sampled" else [],
    )


def announce_withdrawal(link: Link, address: bytes) -> None:
    _store(link, "block", address_text(address), seconds=0)


def _store(link: Link, kind: str, subject: str, seconds: float | None, note: str = "") -> None:
    """Keep a command for this long: None is for good, and 0 removes it."""
    link.send(store=StoredCommand(kind, subject, seconds and time.time() + seconds, note))


class ServiceBridge:
    """Sends the service a status each second, and passes its requests to the Guard."""

    def __init__(self, guard: Guard, link: Link) -> None:
        self._guard, self._link = guard, link
        self._next_status = 0.0
        self._ticked_at, self._longest_gap = time.monotonic(), 0.0
        self._unannounced: list[Block] = []
        self._has_restored = self._restore_at_start()

    def settings_changed(self) -> None:
        settings = self._guard.settings
        absolute = {"state_directory": settings.state_directory.absolute()}
        plain = settings.model_copy(update=absolute).model_dump(mode="json", exclude_unset=True)
        self._link.send(settings=plain, needs_commands=not self._has_restored)

    def tick(self, now: float, about: Message) -> list[Command]:
        """`about` holds what the status says of the process, rather than of the core."""
        self._longest_gap, self._ticked_at = max(self._longest_gap, now - self._ticked_at), now
        if self._link.start_if_down(now):
            self.settings_changed()
            self._unannounced = list(self._guard.blocks.by_serial.values())
        for block in self._unannounced[-_EVENTS_PER_TICK:]:
            announce_block(self._link, "", block, "")
        del self._unannounced[-_EVENTS_PER_TICK:]
        if now >= self._next_status:
            self._send_status(now, about)
        commands: list[Command] = []
        for message in self._link.exchange():
            if "log" in message:
                log.log(message["level"], "%s", message["log"])
            elif "restored" in message:
                commands += self._restore(StoredCommand(*message["restored"]), now)
                commands += self._guard.allow_list_changed()
            else:
                commands += self._answer(message, now)
        return commands

    def _send_status(self, now: float, about: Message) -> None:
        self._next_status, offset, guard = now + STATUS_SECONDS, _clock_offset(), self._guard
        status = {
            **about,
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

    def _answer(self, request: Message, now: float) -> list[Command]:
        try:
            commands = self._obey(request, now)
        except (UserError, LookupError) as error:
            is_unknown = isinstance(error, LookupError)
            self._link.send(reply=request["request"], error=str(error), is_unknown=is_unknown)
            return []
        self._link.send(reply=request["request"])
        return commands

    def _obey(self, request: Message, now: float) -> list[Command]:
        guard, operator = self._guard, self._guard.operator
        address = ip_address(request["address"]).packed if request.get("address") else None
        match request["do"]:
            case "block" if guard.settings.mode == "observe":
                raise UserError("the controller is in observe mode, and drops nothing")
            case "block" if address:
                seconds, note = request["seconds"], request["note"]
                commands = operator.block(address, seconds, note, now)
                _store(self._link, "block", address_text(address), seconds, note)
                return commands
            case "unblock":
                return operator.unblock(request.get("id"), address, now)
            case "approve":
                return operator.approve(request["id"], now)
            case "allow":
                commands = operator.allow(network := ip_network(request["prefix"]))
                _store(self._link, "allow", str(network), None, request["note"])
                return commands + guard.allow_list_changed()
            case _:
                operator.disallow(network := ip_network(request["prefix"]))
                _store(self._link, "allow", str(network), seconds=0)
                return guard.allow_list_changed()

    def _restore(self, stored: StoredCommand, now: float) -> list[Command]:
        operator, (kind, subject, until, note) = self._guard.operator, stored
        try:
            if until is None:
                return operator.allow(ip_network(subject))
            return operator.block(ip_address(subject).packed, until - time.time(), note, now)
        except (UserError, ValueError) as error:
            log.warning("dropping the stored command to %s %s: %s", kind, subject, error)
            _store(self._link, kind, subject, seconds=0)
            return []

    def _restore_at_start(self) -> bool:
        """Restore them before any switch connects, so that an allowed host is never blocked."""
        path = self._guard.settings.state_directory / DATABASE
        try:
            stored = read_commands(path)
        except FAULTS as error:
            log.error("cannot yet read the manual blocks and allow-list in %s: %s", path, error)
            return False
        for each in sorted(stored, key=lambda each: each.kind):
            self._restore(each, time.monotonic())
        self._guard.allow_list_changed()
        return True
