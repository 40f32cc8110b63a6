"""The entries of a block: what it stops, its trickle, and what it lets pass."""

from collections.abc import Iterator
from typing import Any

from sdn_guard.core.commands import LIMIT_BURST, LIMIT_RATE, Drop, LetPass, WatchHandshake
from sdn_guard.core.identities import Counter
from sdn_guard.core.network.packet_classes import ACK, RST, SYN
from sdn_guard.openflow import matches, pipeline
from sdn_guard.openflow.framework import ofp, parser
from sdn_guard.openflow.messages import (
    add,
    add_meter,
    barrier,
    delete,
    delete_meter,
    goto,
    mark,
    output,
)
from sdn_guard.openflow.pipeline import SERIAL_SHIFT, Kind, Reason, Table, cookie

_HANDSHAKE_SECONDS = 1  # the shortest hard timeout


def blocking(command: Drop) -> Iterator[Any]:
    """The first message is the block. The last asks the switch to confirm it."""
    rule, match = command.rule, matches.of_rule(command.rule)
    timed = _timed(command.serial, command.seconds)
    if rule.precedes_counting:
        drop, trickle = pipeline.ADMIT_DROP, pipeline.ADMIT_TRICKLE
        if rule.signature.has_a_port:
            drop, trickle = pipeline.ADMIT_DROP_AT_A_PORT, pipeline.ADMIT_TRICKLE_AT_A_PORT
        yield add(drop, match, **timed)
        meter = pipeline.FIRST_TRICKLE_METER + command.meter
        if command.adds_meter:
            yield delete_meter(meter)
            yield add_meter(meter, ofp.OFPMF_PKTPS, LIMIT_RATE, LIMIT_BURST)
        to_us = parser.OFPInstructionMeter(meter), output(ofp.OFPP_CONTROLLER)
        yield add(trickle, match, *to_us, **timed)
    else:
        yield add(pipeline.GUARD_DROP, match, **timed)
        # Dropped too, but sampled: a flood that changes its kind or its victim is noticed.
        bits = match.get("metadata", [0])[0] | Reason.EVEN_IF_DROPPED
        sampled, signed = match | {"metadata": (bits, bits)}, mark(command.serial << SERIAL_SHIFT)
        yield add(pipeline.GUARD_DROP_AND_SAMPLE, sampled, signed, goto(Table.PACKET_IN), **timed)
    yield barrier()


def passing(command: LetPass) -> Any:
    is_connection = command.rule.signature.source_port is not None
    priority = pipeline.ADMIT_CONNECTION if is_connection else pipeline.ADMIT_SERVICE
    timed = _timed(command.serial, command.seconds)
    return add(priority, matches.of_rule(command.rule), goto(Table.COUNT), **timed)


def watching(command: WatchHandshake) -> Any:
    signature = command.rule.signature._replace(counter=Counter.PLAIN)
    match = matches.of_rule(command.rule._replace(signature=signature))
    match["tcp_flags"] = ACK, SYN | RST | ACK
    timed = _timed(command.serial, _HANDSHAKE_SECONDS)
    return add(pipeline.ADMIT_HANDSHAKE, match, mark(Reason.SIGNAL), goto(Table.COUNT), **timed)


def unblocking(serial: int) -> Any:
    return delete(ofp.OFPTT_ALL, {}, cookie(Kind.BLOCK, serial), pipeline.WHOLE_MASK)


def _timed(serial: int, seconds: int) -> dict[str, int]:
    return {"cookie": cookie(Kind.BLOCK, serial), "hard_timeout": seconds}
