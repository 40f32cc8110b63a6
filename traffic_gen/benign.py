"""Traffic over real sockets, against the servers in services.py."""

import itertools
import random
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from dpkt import dns, icmp

from traffic_gen import services
from traffic_gen.containment import Surroundings
from traffic_gen.pacing import batches
from traffic_gen.payloads import Variety
from traffic_gen.stream import ATTACK_TTL, SEGMENT_BYTES, Outcome, Stream

_PATIENCE_SECONDS = 1.0
_SAMPLE_SECONDS = 0.02
_SHARE_SPENT_WAITING = 0.9  # of the time between requests, so that the next is not late
_LAST_ANSWER_SECONDS = 0.3
_PARALLEL_CONNECTIONS = 6
_MAX_POOL = 1000
_VISITORS = 4
# For each kind of UDP: its default size, and the packets that a request draws.
_UDP = {
    "dns": (120, 1),
    "dhcp": (300, 1),
    "voice": (172, 1),
    "quic": (1250, 4),
    "video": (1316, 0),
    "multicast": (1316, 0),
}
_REQUEST_START, _ANOTHER_LINE = b"GET / HTTP/1.1\r\nHost: lab\r\n", b"X-More: to come\r\n"
_LONG_POLL = b"POST /events HTTP/1.1\r\nHost: lab\r\n\r\n"
_SUCCESS = re.compile(rb"HTTP/1.1 200 .*?content-length: (\d+).*?\r\n\r\n", re.I | re.S)


