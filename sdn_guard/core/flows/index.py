"""Small, reusable numbers for keys, so that their state can live in NumPy arrays.

The keys are packed into arrays too, and found by a chained hash table. In a dict, a flow's
keys would take twice the memory of all its other state.
"""

import mmap
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sdn_guard.core.arrays import Ints, untouched_zeros

NOBODY = 0  # never handed out: its state is all zeros, so lookups of it need no branch


class Index[Key: tuple[Any, ...]]:
    """Gives each key a number for as long as anything holds it, and arrays by that number.

    `layout` is the struct format of a key's fields, and `rebuild` makes a key of them. A nested
    key needs `flatten` to give them.
    """

    def __init__(
        self,
        limit: int,
        layout: str,
        rebuild: Callable[[Any], Key],
        flatten: Callable[[Key], tuple[Any, ...]] = tuple,
    ) -> None:
        self._layout, self._rebuild, self._flatten = struct.Struct(f"={layout}"), rebuild, flatten
        self._width = self._layout.size
        self.holders = untouched_zeros(np.int32, limit + 1)
        # Memory views and a map, since NumPy is slow at one element at a time.
        self._holders = self.holders.data
        self._packed = mmap.mmap(-1, (limit + 1) * self._width, access=mmap.ACCESS_COPY)
        self._buckets = limit // 2 + 1
        self._first = np.zeros(self._buckets, np.int32).data  # by bucket
        self._next = untouched_zeros(np.int32, limit + 1).data  # in its bucket, or the free list
        self._free, self._count = NOBODY, 0
        self._columns: list[NDArray[Any]] = []
        self.generation = untouched_zeros(np.int32, limit + 1)  # how often each has been freed

    def __len__(self) -> int:
        return self._count

    def column(self, kind: DTypeLike, *width: int) -> NDArray[Any]:
        """A new array for the caller alone to write. Freeing a number zeroes its element."""
        self._columns.append(untouched_zeros(kind, len(self.holders), *width))
        return self._columns[-1]

    def number(self, key: Key) -> int:
        """The key's number, or NOBODY."""
        return self._find(self._layout.pack(*self._flatten(key)))

    def hold(self, key: Key) -> int:
        """Become one more holder of the key's number. A new key gets one."""
        packed, width = self._layout.pack(*self._flatten(key)), self._width
        if not (number := self._find(packed)):
            self._count += 1
            number, self._free = self._free or self._count, self._next[self._free]
            self._packed[number * width : (number + 1) * width] = packed
            bucket = hash(packed) % self._buckets
            self._next[number], self._first[bucket] = self._first[bucket], number
        self._holders[number] += 1
        return number

    def key(self, number: int) -> Key:
        if not self._holders[number]:
            raise KeyError(number)
        return self._rebuild(self._layout.unpack_from(self._packed, number * self._width))

    def packed_keys(self, numbers: Ints) -> NDArray[np.void]:
        """Many keys at once, each as the bytes that `layout` gives it."""
        keys: NDArray[np.void] = np.frombuffer(self._packed, f"V{self._width}")[numbers]
        return keys

    def release(self, number: int) -> bool:
        """Let go of a number, and say whether that freed it."""
        self._holders[number] -= 1
        if self._holders[number]:
            return False
        packed = self._packed[number * self._width : (number + 1) * self._width]
        links, at = self._first, hash(packed) % self._buckets
        while links[at] != number:
            links, at = self._next, links[at]
        links[at] = self._next[number]
        self._next[number], self._free = self._free, number
        self._count -= 1
        self.generation[number] += 1
        for column in self._columns:
            column[number] = 0
        return True

    def _find(self, packed: bytes) -> int:
        # Python salts its hash of bytes, so nobody can choose addresses that share a bucket.
        number, width = self._first[hash(packed) % self._buckets], self._width
        while number and self._packed[number * width : (number + 1) * width] != packed:
            number = self._next[number]
        return number
