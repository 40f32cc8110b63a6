"""Our flood generator beside hping3, both flat out."""

import json
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks.results import Result
from benchmarks.stock_tools import start_hping, stock_lab
from sdn_guard.lab.generators import GENERATOR

SECONDS, ROUNDS = 2, 3


def run() -> Iterator[Result]:
    with stock_lab("single,2", {"mode": "observe"}) as lab:
        victim, attacker = lab.network.hosts

        def rate(send: Callable[..., object], *arguments: object) -> float:
            def sent() -> int:
                shown = attacker.run("ip", "-json", "-stats", "link", "show", attacker.interface)
                return int(json.loads(shown)[0]["stats64"]["tx"]["packets"])

            before = sent()
            send(*arguments)
            return (sent() - before) / SECONDS

        def hping(options: str) -> None:
            start_hping(attacker, victim, f"--flood {options}", SECONDS).wait()

        for kind, options in (("syn", "-S"), ("udp", "--udp")):
            command = (*GENERATOR, kind, victim.ip, "--rate", 0, "--seconds", SECONDS)
            rounds = [(rate(attacker.run, *command), rate(hping, options)) for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            yield Result(
                f"Generator, {kind} flood",
                f"{ours:,.0f} packets/s against hping3's {theirs:,.0f}: {ours / theirs:.2f} times",
                "at least as fast",
                ours >= theirs,
            )