class Client:
    def __init__(self, stream: Stream, host: Surroundings) -> None:
        self._stream, self._host = stream, host
        self._family = socket.AF_INET6 if stream.is_ipv6 else socket.AF_INET
        self._draw, self._variety = random.Random(stream.seed), Variety(stream)
        self._routes = itertools.cycle(itertools.product(stream.targets, stream.sources or [None]))
        self._port = services.port_of(stream)
        self._outcome, self._counting = Outcome(), threading.Lock()

    def run(self, outcome: Outcome) -> None:
        self._outcome = outcome
        kinds: dict[str, Callable[[], None]] = {
            "web": lambda: self._visit(self._browse),
            "http": lambda: self._visit(self._request_once),
            "http-reset": lambda: self._visit(self._request_once),
            "connect": self._warm_pool,
            "half-open": self._knock,
            "upload": self._keep_connection,
            "download": self._keep_connection,
            "rpc": self._keep_connection,
            "tunnel": self._tunnel,
            "ping": self._ping,
            "metrics": self._send_metrics,
            "http-flood": lambda: self._visit(self._request_once),
            "slowloris": lambda: self._hold(_REQUEST_START, _ANOTHER_LINE),
            "typing": lambda: self._hold(_REQUEST_START, _ANOTHER_LINE),
            "long-poll": lambda: self._hold(_LONG_POLL, b""),
        }
        kinds.get(self._stream.kind, self._send_datagrams)()

    def _size(self, default: int) -> int:
        return default if self._stream.size is None else self._stream.size

    def _socket(
        self, kind: int, source: str | None, protocol: int = 0, port: int = 0
    ) -> socket.socket:
        made = socket.socket(self._family, kind, protocol)
        # Where a host has several links, its routes choose among them. A group has no route.
        if self._host.link_count == 1 or self._stream.kind in ("multicast", "dhcp"):
            device = self._host.interface.encode()
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        if self._stream.is_attack:
            level, hops = socket.IPPROTO_IP, socket.IP_TTL
            if self._stream.is_ipv6:
                level, hops = socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS
            made.setsockopt(level, hops, ATTACK_TTL)
        if source or port:
            made.bind((source or "", port))
        return made

    def _connect(self, route: tuple[str, str | None]) -> socket.socket:
        target, source = route
        connection = self._socket(socket.SOCK_STREAM, source)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(_PATIENCE_SECONDS)
        with ExitStack() as on_failure:
            on_failure.enter_context(connection)
            connection.connect((target, self._port))
            on_failure.pop_all()
        return connection

    def _attempts(self, most: int = 1) -> Iterator[int]:
        for count in batches(self._stream, most):
            self._outcome.sent += count
            yield count

    def _answered(self, asked_at: float, count: int = 1, source: str | None = None) -> None:
        with self._counting:
            self._outcome.answered += count
            self._outcome.credit(count, source)
        self._time_round_trip(asked_at)

    def _time_round_trip(self, asked_at: float) -> None:
        samples = self._outcome.round_trips
        if not samples or asked_at - samples[-1][0] >= _SAMPLE_SECONDS:
            samples.append((asked_at, time.time() - asked_at))

    def _visit(self, request: Callable[[tuple[str, str | None]], None]) -> None:
        """Visitors are independent: one that waits out a lost packet holds up no other."""
        attempts, turn = self._attempts(), threading.Lock()

        def visitor() -> None:
            while True:
                with turn:
                    if next(attempts, None) is None:
                        return
                    route = next(self._routes)
                asked_at = time.time()
                with suppress(OSError):
                    request(route)
                    self._answered(asked_at, source=route[1])

        count = self._stream.clients or (_VISITORS if self._stream.rate else 1)
        with ThreadPoolExecutor(count) as visitors:
            for finished in [visitors.submit(visitor) for _ in range(count)]:
                finished.result()

    def _browse(self, route: tuple[str, str | None]) -> None:
        with ExitStack() as page:
            connections = [
                page.enter_context(self._connect(route)) for _ in range(_PARALLEL_CONNECTIONS)
            ]
            for connection in self._draw.choices(connections, k=self._draw.randint(6, 30)):
                _fetch(connection, int(self._size(20_000) * self._draw.expovariate(1)))

    def _request_once(self, route: tuple[str, str | None]) -> None:
        resets = self._stream.kind == "http-reset"
        with self._connect(route) as connection:
            _fetch(connection, self._size(600), close=not resets)
            if resets:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _knock(self) -> None:
        for _ in self._attempts():
            target, source = next(self._routes)
            with self._socket(socket.SOCK_STREAM, source) as connection:
                connection.setblocking(False)
                connection.connect_ex((target, self._port))

    def _warm_pool(self) -> None:
        """Open many connections at once, and hold them until the next burst."""
        with ExitStack() as pool:
            for _ in self._attempts():
                pool.close()
                target, source = next(self._routes)
                for _ in range(min(self._size(100), _MAX_POOL)):
                    connection = pool.enter_context(self._socket(socket.SOCK_STREAM, source))
                    connection.setblocking(False)
                    connection.connect_ex((target, self._port))

    def _hold(self, first: bytes, later: bytes) -> None:
        """Hold requests open, and replace those that the server has closed."""
        held: dict[socket.socket, float] = {}  # when each is due its next line
        for _ in batches(self._stream, 1):
            now = time.monotonic()
            for connection in [each for each, due in held.items() if due <= now]:
                held[connection] = now + self._stream.period
                try:
                    connection.send(later)
                except OSError:
                    del held[connection]
                    connection.close()
            if len(held) < (self._stream.clients or _MAX_POOL):
                self._outcome.sent += 1
                with suppress(OSError):
                    connection = self._connect(next(self._routes))
                    held[connection] = now + self._stream.period
                    connection.send(first)
        for connection in held:
            connection.close()

    def _keep_connection(self) -> None:
        kind = self._stream.kind
        size = self._size(200 if kind == "rpc" else SEGMENT_BYTES)
        connection = None
        with ExitStack() as open_connection:
            for count in self._attempts(1 if kind == "rpc" else max(1, (1 << 19) // max(size, 1))):
                asked_at = time.time()
                try:
                    if not connection:
                        route = next(self._routes)
                        connection = open_connection.enter_context(self._connect(route))
                    if kind == "upload":
                        connection.sendall(bytes(size * count))
                    else:
                        _fetch(connection, size * count)
                    self._answered(asked_at, count, route[1])
                except OSError:
                    open_connection.close()
                    connection = None
                    time.sleep(0.1)

    def _send_datagrams(self) -> None:
        default_size, replies = _UDP[self._stream.kind]
        size = self._size(default_size)
        is_query = self._stream.kind in ("dns", "quic")
        asking = services.REQUEST.pack(replies, size, False)
        rest = max((40 if is_query else size) - len(asking), 0)

        def request(number: int) -> bytes:
            if self._port == services.DNSMASQ:
                return bytes(dns.DNS(id=number % 65536, qd=[dns.DNS.Q(name=services.LOOKED_UP)]))
            return asking + self._variety.payload(rest)

        self._exchange(socket.SOCK_DGRAM, 0, self._port, request, replies)

    def _send_metrics(self) -> None:
        for _ in self._attempts():
            target, source = next(self._routes)
            port = 0  # the system's choice
            if self._stream.ports != "random":
                port = self._variety.source_port(self._outcome.sent)
            with suppress(OSError), self._socket(socket.SOCK_DGRAM, source, port=port) as sender:
                sender.sendto(self._variety.payload(self._size(40)), (target, self._port))

    def _tunnel(self) -> None:
        protocol, size = self._draw.choice(services.TUNNEL_PROTOCOLS), self._size(1000)
        self._exchange(socket.SOCK_RAW, protocol, 0, lambda _: self._variety.payload(size), 0)

    def _ping(self) -> None:
        is_ipv6, size = self._stream.is_ipv6, self._size(56)
        identity = self._draw.randrange(65536)
        asked_at: dict[int, float] = {}  # by sequence number: an answer may follow later requests

        def echo(number: int) -> bytes:
            asked_at[number % 65536] = time.time()
            data = struct.pack("!HH", identity, number % 65536) + self._variety.payload(size)
            return bytes(icmp.ICMP(type=128 if is_ipv6 else 8, data=data))

        def is_ours(packet: bytes) -> bool:
            reply = packet if is_ipv6 else packet[20:]
            if reply[0] not in (0, 129) or reply[4:6] != identity.to_bytes(2):
                return False
            if then := asked_at.pop(int.from_bytes(reply[6:8]), None):
                self._time_round_trip(then)
            return True

        protocol = socket.IPPROTO_ICMPV6 if is_ipv6 else socket.IPPROTO_ICMP
        self._exchange(socket.SOCK_RAW, protocol, 0, echo, 1, is_ours)

    def _exchange(
        self,
        kind: int,
        protocol: int,
        port: int,
        request: Callable[[int], bytes],
        replies: int,
        is_ours: Callable[[bytes], bool] = lambda _: True,
    ) -> None:
        """Send on schedule whether or not answers come. At a slow pace, read each as it arrives."""
        with ExitStack() as stack:
            sockets = {
                source: stack.enter_context(self._socket(kind, source, protocol))
                for source in self._stream.sources or [None]
            }
            sources = {made: source for source, made in sockets.items()}
            received = 0

            def collect(wait: float) -> None:
                nonlocal received
                for ready in select.select(list(sources), [], [], wait)[0]:
                    answers = 0
                    with suppress(OSError):
                        for _ in range(1024):
                            answers += is_ours(ready.recv(64, socket.MSG_DONTWAIT))
                    self._outcome.credit(answers, sources[ready])
                    received += answers

            def await_answers(until: float) -> None:
                while received < replies * self._outcome.sent and (now := time.time()) < until:
                    collect(until - now)

            spacing = 1 / self._stream.rate if self._stream.rate else 0.0
            for count in self._attempts(64):
                if replies:
                    collect(0)
                asked_at = time.time()
                for number in range(self._outcome.sent - count, self._outcome.sent):
                    target, source = next(self._routes)
                    with suppress(OSError):
                        sockets[source].sendto(request(number), socket.MSG_DONTWAIT, (target, port))
                if spacing >= 0.002:
                    await_answers(asked_at + min(_SHARE_SPENT_WAITING * spacing, _PATIENCE_SECONDS))
            if replies:
                # Closing on answers still in flight would refuse them.
                await_answers(time.time() + _LAST_ANSWER_SECONDS)
                self._outcome.answered = min(received // replies, self._outcome.sent)


def _fetch(connection: socket.socket, size: int, close: bool = False) -> None:
    closing = "Connection: close\r\n" * close
    connection.sendall(f"GET /{size} HTTP/1.1\r\nHost: lab\r\n{closing}\r\n".encode())
    head = _SUCCESS.match(data := connection.recv(1 << 18))
    if not head:
        raise ConnectionResetError
    remaining = head.end() + int(head[1]) - len(data)
    while remaining > 0:
        if not (data := connection.recv(1 << 18)):
            raise ConnectionResetError
        remaining -= len(data)
