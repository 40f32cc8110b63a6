"""Sums over groups of flows, kept current without visiting the flows that a poll left alone."""

import numpy as np

from sdn_guard.core.arrays import Floats, Ints, untouched_zeros


class Totals:
    """Keeps `width` values for each row, and their sums over each group of rows."""

    def __init__(self, group_of_row: Ints, width: int = 1) -> None:
        self._group_of_row = group_of_row
        # Adding and later subtracting the same float32 leaves no residue to speak of in float64.
        self._parts: Floats = untouched_zeros(np.float32, width, len(group_of_row))
        self._sums: Floats = untouched_zeros(np.float64, width, len(group_of_row))

    def set(self, rows: Ints, *columns: Floats) -> None:
        groups = self._group_of_row[rows].astype(np.intp)
        for parts, sums, column in zip(self._parts, self._sums, columns, strict=True):
            np.add.at(sums, groups, np.subtract(column, parts[rows], dtype=np.float64))
            parts[rows] = column

    def clear(self, row: int) -> None:
        self._sums[:, self._group_of_row[row]] -= self._parts[:, row]
        self._parts[:, row] = 0

    def of(self, groups: Ints) -> Floats:
        """One row per group asked for, one column per value."""
        return self._sums.take(groups, axis=1).astype(np.float32).T

    def around(self, rows: Ints) -> Floats:
        """The first value's sum over each row's own group."""
        return self.of(self._group_of_row[rows])[:, 0]

    def parts(self, rows: Ints) -> Floats:
        """What these rows now add to their groups, one row per value."""
        return self._parts.take(rows, axis=1)
