"""Listen for HTTP, as soon as the port is free."""

import asyncio
import logging
import os
import secrets
import socket
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from sdn_guard.errors import UserError
from sdn_guard.output.files import writing
from sdn_guard.places import ADDRESS, TOKEN, forget_address
from sdn_guard.service.api import make_app
from sdn_guard.service.protocol import ImpatientProtocol
from sdn_guard.service.state import State

log = logging.getLogger("sdn_guard")

RETRY_SECONDS = 2.0
_MAX_HEADER_BYTES, _MAX_CONNECTIONS = 16 << 10, 900


def _token(folder: Path) -> str:
    path = folder / TOKEN
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            os.fchmod(file.fileno(), 0o600)
            if not (token := file.read().strip()):
                file.write(token := secrets.token_urlsafe(32))
    except OSError as error:
        log.error("cannot keep a token in %s: %s. Nobody can make changes", path, error.strerror)
        return secrets.token_urlsafe(32)
    return token


async def _listen(address: str) -> socket.socket:
    parts, has_complained = urlsplit(f"//{address}"), False
    family = socket.AF_INET6 if "[" in address else socket.AF_INET
    while True:
        try:
            return socket.create_server((parts.hostname, parts.port), family=family)
        except OSError as error:
            if not has_complained:
                cause = os.strerror(error.errno or 0)
                log.error(
                    "no dashboard on %s until it is free: %s. Protection goes on", address, cause
                )
            has_complained = True
            await asyncio.sleep(RETRY_SECONDS)


async def keep_serving(state: State) -> None:
    address, folder = state.settings.http, state.settings.state_directory
    app = make_app(state, _token(folder))
    forget_address(folder)
    listener = await _listen(address)
    url = "http://" + address.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
    try:
        with writing(folder / ADDRESS) as file:
            print(url, file=file)
    except UserError as error:
        log.error("%s", error)
    log.info("the dashboard is at %s; `sdn-guard status` gives a link with its token", url)
    config = uvicorn.Config(
        app,
        http=ImpatientProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
    )
    await uvicorn.Server(config).serve([listener])
