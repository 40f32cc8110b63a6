"""`python -m traffic_gen KIND TARGET...`: send one stream, and print its outcome as JSON."""

import argparse
import json
import sys
import time
from dataclasses import asdict

from traffic_gen.containment import survey
from traffic_gen.stream import (
    KINDS,
    MAX_SECONDS,
    PAYLOADS,
    PORT_ORDERS,
    PROGRAMS,
    SEQUENCES,
    SHAPES,
    Outcome,
    Refused,
    Stream,
)

# A run starts dozens of generators, and each needs only one of these.
lazy from traffic_gen import servers
lazy from traffic_gen.attacks import prepare_attack
lazy from traffic_gen.benign import Client
lazy from traffic_gen.programs import prepare_program

_SERVERS = {
    "serve": ("serve", "answer the other kinds, for --seconds"),
    "collector": ("collect", "take UDP metrics, and answer nothing"),
    "slow-web": ("serve_slowly", "serve 100 pages a second, one at a time, with a backlog of 4"),
    "workers": ("serve_with_workers", "serve pages with 150 workers, one for each request"),
}


def _parser() -> argparse.ArgumentParser:
    kinds = {name: what for name, (_, what) in _SERVERS.items()} | KINDS
    parser = argparse.ArgumentParser(
        prog="python -m traffic_gen",
        description="Generate traffic between Mininet hosts, and nowhere else.",
        epilog="kinds:\n" + "\n".join(f"  {kind:16}{what}" for kind, what in kinds.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("kind", choices=kinds, metavar="KIND")
    add("targets", nargs="*", default=[], metavar="ADDRESS")
    add("--rate", type=float, help="per second (default 100); 0 is flat out")
    add("--size", type=int, help="payload bytes")
    add("--seconds", type=float, help=f"how long (default 5, at most {MAX_SECONDS})")
    add("--start", type=float, help="seconds to wait first")
    add("--shape", choices=SHAPES)
    add("--period", type=float, help="seconds from one pulse to the next (default 1)")
    add("--port", type=int, help="default: the kind's service, or a closed port for a flood")
    add("--source-port", type=int, help="as a reflector would: from this port, to random ones")
    add("--sources", nargs="+", metavar="ADDRESS", help="send from these, or from `random` ones")
    add("--via", nargs="+", metavar="ADDRESS", help="reflectors")
    add("--mac", metavar="ADDRESS", help="use the MAC of the host with this address, or `random`")
    add("--vlan", type=int, help="tag the frames")
    add("--clients", type=int, help="requests that may be open at once")
    add("--pause", type=float, help="seconds for which an attack rests when its answers cease")
    add("--sequence", choices=SEQUENCES, help="of an ACK flood's sequence numbers")
    add("--ports", choices=PORT_ORDERS, help="source ports (default random)")
    add("--payload", choices=PAYLOADS, help="default: same for a flood, else random")
    add("--random-sizes", action="store_true", help="from 1 up to --size")
    add("--padded", action="store_true", help="pad short frames to 60 bytes")
    add("--tcp-options", action="store_true", help="give SYNs the options of a real system")
    add("--icmp-type", type=int)
    add("--seed", type=int)
    add("--on-cue", action="store_true", help="say `ready`, then wait for a line of input")
    return parser


def main() -> None:
    options = vars(_parser().parse_args())
    on_cue = options.pop("on_cue", False)
    try:
        if options["kind"] in _SERVERS:
            survey()
            serve = getattr(servers, _SERVERS[options["kind"]][0])
            serve(min(options.get("seconds", MAX_SECONDS), MAX_SECONDS))
            return
        options |= {name: tuple(value) for name, value in options.items() if type(value) is list}
        stream = Stream(**options)
        host = survey()
        host.check(stream)
        if stream.kind in PROGRAMS:
            send = prepare_program(stream)
        else:
            send = prepare_attack(stream, host) if stream.is_crafted else Client(stream, host).run
        if on_cue:
            print("ready", flush=True)
            if not sys.stdin.readline():
                return
        time.sleep(stream.start)
        outcome = Outcome(started=time.time())
        send(outcome)
    except (Refused, OSError) as error:
        sys.exit(f"traffic_gen: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    outcome.ended = time.time()
    print(json.dumps(asdict(outcome)))


if __name__ == "__main__":
    main()
