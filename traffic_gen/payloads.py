"""What a stream's packets carry, and the ports that they come from."""

import random

from traffic_gen.stream import Stream

LOW_PORTS = range(1024, 32768)  # below the range that the hosts' sockets use
_FEW = 5
_VARYING_BYTES = 8


class Variety:
    """Gives each packet its payload and source port. The same seed gives the same ones."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._draw = stream, random.Random(stream.seed)
        self._first_port = self._draw.randrange(len(LOW_PORTS))

    def payload(self, size: int) -> bytes:
        stream, draw = self._stream, self._draw
        if stream.random_sizes and size:
            size = draw.randint(1, size)
        style = stream.payload or ("same" if stream.is_attack else "random")
        if style == "random":
            start = draw.randbytes(_VARYING_BYTES)
        else:
            start = bytes([draw.randrange(_FEW) if style == "few" else 0])
        return start.ljust(size, b"\0")[:size]

    def source_port(self, number: int) -> int:
        if self._stream.ports == "random":
            return self._draw.choice(LOW_PORTS)
        step = number if self._stream.ports == "rising" else 0
        return LOW_PORTS[(self._first_port + step) % len(LOW_PORTS)]
