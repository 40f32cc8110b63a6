"""Write to the event database, holding on to what it cannot take just now."""

import asyncio
import logging
import time
from collections import deque
from pathlib import Path

from sdn_guard.service import store
from sdn_guard.settings import Settings

log = logging.getLogger("sdn_guard")

MAX_WAITING = 50_000
RETRY_SECONDS, PRUNE_SECONDS = 1.0, 60.0


class History:
    """Queues events and operators' commands, and writes each burst as one transaction."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path = path
        self.settings_changed(settings)
        self.fault: str | None = None
        self._waiting: deque[store.Statement] = deque(maxlen=MAX_WAITING)
        # Kept apart, so that events never push them out.
        self._commands: dict[tuple[str, str], store.StoredCommand] = {}
        self._has_news, self._turn = asyncio.Event(), asyncio.Lock()

    def settings_changed(self, settings: Settings) -> None:
        self._retention = settings.history_days, settings.history_events

    def add(self, *statements: store.Statement) -> None:
        self._waiting += statements
        self._has_news.set()

    def keep(self, command: store.StoredCommand) -> None:
        self._commands[command.kind, command.subject] = command
        self._has_news.set()

    async def commands(self) -> list[store.StoredCommand]:
        """Those in force, oldest first, whether or not they have been written yet."""
        async with self._turn:
            stored = await asyncio.to_thread(store.read_commands, self.path)
            latest = {(each.kind, each.subject): each for each in stored} | self._commands
        now = time.time()
        return [each for each in latest.values() if each.until is None or each.until > now]

    async def flush(self) -> bool:
        """Say whether everything is now on disk."""
        async with self._turn:
            batch, commands, self._commands = list(self._waiting), self._commands, {}
            kept = [*map(store.adding_command, commands.values()), *store.pruning(*self._retention)]
            self._waiting.clear()
            try:
                await asyncio.to_thread(store.write, self.path, batch + kept)
            except store.FAULTS as error:
                self._waiting = deque([*batch, *self._waiting], MAX_WAITING)
                self._commands = commands | self._commands
                if not self.fault:
                    log.error("cannot write to %s: %s. Protection goes on", self.path, error)
                self.fault = str(error)
                return False
            if self.fault:
                log.info("%s is being written again", self.path)
            self.fault = None
            return True

    async def keep_writing(self) -> None:
        while True:
            self._has_news.clear()
            if not await self.flush():
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await asyncio.wait([asyncio.create_task(self._has_news.wait())], timeout=PRUNE_SECONDS)
            self._has_news.set()
            await asyncio.sleep(0.05)  # a burst of events makes one transaction
