"""The NumPy columns that the core passes around."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def untouched_zeros(kind: DTypeLike, *shape: int) -> NDArray[Any]:
    """An array that costs no memory until it is written, and so never needs to grow."""
    # np.zeros would ask for pages of 2 MB, and clearing those stalls the first flood's verdict.
    size = math.prod(shape) * np.dtype(kind).itemsize
    return np.ndarray(shape, kind, mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY))
