"""The service's copy of the controller's blocks, completed from the history after a restart."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any

from pydantic import ValidationError

from sdn_guard.core.mitigation.records import PROGRESS
from sdn_guard.service import schemas
from sdn_guard.service.effects import effect_of
from sdn_guard.service.link import Message

MAX_EXPIRED = 1000
# A rule that is found in a switch does not say why it was made.
_CAUSE = ("victim", "attack", "kind", "reason", "conditions", "packet_rate")


def as_shown(block: Message) -> Message:
    left = 0 if block["state"] == "expired" else max(block["until"] - time.time(), 0)
    return {**block, "seconds_left": round(left, 1), "effect": effect_of(block)}


class BlockList:
    """Keeps the blocks in force and the latest that have ended, each by its id, oldest first."""

    def __init__(self) -> None:
        self.current: dict[int, Message] = {}
        self.expired: dict[int, Message] = {}
        # In force when the last service stopped. Their switches may hold them still.
        self._interrupted: dict[int, Message] = {}
        self._recalled: dict[int, Message] = {}  # those of them that have turned up again
        self._is_in_order = True

    def find(self, block_id: int) -> Message | None:
        return self.current.get(block_id) or self.expired.get(block_id)

    def recall(self, events: Iterable[Message], sampled: Collection[int]) -> None:
        """Take each block's last event from the history, oldest first."""
        for event in events:
            with suppress(ValidationError):
                block = schemas.StoredBlock.model_validate(event["block"]).model_dump()
                block["has_sample"] = block["id"] in sampled
                if block["state"] == "expired":
                    self._end(block, event["event"] == "released", event["detail"], event["time"])
                else:
                    self._interrupted[block["id"]] = block

    def follow(self, event: str, block: Message, detail: str, at: float) -> Message:
        """Take a block as the controller tells of it, and give it with all that is known of it."""
        block_id = block["id"]
        if earlier := self._interrupted.pop(block_id, None) or self.expired.pop(block_id, None):
            self._recalled[block_id], self._is_in_order = earlier, False
        known = self.current.get(block_id) or earlier or {}
        block = block | {"has_sample": event == "sampled" or known.get("has_sample", False)}
        if earlier := self._recalled.get(block_id):
            block["since"] = earlier["since"]
            if not (block["attack"] or block["manual"]):
                block |= {key: earlier[key] for key in _CAUSE}
        if block["state"] != "expired":
            self.current[block_id] = block
            return block
        self.current.pop(block_id, None)
        self._recalled.pop(block_id, None)
        return self._end(block, event == "released", detail, at)

    def advance(self, progress: list[list[Any]], switches: Collection[int]) -> None:
        """`progress` names every block that the controller holds."""
        for block_id, *fields in progress:
            if block := self.current.get(block_id):
                block.update(zip(PROGRESS, fields, strict=True))
        if not self._is_in_order:
            by_age = sorted(self.current.values(), key=itemgetter("since"))
            self.current, self._is_in_order = {block["id"]: block for block in by_age}, True
        held = {block_id for block_id, *_ in progress} if self._interrupted else set()
        for block in list(self._interrupted.values()):
            if block["switch"] in switches and block["id"] not in held:
                del self._interrupted[block["id"]]
                self._end(block, block["state"] == "active", "during a restart", time.time())

    def _end(self, block: Message, took_effect: bool, why: str, at: float) -> Message:
        ended = self.expired[block["id"]] = block | {
            "state": "expired",
            "awaits_approval": False,
            "until": min(block["until"], at),
            "took_effect": took_effect,
            "ending": why,
        }
        if len(self.expired) > MAX_EXPIRED:
            del self.expired[next(iter(self.expired))]
        return ended
