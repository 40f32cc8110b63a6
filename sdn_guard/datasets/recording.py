"""Write the controller's feature rows to CSV. They carry no label: the model is no witness."""

import logging
import time
from pathlib import Path

import numpy as np

from sdn_guard.errors import UserError
from sdn_guard.features.columns import FEATURE_SET, FEATURES, feature_matrix
from sdn_guard.features.readings import RX_BYTES, TX_BYTES, Bools
from sdn_guard.features.window import Window
from sdn_guard.identities import address_text

log = logging.getLogger(__name__)

IDENTITY = ("feature_set", "dt", "window", "switch", "port_no", "src", "dst", "packet_kind")
TOTALS = ("total_packets", "total_bytes", "total_packetins", "total_tx_bytes", "total_rx_bytes")
_NUMBERS = ",".join(["%.0f"] * (len(TOTALS) + 1) + ["%.8g"] * len(FEATURES))


class Recorder:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = path.open("x", encoding="utf-8")
        except FileExistsError as error:
            raise UserError(f"will not record over {path}: it exists already") from error
        except OSError as error:
            raise UserError(f"cannot record to {path}: {error.strerror}") from error
        print(*IDENTITY, *TOTALS, "excused", *FEATURES, sep=",", file=self._file, flush=True)
        self._packet_ins = 0
        self._failed = False

    def __call__(self, window: Window, is_excused: Bools) -> None:
        self._packet_ins += window.packet_ins
        if self._failed or not len(window):
            return
        table, rows = window.table, window.rows
        numbers = np.column_stack(
            [
                table.packets[rows].sum(axis=1),
                table.octets[rows].sum(axis=1),
                np.full(len(rows), self._packet_ins),
                window.ports.lookup(table.port[rows])[:, [TX_BYTES, RX_BYTES]],
                is_excused,
                feature_matrix(window, list(FEATURES)),
            ]
        )
        ended, lines = time.time(), []
        for row, seconds, values in zip(
            rows.tolist(), window.seconds, numbers.tolist(), strict=True
        ):
            port, (source, destination, kind) = table.flows.key(row)
            lines.append(
                f"{FEATURE_SET},{ended:.3f},{seconds:.3f},{port.switch},{port.number},"
                f"{address_text(source)},{address_text(destination)},{kind:d},"
                f"{_NUMBERS % tuple(values)}\n"
            )
        try:
            self._file.write("".join(lines))
            self._file.flush()
        except OSError as error:
            self._failed = True
            log.error("recording to %s has stopped: %s", self._path, error.strerror)
