"""The work that the default loader will do for a file, in proportion to the file's length.

A pickle can name one object many times for a few bytes each. So hashing or copying what it builds could cost
exponentially more than reading it, and is paid for beforehand.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

# A step is one object visited, or this many bytes or elements of one.
_ITEMS_IN_A_STEP = 16
STEPS_FOR_A_BYTE, FREE_STEPS = 8, 1 << 17


class Budget:
    def __init__(self, file_bytes: int) -> None:
        self._left = FREE_STEPS + STEPS_FOR_A_BYTE * file_bytes
        self._keys_by_hash: dict[int, list[Any]] = {}

    def _spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise pickle.UnpicklingError(
                "the checkpoint asks for far more work than a file of its size should. If you trust it, pass "
                "weights_only=False"
            )

    def spend_on_items(self, count: int) -> None:
        self._spend(count // _ITEMS_IN_A_STEP)

    def spend_on_copying(self, value: Any, levels: int) -> None:
        """Pays to go through `value`: through tuples to any depth, as hashing does, and so many levels of the rest."""
        waiting = [(value, levels)]
        while waiting:
            value, levels = waiting.pop()
            is_hashed = isinstance(value, tuple | frozenset)
            if is_hashed or (levels and isinstance(value, list | set | dict)):
                self._spend(len(value))
                waiting += [(item, levels if is_hashed else levels - 1) for item in value]
            elif isinstance(value, str | bytes | bytearray):
                self.spend_on_items(len(value))
            elif isinstance(value, int):
                self.spend_on_items(value.bit_length() // 8)

    def spend_on_keys(self, keys: Iterable[Any]) -> None:
        """Pays to put them in a dict or set. Python salts the hashes of strings; others can be made to collide."""
        for key in keys:
            if type(key) is not str and not (type(key) is int and key.bit_length() < 60):
                self.spend_on_copying(key, 0)
                alike = self._keys_by_hash.setdefault(hash(key), [])
                for other in alike:
                    self._spend(1)
                    self.spend_on_copying(other, 0)
                if not any(other is key or (type(other) is type(key) and other == key) for other in alike):
                    alike.append(key)


# That of the load that is running on this thread, if it has one.
running: ContextVar[Budget | None] = ContextVar("budget", default=None)
