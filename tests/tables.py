"""Small made-up tables in the formats that we read."""

import numpy as np
import pandas as pd

from sdn_guard.datasets import ahuja
from sdn_guard.datasets.reader import read_table


def ahuja_like(runs=6, flows=8, polls=5, seed=0):
    """Attacks have small packets. Each observation is listed for two ports."""
    draw, rows = np.random.default_rng(seed), []
    for run, flow in np.ndindex(runs, flows):
        rate, size = draw.integers(50, 600), draw.integers(54, 99) if flow % 2 else 1066
        for poll, port in np.ndindex(polls, 2):
            row = dict.fromkeys(ahuja.MEANINGS, 0) | {
                "dt": 1000 * run + 30 * poll,
                "src": f"10.0.0.{flow + 1}",
                "dst": "10.0.0.99",
                "pktcount": rate * 30 * poll,
                "pktrate": rate,
                "byteperflow": rate * size * 30,
                "Protocol": ("TCP", "UDP", "ICMP")[flow % 3],
                "bytecount": size,
                "port_no": port,
                "tx_bytes": draw.integers(10**6),
                "rx_kbps": draw.integers(400) / 4,
            }
            rows.append(row | {"label": flow % 2})
    return pd.DataFrame(rows)


def blobs(rows=300, seed=0, kinds=("benign", "syn", "scan")):
    """Each attack is far out along a feature of its own."""
    draw = np.random.default_rng(seed)
    names = np.array(kinds)[np.arange(rows) % len(kinds)]
    data = pd.DataFrame(draw.uniform(1, 20, (rows, 4)), columns=["a", "b", "c", "noise"])
    for column, kind in zip("abc", kinds[1:], strict=False):
        data.loc[names == kind, column] = draw.uniform(900, 4000, (names == kind).sum())
    return data, names


def overlapping(rows):
    """Every other row is an attack, and neither feature tells which for certain."""
    draw, is_attack = np.random.default_rng(0), np.arange(rows) % 2
    return pd.DataFrame(
        {
            "rate": draw.normal(5 + is_attack).round(3),
            "size": draw.integers(60, 90, rows) + 9.0 * is_attack,
            "label": np.where(is_attack, "attack", "normal"),
        }
    )


def read(tmp_path, content, name="rows.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, **options)
