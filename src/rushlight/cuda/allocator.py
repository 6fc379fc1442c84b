"""A cache of blocks by size class, because the driver is slow to give memory and waits for the GPU to take it back."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable

from rushlight.cuda.availability import OutOfMemoryError

_LEAST_GRAIN, _MOST_GRAIN = 512, 32 << 20


@functools.lru_cache(4096)
def size_class(nbytes: int) -> int:
    """The size of the block for `nbytes`: less than an eighth more, or the next multiple of 512."""
    grain = min(max(_LEAST_GRAIN, 1 << max(0, nbytes.bit_length() - 4)), _MOST_GRAIN)
    return nbytes + -nbytes % grain


class Allocator:
    """Blocks of one GPU's memory.

    There is one stream, so a released block can be handed out at once: its next user is queued behind its last. No lock
    is needed, nor could one be taken, since the garbage collector may release a block in the middle of any method.
    """

    _size_class = staticmethod(size_class)  # tensors may outlive this module's globals at exit

    def __init__(self, obtain: Callable[[int], int], give_back: Callable[[list[int]], None]) -> None:
        self._obtain, self._give_back = obtain, give_back
        self._spare: dict[int, list[int]] = collections.defaultdict(list)
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = 0
        self.retries = self.failures = 0

    def allocate(self, nbytes: int) -> int:
        size = size_class(nbytes)
        try:
            address = self._spare[size].pop()
        except IndexError:
            address = self._fresh(size)
        self.allocated += size
        if self.allocated > self.peak_allocated:
            self.peak_allocated = self.allocated
        return address

    def release(self, address: int, nbytes: int) -> None:
        size = self._size_class(nbytes)
        self._spare[size].append(address)
        self.allocated -= size

    def _fresh(self, size: int) -> int:
        try:
            address = self._obtain(size)
        except OutOfMemoryError:
            self.retries += 1
            self.empty_cache()
            try:
                address = self._obtain(size)
            except OutOfMemoryError:
                self.failures += 1
                raise OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {size / 2**20:,.2f} MiB, with the cache emptied and "
                    f"{self.allocated / 2**20:,.2f} MiB held by tensors"
                ) from None
        self.reserved += size
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        return address

    def empty_cache(self) -> None:
        addresses = []
        for size, spare in list(self._spare.items()):
            try:
                while True:
                    addresses.append(spare.pop())
                    self.reserved -= size
            except IndexError:
                pass
        self._give_back(addresses)
