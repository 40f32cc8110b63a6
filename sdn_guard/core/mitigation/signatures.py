"""What a flood's samples have in common."""

from collections import Counter as Tally
from collections.abc import Sequence

from sdn_guard.core.flows.samples import ENOUGH
from sdn_guard.core.identities import Counter, Packet, Signature

# Packets (lab): among a few, two innocent ones hide the flood's port. So wait for this many.
ENOUGH_TO_SHOW_NO_PORT = 24
# Share of the samples (lab): a port that this many have is the flood's.
AGREEMENT = 0.85


def signature_of(counter: Counter, packets: Sequence[Packet]) -> Signature:
    """The ports that these packets agree on, if they are enough to tell."""
    if len(packets) < ENOUGH:
        return Signature(counter)
    # A real connection repeats its ports, and a flood mostly does not. So where there are
    # enough pairs of ports, each pair has one vote, however busy it is.
    signatures = [packet.signature for packet in packets]
    pairs = list(set(signatures))
    voters = pairs if len(pairs) >= ENOUGH else signatures
    return Signature(
        counter,
        _agreed([voter.source_port for voter in voters]),
        _agreed([voter.destination_port for voter in voters]),
    )


def is_conclusive(signature: Signature, packets: Sequence[Packet]) -> bool:
    """Whether more samples would be unlikely to show a port."""
    return signature.has_a_port or len(packets) >= ENOUGH_TO_SHOW_NO_PORT


def _agreed(votes: Sequence[int | None]) -> int | None:
    value, count = Tally(votes).most_common(1)[0]
    return value if count >= AGREEMENT * len(votes) else None
