"""How `multiprocessing` pickles a storage: as a handle on shared memory, to which it is first moved.

A tensor pickles as its storage and its geometry, so tensors, parameters and their subclasses all follow.
"""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

from rushlight import UntypedStorage
from rushlight.multiprocessing.shared_memory import SharedFile, share

__all__ = ["ForkingPickler", "reduce_storage"]


def _rebuild_storage(file: SharedFile, nbytes: int) -> UntypedStorage:
    return UntypedStorage.from_buffer_shared(file.mapping(nbytes))


def reduce_storage(storage: UntypedStorage) -> Any:
    """Pickle `storage` so that the receiver gets the same memory."""
    if storage.device.type != "cpu" or not storage.nbytes():
        return storage.__reduce_ex__(4)
    return _rebuild_storage, (share(storage), storage.nbytes())


ForkingPickler.register(UntypedStorage, reduce_storage)
