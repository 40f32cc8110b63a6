"""What the service knows of the controller, and how it asks things of it."""

import asyncio
import itertools
import time
from collections import Counter as Tally
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

from sdn_guard.places import DATABASE
from sdn_guard.service import store
from sdn_guard.service.history import History
from sdn_guard.service.link import Message
from sdn_guard.service.webhook import Webhook
from sdn_guard.settings import Settings

MAX_EXPIRED, TRAFFIC_POINTS, ANSWER_SECONDS = 1000, 300, 10.0


class State:
    """Mirrors the controller's status and blocks, for the API to read without asking it."""

    def __init__(self, settings: Settings, send: Callable[[Message], None]) -> None:
        self.settings, self._send = settings, send
        self.history = History(settings.state_directory / DATABASE, settings)
        self.webhook = Webhook()
        self.status: Message = {}
        self.blocks: dict[int, Message] = {}  # oldest first
        self.expired: OrderedDict[int, Message] = OrderedDict()
        self.traffic: deque[Message] = deque(maxlen=TRAFFIC_POINTS)
        self.event_counts: Tally[str] = Tally()
        self._requests = itertools.count()
        self._waiting: dict[int, asyncio.Future[Message]] = {}

    def hear(self, message: Message) -> None:
        if "settings" in message:
            self.settings = Settings.model_validate(message["settings"])
            self.history.settings_changed(self.settings)
        elif "status" in message:
            self._update(message["status"], message["progress"])
        elif "store" in message:
            self.history.keep(store.StoredCommand(*message["store"]))
        elif "reply" in message:
            if (waiting := self._waiting.get(message["reply"])) and not waiting.done():
                waiting.set_result(message)
        else:
            self._follow(message)

    async def restore_commands(self) -> None:
        """For a controller that could not read them when it started."""
        while True:
            try:
                for command in await asyncio.to_thread(store.read_commands, self.history.path):
                    self._send({"restored": command})
                return
            except store.FAULTS:
                await asyncio.sleep(1)

    async def ask(self, **command: Any) -> Message:
        number = next(self._requests)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._send({"request": number, **command})
            return await asyncio.wait_for(self._waiting[number], ANSWER_SECONDS)
        finally:
            del self._waiting[number]

    def note(
        self, event: str, source: str | None, detail: str, block: Message | None = None
    ) -> None:
        record = {
            "time": time.time(),
            "event": event,
            "block_id": block and block["id"],
            "source": source,
            "victim": block and block["victim"],
            "detail": detail,
            "block": block and dict(block),
        }
        self.event_counts[event] += 1
        self.history.add(store.adding_event(record))
        self.webhook.announce(self.settings.webhook, record)

    def _follow(self, message: Message) -> None:
        block, event = message["block"], message["event"]
        if block["state"] == "expired":
            self.blocks.pop(block["id"], None)
            self.expired[block["id"]] = block | {"until": min(block["until"], message["time"])}
            if len(self.expired) > MAX_EXPIRED:
                self.expired.popitem(last=False)
        else:
            self.blocks[block["id"]] = block
        if event == "sampled":
            self.history.add(store.adding_sample(block["id"], message["headers"]))
        elif event:
            self.note(event, block["source"], message["detail"] or block["reason"], block)

    def _update(self, status: Message, progress: list[Any]) -> None:
        for serial, state, until, dropped in progress:
            if block := self.blocks.get(serial):
                block.update(state=state, until=until, packets_dropped=dropped)
        if (seconds := status["time"] - self.status.get("time", status["time"])) > 0:
            received, dropped = (
                max(status[key] - self.status[key], 0) / seconds
                for key in ("packets_received", "packets_dropped")
            )
            passed = max(received - dropped, 0)
            self.traffic.append({"time": status["time"], "passed": passed, "dropped": dropped})
        self.status = status
