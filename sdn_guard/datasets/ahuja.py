"""The 23 columns of the dataset by Ahuja, Singal and Mukhopadhyay (Mendeley Data, 2020)."""

import numpy as np
import pandas as pd

from sdn_guard.core.identities import ICMP, TCP, UDP

MEANINGS = {
    "dt": "Poll time in seconds. Runs lie over 60 s apart, as in the published data",
    "switch": "Datapath id",
    "src": "Source IPv4 address",
    "dst": "Destination IPv4 address",
    "pktcount": "The flow's packets so far",
    "bytecount": "Its bytes so far",
    "dur": "Its age in whole seconds",
    "dur_nsec": "The rest of its age, in nanoseconds",
    "tot_dur": "Its age in nanoseconds",
    "flows": "IP flows on the switch, plus one",
    "packetins": "Packet-ins so far, for the whole controller",
    "pktperflow": "Packets since the last poll; 0 at first sight",
    "byteperflow": "Bytes since the last poll; 0 at first sight",
    "pktrate": "pktperflow divided by the interval, rounded down",
    "Pairflow": "1 if a reverse flow exists",
    "Protocol": "TCP, UDP or ICMP",
    "port_no": "The port where the flow enters",
    "tx_bytes": "Bytes that port has sent so far",
    "rx_bytes": "Bytes it has received so far",
    "tx_kbps": "Kilobits per second that it sent since the last poll, rounded down",
    "rx_kbps": "Likewise received",
    "tot_kbps": "Their sum",
    "label": "1 for an attack",
}
_PROTOCOLS = {TCP: "TCP", UDP: "UDP", ICMP: "ICMP"}
_GAP_BETWEEN_RUNS = 120


def expressible(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that the published format can hold: TCP, UDP and ICMP between IPv4 addresses."""
    is_ipv4 = rows["src"].str.contains(".", regex=False) & rows["dst"].str.contains(
        ".", regex=False
    )
    return rows[rows["Protocol"].isin(_PROTOCOLS) & is_ipv4]


def published_columns(rows: pd.DataFrame, interval: float, starts_at: float) -> pd.DataFrame:
    """One run's labelled rows, with its clock moved to begin at `starts_at`."""

    def whole(column: pd.Series) -> pd.Series:
        return np.floor(column).astype("Int64")

    first_sight = rows["window"] >= rows["dur"] - 0.002
    nanoseconds = (rows["dur"] * 1000).round().astype("int64") * 10**6
    by_flow = rows.groupby("flow_id")
    packets, octets = (
        by_flow[total].diff().fillna(rows[window].round()).where(~first_sight, 0)
        for total, window in (("total_packets", "pktcount"), ("total_bytes", "bytecount"))
    )
    changed = {
        "dt": whole(rows["dt"] - rows["dt"].min() + starts_at + 0.5),
        "pktcount": whole(rows["total_packets"]),
        "bytecount": whole(rows["total_bytes"]),
        "dur": nanoseconds // 10**9,
        "dur_nsec": nanoseconds % 10**9,
        "tot_dur": nanoseconds,
        "flows": whole(rows["flows"] + 1),
        "packetins": whole(rows["total_packetins"]),
        "pktperflow": whole(packets),
        "byteperflow": whole(octets),
        "pktrate": whole(packets / interval),
        "Pairflow": whole(rows["Pairflow"]),
        "Protocol": rows["Protocol"].map(_PROTOCOLS),
        "tx_bytes": whole(rows["total_tx_bytes"]),
        "rx_bytes": whole(rows["total_rx_bytes"]),
        "tx_kbps": whole(rows["tx_kbps"]),
        "rx_kbps": whole(rows["rx_kbps"]),
        "tot_kbps": whole(rows["tx_kbps"]) + whole(rows["rx_kbps"]),
    }
    return rows.assign(**changed)[list(MEANINGS)]


def next_start(published: pd.DataFrame, started_at: float) -> float:
    return float(max(published["dt"], default=started_at)) + _GAP_BETWEEN_RUNS
