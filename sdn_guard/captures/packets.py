"""A batch of IP and ARP packets, as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdn_guard.core.arrays import Bools, Floats, Ints
from sdn_guard.core.network.fields import Octets


@dataclass(frozen=True)
class Packets:
    time: Floats  # seconds since 1970, with joined captures laid end to end
    stamp: Floats  # the time that the file gives
    size: Ints  # on the wire, had the link been Ethernet
    ethertype: Ints
    is_broadcast: Bools
    is_tunnel: Bools  # the packet that it carries comes next
    captured: Ints  # how many of the octets are not padding
    octets: Octets  # from the IP or ARP header on, padded with zeros

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, chosen: Any) -> Packets:
        return Packets(*(column[chosen] for column in vars(self).values()))


def joined(parts: list[Packets]) -> Packets:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Packets(*(np.concatenate(each) for each in columns))
