"""Small, reusable numbers for keys, so that their state can live in NumPy arrays."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)

NOBODY = 0  # never handed out: its state is all zeros, so lookups of it need no branch


class Numbering(Generic[Key]):
    """Numbers a key for as long as anything holds it."""

    def __init__(self, limit: int) -> None:
        self._numbers: dict[Key, int] = {}
        self._keys: dict[int, Key] = {}
        self._free: list[int] = []
        self.holders = np.zeros(limit + 1, np.int32)
        self.tenant = np.zeros(limit + 1, np.int32)  # counts the keys that have had each number

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, key: Key) -> int:
        return self._numbers.get(key, NOBODY)

    def key(self, number: int) -> Key:
        return self._keys[number]

    def hold(self, key: Key) -> int:
        number = self.number(key)
        if number == NOBODY:
            number = self._free.pop() if self._free else len(self._numbers) + 1
            self._numbers[key], self._keys[number] = number, key
            self.tenant[number] += 1
        self.holders[number] += 1
        return number

    def release(self, number: int) -> bool:
        """Let go of a number, and say whether that freed it."""
        self.holders[number] -= 1
        if self.holders[number]:
            return False
        del self._numbers[self._keys.pop(number)]
        self._free.append(number)
        return True
