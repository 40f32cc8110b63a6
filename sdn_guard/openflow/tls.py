"""TLS to switches, the same on both frameworks.

Ryu's own serves one connection only, and os-ken's shares one TLS state between two threads.
"""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sdn_guard.errors import UserError

log = logging.getLogger(__name__)

HANDSHAKE_SECONDS, MAX_HANDSHAKES = 10.0, 256
_READ_BYTES = 1 << 16
Handler = Callable[[Any, Any], None]


def server_context(key: str | None, cert: str | None, ca: str | None) -> ssl.SSLContext | None:
    given = {"--ctl-privkey": key, "--ctl-cert": cert, "--ca-certs": ca}
    if not any(value is not None for value in given.values()):
        return None
    if not (key and cert and ca):
        missing = " and ".join(flag for flag, value in given.items() if not value)
        raise UserError(f"TLS needs all of {', '.join(given)}: {missing} must be given too")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(cert, key, password="")
        context.load_verify_locations(ca)
    except OSError as error:
        raise UserError(f"cannot use the TLS files {key}, {cert} and {ca}: {error}") from error
    return context


class _TlsSocket:
    def __init__(self, plain: Any, context: ssl.SSLContext) -> None:
        self._plain = plain
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def shake_hands(self) -> None:
        deadline = time.monotonic() + HANDSHAKE_SECONDS
        while True:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            self._plain.settimeout(left)
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            finally:
                self._plain.sendall(self._outgoing.read())
            self._fill()

    def recv(self, size: int) -> bytes:
        while True:
            try:
                with self._lock:
                    return self._tls.read(size)
            except ssl.SSLWantReadError:
                self._fill()
            except ssl.SSLError:
                return b""

    def sendall(self, data: bytes) -> None:
        with self._lock:
            if data:
                self._tls.write(data)
            encrypted = self._outgoing.read()
        self._plain.sendall(encrypted)

    def _fill(self) -> None:
        data = self._plain.recv(_READ_BYTES)
        with self._lock:
            self._incoming.write(data) if data else self._incoming.write_eof()


def secured(handle: Handler, context: ssl.SSLContext) -> Handler:
    unfinished: dict[Any, None] = {}  # oldest first

    def shake_hands_first(plain: Any, address: Any) -> None:
        secure, unfinished[plain] = _TlsSocket(plain, context), None
        for oldest in list(unfinished)[:-MAX_HANDSHAKES]:
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        try:
            secure.shake_hands()
        except OSError as error:
            _complain(address[0], getattr(error, "reason", None) or str(error))
            plain.close()
            return
        finally:
            del unfinished[plain]
        handle(secure, address)

    return shake_hands_first


@lru_cache(maxsize=256)  # a peer may retry for ever
def _complain(host: str, reason: str) -> None:
    log.warning("refused a TLS connection from %s: %s", host, reason)
