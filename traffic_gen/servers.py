"""The servers that generated traffic talks to."""

import asyncio
import re
import socket
import struct
import threading
import time
from contextlib import ExitStack, suppress
from itertools import product
from typing import cast

from traffic_gen.services import (
    ANSWERING,
    COLLECTOR,
    HTTP,
    REQUEST,
    SINK,
    SLOW_WEB,
    STALLED,
    TUNNEL_PROTOCOLS,
    VIDEO,
    WORKERS,
)
from traffic_gen.stream import ATTACK_TTL, MAX_SIZE

_WORKER_COUNT, _WORKER_PATIENCE_SECONDS = 150, 60
_SLOW_BACKLOG, _SLOW_REQUEST_SECONDS = 4, 0.01
_MAX_REPLY_PACKETS = 32
_ERROR_REPLY_BYTES = 12  # as a DNS server answers nonsense
_SO_RCVBUFFORCE = 33
_MAX_PAGE_BYTES = 1 << 22
_PAGE = re.compile(rb"GET /(\d{0,7})")


def _page(size: int, closing: bool) -> bytes:
    head = b"HTTP/1.1 200 OK\r\n" + b"Connection: close\r\n" * closing
    return head + b"Content-Length: %d\r\n\r\n" % size + bytes(size)


class _Web(asyncio.Protocol):
    """Answers `GET /N` with N bytes."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if asked := _PAGE.match(data):
            size = min(int(asked[1] or 600), _MAX_PAGE_BYTES)
            closing = b"connection: close" in data.lower()
            self._transport.write(_page(size, closing))
            if closing:
                self._transport.close()


def _bound(kind: socket.SocketKind, port: int) -> socket.socket:
    server = socket.socket(socket.AF_INET6, kind)
    server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
    server.bind(("::", port))
    server.setblocking(False)
    return server


def _answer(server: socket.socket) -> None:
    with suppress(OSError):  # nothing more to read, or no room to send
        for _ in range(64):
            request, client = server.recvfrom(REQUEST.size)
            count, size, is_attack = REQUEST.unpack(request.ljust(REQUEST.size, b"\0"))
            option = (
                (socket.IPPROTO_IP, socket.IP_TTL)
                if "." in client[0]
                else (socket.IPPROTO_IPV6, socket.IPV6_HOPLIMIT)
            )
            marks = [(*option, struct.pack("i", ATTACK_TTL))] * is_attack
            # A reply reads as a request for one small packet, and two servers must not rally.
            if client[1] not in ANSWERING:
                for _ in range(min(count or 1, _MAX_REPLY_PACKETS)):
                    server.sendmsg(
                        [bytes(min(size or _ERROR_REPLY_BYTES, MAX_SIZE))], marks, 0, client
                    )


def _drain(sink: socket.socket) -> None:
    with suppress(OSError):
        for _ in range(1024):
            sink.recv(1)


async def _serve(seconds: float) -> None:
    loop = asyncio.get_running_loop()
    with ExitStack() as sockets:
        for port in ANSWERING:
            server = sockets.enter_context(_bound(socket.SOCK_DGRAM, port))
            loop.add_reader(server, _answer, server)
        sockets.enter_context(_bound(socket.SOCK_DGRAM, VIDEO))
        for family, tunnel in product((socket.AF_INET, socket.AF_INET6), TUNNEL_PROTOCOLS):
            # Unlike UDP, a raw socket that is left to fill up answers with errors.
            sink = sockets.enter_context(socket.socket(family, socket.SOCK_RAW, tunnel))
            sink.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
            sink.setblocking(False)
            loop.add_reader(sink, _drain, sink)
        sockets.enter_context(_bound(socket.SOCK_STREAM, STALLED)).listen(0)
        for port, protocol in ((HTTP, _Web), (SINK, asyncio.Protocol)):
            await loop.create_server(protocol, sock=_bound(socket.SOCK_STREAM, port), backlog=1024)
        print("serving", flush=True)
        await asyncio.sleep(seconds)


def serve(seconds: float) -> None:
    asyncio.run(_serve(seconds))


def collect(seconds: float) -> None:
    with _bound(socket.SOCK_DGRAM, COLLECTOR) as sink:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            _drain(sink)
            time.sleep(0.02)


def serve_with_workers(seconds: float) -> None:
    """As Apache's prefork does: a request has a worker to itself until its head is complete."""

    def work() -> None:
        while True:
            with suppress(OSError), server.accept()[0] as client, client.makefile("rb") as lines:
                client.settimeout(_WORKER_PATIENCE_SECONDS)
                if b"\r\n" in lines:
                    client.sendall(_page(600, closing=True))

    server = _bound(socket.SOCK_STREAM, WORKERS)
    server.setblocking(True)
    server.listen(512)
    for _ in range(_WORKER_COUNT):
        threading.Thread(target=work, daemon=True).start()
    time.sleep(seconds)


def serve_slowly(seconds: float) -> None:
    with _bound(socket.SOCK_STREAM, SLOW_WEB) as server:
        server.listen(_SLOW_BACKLOG)
        server.settimeout(1)
        turn = time.monotonic()
        deadline = turn + seconds
        while (now := time.monotonic()) < deadline:
            # By the clock, so that its capacity does not depend on the machine's load.
            turn = max(turn + _SLOW_REQUEST_SECONDS, now - 0.05)
            time.sleep(max(turn - now, 0))
            with suppress(OSError), server.accept()[0] as connection:
                connection.settimeout(0.05)
                connection.recv(4096)
                connection.sendall(_page(600, closing=True))
