"""`FloatStorage`, `ByteStorage` and the like: names for a typed storage of one dtype on the CPU."""

from __future__ import annotations

from typing import Any, Literal

from rushlight import _core
from rushlight.declare import DType, Tensor, UntypedStorage
from rushlight.tensors.legacy_types import TENSOR_TYPES
from rushlight.tensors.naming import package_name
from rushlight.tensors.typed_storages import TypedStorage


def from_file(
    filename: Any,
    shared: bool | None = None,
    size: int | None = 0,
    *,
    dtype: DType | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A vector that maps a file's first `size` elements. Writes reach the file only if `shared`."""
    dtype, size = dtype or _core.get_default_dtype(), size or 0
    if size < 0:
        raise RuntimeError(f"from_file(): expected a size of 0 or more, got {size}")
    storage = UntypedStorage.from_file(filename, bool(shared), size * dtype.itemsize)
    return _core.tensor_over(storage, dtype, (size,), (1,), 0).requires_grad_(requires_grad)


class StorageType(type):
    """A class that no storage has, but that makes typed storages and answers `isinstance`."""

    dtype: DType

    def __call__(cls, data: Any = 0, /, *, wrap_storage: UntypedStorage | None = None) -> TypedStorage:
        return TypedStorage(data, wrap_storage=wrap_storage, dtype=cls.dtype)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype and instance.device is _core.cpu

    def __repr__(cls) -> str:
        return f"<class '{package_name()}.{cls.__name__}'>"

    def from_buffer(
        cls, buffer: Any, byte_order: Literal["native", "little", "big"] = "native", count: int = -1, offset: int = 0
    ) -> TypedStorage:
        """A copy of `count` elements, by default all, that start `offset` bytes into `buffer`."""
        import numpy

        size = cls.dtype.to_real().itemsize
        kind = numpy.dtype(f"u{size}").newbyteorder(byte_order)
        words = numpy.frombuffer(buffer, kind, count * (cls.dtype.itemsize // size), offset)
        return cls(wrap_storage=UntypedStorage.from_buffer_shared(words.astype(f"u{size}").view("u1")).clone())

    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """A storage that maps a file's first `size` elements."""
        return from_file(filename, shared, size, dtype=cls.dtype).storage()


STORAGE_TYPES = {
    kind.dtype: StorageType(name.replace("Tensor", "Storage"), (), {"dtype": kind.dtype, "__module__": "rushlight"})
    for name, kind in TENSOR_TYPES.items()
}
globals().update({kind.__name__: kind for kind in STORAGE_TYPES.values()})
Storage = STORAGE_TYPES[_core.float32]
