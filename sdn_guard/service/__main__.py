"""The service process. The controller starts it, and speaks to it on its standard streams."""

import asyncio
import json
import logging
import os
import sys
import threading

from sdn_guard.places import forget_address
from sdn_guard.service.link import MAX_UNSENT_BYTES, Message
from sdn_guard.service.state import State
from sdn_guard.settings import Settings

_NICENESS = 15  # where cores are few, the polls and the switch come first
_turn = threading.Lock()


def _send(message: Message) -> None:
    try:
        with _turn:
            print(json.dumps(message), flush=True)
    except BrokenPipeError:
        pass  # the controller has gone, and our input is about to end


class _ToController(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send({"log": self.format(record), "level": record.levelno})


async def _serve() -> None:
    lines = asyncio.StreamReader(MAX_UNSENT_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(lines), sys.stdin
    )
    state, early = None, []
    tasks: list[asyncio.Task[None]] = []
    while (line := await lines.readline()).endswith(b"\n"):
        message = json.loads(line)
        if state:
            state.hear(message)
        elif "settings" not in message:
            early.append(message)  # from while an earlier service process was down
        else:
            state = State(Settings.model_validate(message["settings"]), _send)
            for each in early:
                state.hear(each)
            jobs = [state.history.keep_writing()]
            if message.get("needs_commands"):
                jobs.append(state.restore_commands())
            if state.settings.http != "off":
                from sdn_guard.service.server import keep_serving

                jobs.append(keep_serving(state))
            tasks += map(asyncio.create_task, jobs)
    if state:
        forget_address(state.settings.state_directory)
        await state.history.flush()
    os._exit(0)  # without waiting for clients


os.nice(_NICENESS)
logging.basicConfig(level=logging.ERROR, format="%(message)s", handlers=[_ToController()])
logging.getLogger("sdn_guard").setLevel(logging.INFO)
asyncio.run(_serve())
