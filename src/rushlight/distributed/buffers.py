"""Tensors as the bytes that MPI reads and fills."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.tensors.subclasses import is_wrapper

# Older MPIs count in 32 bits, so long messages travel in pieces. It is a multiple of every element's size.
PIECE_BYTES = 1 << 25


def pieces(data: memoryview) -> list[memoryview]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def require_tensor(name: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name}(): expected a tensor, got {type(value).__name__}")
    if value.layout is not rushlight.strided or value.is_meta or is_wrapper(value):
        raise RuntimeError(f"{name}(): expected a strided tensor with elements of its own, got {value!r:.100}")


class Buffer:
    """A tensor's elements in one run of host memory: its own if they lie so already, or else a copy."""

    def __init__(self, tensor: Tensor, *, reads: bool = True, writes: bool = False, private: bool = False) -> None:
        self._tensor = self.host = tensor = tensor.data
        if writes and any(size > 1 and not step for size, step in zip(tensor.shape, tensor.stride(), strict=True)):
            raise RuntimeError("cannot receive into an expanded tensor, whose elements share memory; clone it first")
        if private or not (tensor.is_cpu and tensor.is_contiguous()) or tensor.is_conj() or tensor.is_neg():
            self.host = rushlight.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
            if reads:
                self.host.copy_(tensor)
        start = self.host.storage_offset() * tensor.element_size()
        self.bytes = memoryview(self.host.untyped_storage())[start : start + tensor.nbytes]
        if len(self.bytes) != tensor.nbytes or (writes and self.bytes.readonly):
            raise RuntimeError("the tensor's memory is read-only, or has been resized to less than it needs")

    def store(self) -> None:
        """Puts what has arrived into the tensor."""
        if self.host is not self._tensor:
            self._tensor.copy_(self.host)
