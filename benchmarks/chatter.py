"""Keep many benign flows alive: each of this host's addresses pings each of a peer's, in turn.

Run on a lab host: python -m benchmarks.chatter OWN_SUBNET PEER_SUBNET SECONDS_PER_ROUND SECONDS
"""

import itertools
import socket
import sys
import time

ADDRESSES = 23  # on each host
NEW_PAIRS_PER_SECOND = 40  # faster, they would be aggregated
LONGEST_SECONDS = 600
_ECHO_REQUEST = bytes.fromhex("0800 f7ff 0000 0000")


def addresses(subnet: int) -> list[str]:
    return [f"10.1.{subnet}.{number}" for number in range(1, ADDRESSES + 1)]


def main(own: int, peer: int, seconds_per_round: int, seconds: int) -> None:
    pairs = []
    for source in addresses(own):
        pinger = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
        pinger.bind((source, 0))
        pinger.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)  # never past the link
        pairs += [(pinger, (target, 0)) for target in addresses(peer)]
    began = due = time.monotonic()
    for count, (pinger, target) in enumerate(itertools.cycle(pairs)):
        due += 1 / NEW_PAIRS_PER_SECOND if count < len(pairs) else seconds_per_round / len(pairs)
        if due > began + min(seconds, LONGEST_SECONDS):
            return
        if (early := due - time.monotonic()) > 0:
            time.sleep(early + 0.02)
        pinger.sendto(_ECHO_REQUEST, target)
        if count == len(pairs):
            print("all are talking", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
