"""What each column of a recording or a generated dataset means."""

MEANINGS = {
    "feature_set": "Names the version of these meanings",
    "dt": "When the window ended, in seconds since 1970",
    "window": "The window's length in seconds, by the switch's clock",
    "switch": "Datapath id of the switch where the flow enters",
    "port_no": "The port where it enters",
    "src": "Source address, or `any` for a pool of strangers",
    "dst": "Destination address, or `any` for a pool, and for ARP and solicitations",
    "packet_kind": "IP protocol, or from 256: later fragment, odd-flag TCP, ICMP unreachable, "
    "ICMPv6 parameter problem, neighbour solicitation, ARP",
    "total_packets": "The flow's packets since it was first counted",
    "total_bytes": "Its bytes since then",
    "total_packetins": "Packet-ins from hosts since the controller started",
    "total_tx_bytes": "Bytes that the port has ever sent to its host",
    "total_rx_bytes": "Bytes that the port has ever received",
    "excused": "1 if the controller would not hold the row against its sender, as with a reply",
    "pktcount": "The flow's packets in the window",
    "bytecount": "Its bytes in the window",
    "pktperflow": "The published name for packets in the window: equal to pktcount",
    "byteperflow": "Likewise equal to bytecount",
    "pktrate": "Packets per second",
    "dur": "Seconds since the flow was first counted",
    "flows": "IP flows being counted on the switch",
    "packetins": "Packet-ins from the switch's hosts in the window",
    "Pairflow": "1 if the reverse flow is being counted",
    "Protocol": "IP protocol; 1 for ICMP of either family, 44 for later fragments, 0 for ARP",
    "tx_bytes": "Bytes that the port sent to its host in the window",
    "rx_bytes": "Bytes that the port received in the window",
    "tx_kbps": "The port's kilobits per second to its host",
    "rx_kbps": "The port's kilobits per second from its host",
    "tot_kbps": "Their sum",
    "bytes_per_packet": "Mean size after the Ethernet and IP headers",
    "request_share": "Share of packets that are TCP SYNs or ICMP echo requests",
    "unfinished_rate": "Packets per second that lead to no conversation: SYNs without a "
    "handshake, unacknowledged TCP, impossible flags, orphan fragments, empty datagrams, "
    "unanswered strangers, and echo and broadcast ARP requests",
    "reset_rate": "TCP packets per second that either end says belong to no connection",
    "refused_rate": "Once the receiver has returned a burst of ICMP errors: packets per second "
    "beyond what it had been accepting, and beyond what its own requests explain",
    "flooded_rate": "Packets per second to everyone, or to a receiver that cannot be found",
    "crowd_rate": "The four rates above, at most 150 per flow, summed over the other flows from "
    "this source or of this protocol to this destination; less for a flow slower than they are. "
    "A source's answered pings count half",
    "reverse_packets": "Packets coming back per packet sent",
    "reverse_bytes": "Bytes coming back per packet sent",
    "spoke_first": "1 if the flow was seen before its reverse",
    "flow_id": "Numbers the flows within a run",
    "attack_overlap": "Share of the window in which an attack was sending on this flow",
    "attack_kind": "The generator's name for that attack, or benign",
    "label": "1 if attack_overlap is above zero",
    "run_id": "The run's seed",
}
