"""Storages as Python sees them."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, UntypedStorage, extend, ops, supply
from rushlight.tensors.naming import package_name


def _bytes_of(storage: UntypedStorage) -> Tensor:
    return _core.tensor_over(storage, _core.uint8, (storage.nbytes(),), (1,), 0)


@supply
def construct_storage(cls: type, size: int | Sequence[int] = 0, *, device: Any = None) -> UntypedStorage:
    """`UntypedStorage(nbytes)`, uninitialised, or `UntypedStorage(byte_values)`."""
    if hasattr(size, "__len__"):
        return ops.tensor(list(size), dtype=_core.uint8, device=device).untyped_storage()  # type: ignore[arg-type]
    return ops.empty(operator.index(size), dtype=_core.uint8, device=device).untyped_storage()


@extend(UntypedStorage)
class _StorageMethods:
    @staticmethod
    def from_buffer_shared(buffer: Any) -> UntypedStorage:
        """A storage over the memory of an object that has the buffer protocol, which it keeps alive."""
        return _core.storage_over(buffer)

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """A storage that maps a file's first `nbytes`. Writes reach the file, made if need be, only if `shared`."""
        import mmap

        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
        try:
            if (size := os.fstat(descriptor).st_size) < nbytes:
                if not shared:
                    raise RuntimeError(f"from_file(): {nbytes} bytes were asked for, but {filename} has {size}")
                os.ftruncate(descriptor, nbytes)
            if not nbytes:
                return UntypedStorage()
            if not shared:
                return _core.storage_over(mmap.mmap(descriptor, nbytes, access=mmap.ACCESS_COPY))
            # As shared memory, or sending it to another process would move it away from the file.
            from rushlight.multiprocessing.shared_memory import SharedFile

            return _core.storage_over(SharedFile(os.dup(descriptor)).mapping(nbytes))
        finally:
            os.close(descriptor)

    def size(self: Any) -> int:
        """The size in bytes."""
        return self.nbytes()

    def element_size(self: Any) -> int:
        """One: the elements are bytes."""
        return 1

    def untyped(self: Any) -> UntypedStorage:
        """The storage itself."""
        return self

    def clone(self: Any) -> UntypedStorage:
        """A copy."""
        return _bytes_of(self).clone().untyped_storage()

    def cpu(self: Any) -> UntypedStorage:
        """The storage itself if it is on the CPU, and otherwise a copy there."""
        return _bytes_of(self).cpu().untyped_storage()

    def cuda(self: Any, device: Any = None, non_blocking: bool = False) -> UntypedStorage:
        """The storage itself if it is on that GPU, and otherwise a copy there."""
        return _bytes_of(self).cuda(device, non_blocking).untyped_storage()

    def copy_(self: Any, source: UntypedStorage, non_blocking: bool = False) -> UntypedStorage:
        """Overwrites the bytes with those of a storage of the same size."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_(): expected a storage of {self.nbytes()} bytes, got {source.nbytes()}")
        _bytes_of(self).copy_(_bytes_of(source), non_blocking)
        return self

    def fill_(self: Any, value: int) -> UntypedStorage:
        """Sets every byte."""
        _bytes_of(self).fill_(value)
        return self

    def tolist(self: Any) -> list[int]:
        """The bytes, as integers."""
        return _bytes_of(self).tolist()

    def __len__(self: Any) -> int:
        return self.nbytes()

    def __iter__(self: Any) -> Iterator[int]:
        return iter(self.tolist())

    def __getitem__(self: Any, key: int | slice) -> Any:
        """A byte, or for a slice a storage that shares those bytes."""
        if not isinstance(key, slice):
            return _bytes_of(self)[operator.index(key)].item()
        if key.step not in (None, 1):
            raise RuntimeError(f"a storage can be sliced only with a step of 1, got {key.step}")
        return _core.storage_over(memoryview(self)[key])

    def __setitem__(self: Any, key: int | slice, value: int) -> None:
        _bytes_of(self)[key] = value

    def __repr__(self: Any) -> str:
        values = "...\n" if self.device.type == "meta" else "".join(f" {value}\n" for value in self.tolist())
        return f"{values}[{package_name()}.storage.UntypedStorage(device={self.device}) of size {self.nbytes()}]"


@extend(Tensor)
class _TypedStorageOfTensor:
    def storage(self: Any) -> Any:
        """The whole storage, as elements of this tensor's dtype."""
        from rushlight.tensors.typed_storages import TypedStorage

        return TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    def storage_type(self: Any) -> Any:
        """The old class of its typed storage, such as `FloatStorage`."""
        from rushlight.tensors.legacy_storages import STORAGE_TYPES

        if self.dtype not in STORAGE_TYPES or not self.is_cpu:
            raise RuntimeError(f"storage_type(): there is none for {self.dtype} on {self.device}")
        return STORAGE_TYPES[self.dtype]
