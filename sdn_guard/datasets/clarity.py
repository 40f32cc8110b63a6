"""Which rows of our own recordings are worth learning from."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.detectors.model import ATTACK, BENIGN

NUMBERS = ("dt", "attack_overlap", "excused")
KEYS = ("run_id", "switch", "port_no", "src", "packet_kind", "attack_kind")
# A window that an attack only touches shows mostly what came before or after it.
LEAST_OVERLAP = 0.9
LAG_SECONDS = 0.5  # a busy lab reports the last packets of an attack this late
ROWS_PER_SENDER = {ATTACK: 100, BENIGN: 300}


def clear_rows(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Those that have one right answer, and on which the controller would ask for it."""
    # What else a source sends while it floods is neither: the source is blocked either way.
    attacked_at = rows["dt"].where(rows["label"] == ATTACK)
    source = [rows[key] for key in ("run_id", "switch", "port_no", "src")]
    latest = attacked_at.groupby(source, observed=True).ffill().fillna(-np.inf)
    is_benign = (rows["label"] == BENIGN) & (rows["dt"] - latest > LAG_SECONDS)
    is_clear = (is_benign | (rows["attack_overlap"] >= LEAST_OVERLAP)) & (rows["excused"] == 0)
    clear = rows[is_clear].sample(frac=1, random_state=0)
    # An attack or a monitor on fifty flows is one example, and must not outweigh fifty on one.
    # In a capture all hosts are behind one port, and each is a sender of its own.
    is_capture = rows.groupby("run_id", observed=True)["port_no"].transform("nunique") == 1
    is_capture &= rows.groupby("run_id", observed=True)["switch"].transform("nunique") == 1
    clear = clear.assign(src=clear["src"].cat.codes.where(is_capture, -1))
    nth = clear.groupby(list(KEYS), observed=True).cumcount()
    chosen: NDArray[np.bool_] = rows.index.isin(
        clear.index[nth < clear["label"].map(ROWS_PER_SENDER)]
    )
    return chosen
