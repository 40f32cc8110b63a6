"""Label packets by who sent them, and when."""

import math
import re
from collections.abc import Sequence
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from sdn_guard.captures.matching import Sorted
from sdn_guard.core.arrays import Ints
from sdn_guard.detectors.model import BENIGN_KIND
from sdn_guard.errors import UserError
from sdn_guard.settings import Network

_FORM = re.compile(r"([^@=]+)(?:@(\d+\.?\d*)?-(\d+\.?\d*)?)?(?:=([\w-]+))?")


class Attacker(NamedTuple):
    network: Network
    start: float = 0.0  # seconds into the capture
    end: float = math.inf
    kind: str = "attack"


def parse_attacker(text: str) -> Attacker:
    if not (parts := _FORM.fullmatch(text.strip())):
        raise UserError(f"{text} is not ADDRESS[@START-END][=KIND], such as 10.0.0.9@5-20=syn")
    try:
        network = ip_network(parts[1])
    except ValueError as error:
        raise UserError(str(error)) from error
    start, end = float(parts[2] or 0), float(parts[3] or math.inf)
    if end <= start:
        raise UserError(f"{text} ends before it starts")
    return Attacker(network, start, end, (parts[4] or "attack").lower())


class Labeller:
    """Serves any number of captures, one after another."""

    def __init__(self, attackers: Sequence[Attacker]) -> None:
        self._attackers = attackers
        self.kinds = np.array([BENIGN_KIND, *(attacker.kind for attacker in attackers)])
        self.unmatched = set(attackers)

    def numbers(self, found: Sorted, began: float) -> Ints:
        """Each packet's index in `kinds`. `began` is the time of its capture's first packet."""
        seconds = found.packets.time - began
        numbers = np.zeros(len(found.protocol), np.int64)
        for number, attacker in enumerate(self._attackers, 1):
            network, start, end, _ = attacker
            prefix, mask = (
                np.frombuffer(each.packed.ljust(16, b"\0"), np.uint8)
                for each in (network.network_address, network.netmask)
            )
            is_theirs = ((found.sources & mask) == prefix).all(axis=1)
            is_theirs &= found.datagrams.is_ipv6 == (network.version == 6)
            is_theirs &= (start <= seconds) & (seconds <= end)
            numbers[is_theirs] = number
            if is_theirs.any():
                self.unmatched.discard(attacker)
        return numbers
