"""Write the controller's feature rows to CSV. They carry no label: the model is no witness."""

import itertools
import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdn_guard.core.features.columns import FEATURE_SET, LIVE_FEATURES, feature_matrix
from sdn_guard.core.features.window import Window
from sdn_guard.core.flows.readings import RX_BYTES, TX_BYTES, Bools
from sdn_guard.core.identities import address_text
from sdn_guard.detectors.model import ATTACK, BENIGN
from sdn_guard.detectors.tree_model import Leaf, TreeModel
from sdn_guard.errors import UserError

log = logging.getLogger(__name__)

IDENTITY = ("feature_set", "dt", "window", "switch", "port_no", "src", "dst", "packet_kind")
TOTALS = ("total_packets", "total_bytes", "total_packetins", "total_tx_bytes", "total_rx_bytes")
COLUMNS = (*IDENTITY, *TOTALS, "excused", *LIVE_FEATURES)
_LINE = ",".join(
    ["%s,%.3f,%.3f,%d,%d,%s,%s,%d", *["%.0f"] * (len(TOTALS) + 1), *["%.8g"] * len(LIVE_FEATURES)]
)
# A model with no opinion: a real one's suspicions would change when flows are read.
NO_OPINION = TreeModel(
    detector="none",
    feature_set=FEATURE_SET,
    features=[],
    classes=[BENIGN, ATTACK],
    training={},
    tree=[Leaf(probabilities=[1.0, 0.0], rows=0)],
)


class Rows:
    def __init__(self) -> None:
        self._packet_ins = 0

    def of(self, window: Window, is_suppressed: Bools, ended: float) -> dict[str, NDArray[Any]]:
        self._packet_ins += sum(window.packet_ins)
        table, rows, count = window.table, window.rows, len(window)
        directions = [table.flows.key(row).direction for row in rows.tolist()]
        columns = (
            *(np.full(count, FEATURE_SET), np.full(count, ended), window.seconds),
            *(table.switch[rows], table.port[rows]),
            *(np.array([address_text(each[:2][end]) for each in directions]) for end in (0, 1)),
            *(
                table.protocol[rows],
                table.packets[rows].sum(axis=1),
                table.octets[rows],
            ),
            np.full(count, self._packet_ins),
            *window.port_totals[window.port_slot][:, [TX_BYTES, RX_BYTES]].T,
            is_suppressed.astype(np.int8),
            *feature_matrix(window, list(LIVE_FEATURES)).T,
        )
        return dict(zip(COLUMNS, columns, strict=True))


class Recorder:
    def __init__(self, path: Path) -> None:
        if path.is_dir():
            raise UserError(f"cannot record to {path}: it is a folder")
        # A restart must neither lose the last recording, nor leave the network unguarded.
        numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
        self._path = next(
            each for each in itertools.chain([path], numbered) if not os.path.lexists(each)
        )
        try:
            self._file = self._path.open("x", encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot record to {path}: {error.strerror}") from error
        log.info("recording to %s", self._path)
        print(*COLUMNS, sep=",", file=self._file, flush=True)
        self._rows, self._failed = Rows(), False

    def __call__(self, window: Window, is_suppressed: Bools) -> None:
        if self._failed:
            return
        columns = self._rows.of(window, is_suppressed, time.time()).values()
        lines = [f"{_LINE % row}\n" for row in zip(*(c.tolist() for c in columns), strict=True)]
        try:
            self._file.write("".join(lines))
            self._file.flush()
        except OSError as error:
            self._failed = True
            log.error("recording to %s has stopped: %s", self._path, error.strerror)
