"""Small, reusable numbers for keys, so that their state can live in NumPy arrays.

The keys are packed into arrays too, and found by a chained hash table. In a dict, a flow's
keys would take twice the memory of all its other state.
"""

import mmap
import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

Key = TypeVar("Key", bound=tuple[Any, ...])

NOBODY = 0  # never handed out: its state is all zeros, so lookups of it need no branch


class Index(Generic[Key]):
    """Numbers a key for as long as anything holds it.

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
        self.holders = np.zeros(limit + 1, np.int32)
        # Memory views and a map, since NumPy is slow at one element at a time.
        self._holders = self.holders.data
        self._packed = mmap.mmap(-1, (limit + 1) * self._width, access=mmap.ACCESS_COPY)
        self._buckets = limit // 2 + 1
        self._first = np.zeros(self._buckets, np.int32).data  # by bucket
        self._next = np.zeros(limit + 1, np.int32).data  # in the same bucket, or in the free list
        self._free, self._count = NOBODY, 0

    def __len__(self) -> int:
        return self._count

    def number(self, key: Key, is_held: bool = False) -> int:
        """With `is_held`, the caller becomes one more holder, and a new key gets a number."""
        packed, width = self._layout.pack(*self._flatten(key)), self._width
        # Python salts its hash of bytes, so nobody can choose addresses that share a bucket.
        bucket = hash(packed) % self._buckets
        number = first = self._first[bucket]
        while number and self._packed[number * width : (number + 1) * width] != packed:
            number = self._next[number]
        if is_held:
            if not number:
                self._count += 1
                number, self._free = self._free or self._count, self._next[self._free]
                self._packed[number * width : (number + 1) * width] = packed
                self._next[number], self._first[bucket] = first, number
            self._holders[number] += 1
        return number

    def key(self, number: int) -> Key:
        if not self._holders[number]:
            raise KeyError(number)
        return self._rebuild(self._layout.unpack_from(self._packed, number * self._width))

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
        return True
