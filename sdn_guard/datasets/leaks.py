"""Tell by their content the columns that would give a false score."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdn_guard.datasets.cells import IPV4, Batch, NotNumbers
from sdn_guard.datasets.names import ADDRESS, ID, ROW, TIME, is_measurement, mentions_label
from sdn_guard.datasets.table import numbered
from sdn_guard.datasets.vocabulary import names_benign

type Values = pd.Categorical | NDArray[np.float32]

# IPv4, perhaps with a port or a prefix length; then IPv6 and MAC addresses.
_ADDRESS = (
    rf"{IPV4}([:/]\d+)?|"
    r"([0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}|([0-9a-f]{2}-){5}[0-9a-f]{2}"
)
_MOMENT = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ t].*)?|\d\d?:\d\d(:\d\d)?(\.\d+)?"
)
_ENOUGH_ROWS = 20  # to tell anything from a column's content
_ENOUGH_FOR_CHANCE = 50  # in fewer rows, true features are often all distinct, or separate classes
_FIRST_ADDRESS, _ADDRESSES = 1 << 24, 1 << 32  # 1.0.0.0, and the end of IPv4
_HOSTS_PER_NETWORK = 3
_GLANCE = 1000  # rows, which are enough to clear most columns


def reason_by_content(sample: Batch, at: int, is_text: bool) -> str | None:
    """Why a column with these first rows is no feature."""
    name = sample.names[at]
    if not is_text:
        with suppress(NotNumbers):  # which is reported when the column is read
            return None if is_measurement(name) else _reason_by_numbers(sample.numbers(at))
        return None
    for reason, pattern in ((TIME, _MOMENT), (ADDRESS, _ADDRESS)):
        if sample.all_match(at, pattern):
            return reason
    # This saves reading a long column of ids. Fewer rows could be a true feature's first values.
    return ID if is_text_id(name, sample.texts(at), least_rows=_GLANCE) else None


def is_text_id(name: str, values: pd.Categorical, least_rows: int = _ENOUGH_ROWS) -> bool:
    """Whether most rows have a value of their own. The commonest may be a filler, such as 0."""
    counts = np.sort(values.value_counts().to_numpy())[:-1]
    rows = counts.sum()
    return bool(rows >= least_rows and len(counts) > rows / 2) and not is_measurement(name)


def is_port(sample: Batch, at: int) -> bool:
    """Whether this is second or fourth of: an address, its port, an address, its port."""
    patterns = (_ADDRESS, r"\d{1,5}|0x[0-9a-f]+") * 2
    return any(
        0 <= first <= len(sample.columns) - len(patterns)
        and all(sample.all_match(first + n, pattern) for n, pattern in enumerate(patterns))
        for first in (at - 1, at - 3)
    )


def _reason_by_numbers(numbers: NDArray[np.float64]) -> str | None:
    if len(numbers) < _ENOUGH_ROWS:
        return None
    with np.errstate(invalid="ignore"):
        if (np.diff(numbers) == 1).mean() > 0.9:  # in joined files it starts again
            return ROW
    # As numbers, IPv4 addresses are large, and crowd into few networks of 256.
    values = np.unique(numbers[numbers > 0])
    if len(values) and values[0] >= _FIRST_ADDRESS and values[-1] < _ADDRESSES and _whole(values):
        is_crowded = len(values) >= _HOSTS_PER_NETWORK * len(np.unique(values // 256))
        if is_crowded:  # and so do seconds since 1970
            return f"{ADDRESS} or {TIME}" if 1e9 < values[0] < 2e9 else ADDRESS
    return None


def _whole(numbers: NDArray[np.float64]) -> bool:
    return bool((numbers == np.floor(numbers)).all())


class IdFinder:
    """Finds the columns of whole numbers that never repeat within a file, in any order."""

    def __init__(self, names: Iterable[str]) -> None:
        self._suspects = set(names)
        self._parts: dict[str, list[NDArray[np.float64]]] = defaultdict(list)
        self._most_rows = 0

    def add(self, name: str, numbers: NDArray[np.float64]) -> None:
        if name in self._suspects:
            self._parts[name].append(numbers)
            self._check(name, numbers[:_GLANCE])

    def end_file(self) -> None:
        for name in list(self._parts):
            numbers = np.concatenate(self._parts[name])
            self._most_rows = max(self._most_rows, len(numbers))
            self._check(name, numbers)
        self._parts.clear()

    def found(self) -> set[str]:
        return self._suspects if self._most_rows >= _ENOUGH_FOR_CHANCE else set()

    def _check(self, name: str, numbers: NDArray[np.float64]) -> None:
        if not _whole(numbers) or len(pd.unique(numbers)) < len(numbers):
            self._suspects.remove(name)
            del self._parts[name]


def _can_tell(is_attack: NDArray[np.int8]) -> bool:
    return len(is_attack) >= _ENOUGH_FOR_CHANCE and bool(is_attack.min() != is_attack.max())


def _decides(values: Values, is_attack: NDArray[np.int8]) -> bool:
    """Whether there are few values, and none is found in both classes."""
    for step in (len(values) // _GLANCE + 1, 1):
        codes = numbered([values[::step]])
        count = codes.max() + 1
        if count > len(codes) / 10 or numbered([codes, is_attack[::step]]).max() + 1 > count:
            return False
    return True


def is_copy(name: str, values: Values, labels: pd.Categorical, is_attack: NDArray[np.int8]) -> bool:
    """Whether this is the label again, in numbers or other words, and no mere good feature."""
    if is_measurement(name) and not mentions_label(name):
        return False
    if not _can_tell(is_attack) or not _decides(values, is_attack):
        return False
    if mentions_label(name):
        return True
    count = numbered([values]).max() + 1
    if count == len(labels.categories) == numbered([values, labels]).max() + 1 and count > 2:
        return True
    if not isinstance(values, pd.Categorical):
        return bool((values == is_attack).all() or (values == 1 - is_attack).all())
    of_benign_rows = values[is_attack == 0].dropna().unique()
    return all(value in ("-", "false", "no") or names_benign(value) for value in of_benign_rows)


def separates(values: Values, is_attack: NDArray[np.int8]) -> bool:
    """Whether this column alone tells the classes apart: a number by one threshold."""
    if not _can_tell(is_attack):
        return False
    if isinstance(values, pd.Categorical):
        return _decides(values, is_attack)
    for step in (len(values) // _GLANCE + 1, 1):
        benign, attacks = (values[::step][is_attack[::step] == label] for label in (0, 1))
        has_both = len(benign) and len(attacks)
        if has_both and not (benign.max() < attacks.min() or attacks.max() < benign.min()):
            return False
    return True
