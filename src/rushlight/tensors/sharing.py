"""Moving a tensor's memory to where other processes can reach it."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, UntypedStorage, extend
from rushlight.tensors.layouts import strided_parts


@extend(UntypedStorage)
class _SharedStorage:
    def share_memory_(self: Any) -> UntypedStorage:
        """Moves the bytes to shared memory, unless they are there already."""
        from rushlight.multiprocessing.shared_memory import share

        share(self)
        return self

    def is_shared(self: Any) -> bool:
        """Whether the bytes are in shared memory."""
        return hasattr(self.owner, "shared_file")


@extend(Tensor)
class _SharedTensor:
    def share_memory_(self: Any) -> Tensor:
        """Moves the storage to shared memory, so that other processes that get this tensor see its changes."""
        for part in strided_parts(self):
            part.untyped_storage().share_memory_()
        return self

    def is_shared(self: Any) -> bool:
        """Whether the storage is in shared memory."""
        return all(part.untyped_storage().is_shared() for part in strided_parts(self))
