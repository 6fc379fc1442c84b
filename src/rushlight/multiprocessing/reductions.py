"""How `multiprocessing` pickles a storage: as a handle on shared memory, to which it is first moved.

A tensor pickles as its storage and its geometry, so tensors, parameters and their subclasses all follow.
"""

from __future__ import annotations

import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

from rushlight import Tensor, UntypedStorage
from rushlight.multiprocessing.shared_memory import SharedFile, share

__all__ = ["ForkingPickler", "reduce_storage", "reduce_tensor"]


def _rebuild_storage(file: SharedFile, nbytes: int) -> UntypedStorage:
    return UntypedStorage.from_buffer_shared(file.mapping(nbytes))


def reduce_storage(storage: UntypedStorage) -> Any:
    """Pickle `storage` so that the receiver gets the same memory."""
    if storage.device.type != "cpu" or not storage.nbytes():
        return storage.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    return _rebuild_storage, (share(storage), storage.nbytes())


def reduce_tensor(tensor: Tensor) -> Any:
    """Pickle `tensor` as usual, unless gradients would be expected to flow back through it."""
    if tensor.grad_fn is not None:
        raise RuntimeError("a tensor cannot take its autograd graph to another process; detach it first")
    return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


ForkingPickler.register(Tensor, reduce_tensor)
ForkingPickler.register(UntypedStorage, reduce_storage)
