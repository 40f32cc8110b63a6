"""Run traffic_gen on a lab's hosts, and keep the record of what was sent."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from sdn_guard.errors import UserError
from sdn_guard.lab.network import Host, Network
from sdn_guard.lab.scenario import Planned
from traffic_gen.stream import Outcome, Stream

GENERATOR = (sys.executable, "-m", "traffic_gen")


@dataclass(frozen=True)
class Sent:
    """Ground truth: what a host was told to send, and when it really did."""

    host: str
    stream: Stream
    outcome: Outcome
    entry: int | None = None  # its place in the scenario's traffic; None for a probe


def start_servers(hosts: Iterable[Host]) -> None:
    for server in [host.start(*GENERATOR, "serve") for host in hosts]:
        _expect(server, "serving")


class Generators:
    """Started and waiting, so that all streams keep to one clock."""

    def __init__(self, network: Network, plan: Sequence[Planned]) -> None:
        self._plan = plan
        self._processes = [
            network[each.host].place.start(_command(each.stream), stdin=subprocess.PIPE)
            for each in plan
        ]
        for process in self._processes:
            _expect(process, "ready")

    def cue(self) -> None:
        for process in self._processes:
            print(file=process.stdin, flush=True)

    def finish(self) -> list[Sent]:
        sent = []
        for planned, process in zip(self._plan, self._processes, strict=True):
            said, _ = process.communicate(
                timeout=planned.stream.start + planned.stream.seconds + 60
            )
            if process.returncode:
                raise UserError(f"{planned.stream.kind} on {planned.host} failed: {said.strip()}")
            outcome = Outcome(**json.loads(said))
            sent.append(Sent(planned.host, planned.stream, outcome, planned.entry))
        return sent


def _command(stream: Stream) -> list[str]:
    options = asdict(stream)
    command = [*GENERATOR, options.pop("kind"), *options.pop("targets"), "--on-cue"]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            command += [flag] * value
        elif value not in (None, ()):
            command += [flag, *map(str, value if isinstance(value, tuple) else [value])]
    return command


def _expect(process: subprocess.Popen[str], word: str) -> None:
    assert process.stdout
    said = process.stdout.readline()
    if said.strip() != word:
        raise UserError(
            f"a traffic generator did not start: {(said + process.stdout.read()).strip()}"
        )
