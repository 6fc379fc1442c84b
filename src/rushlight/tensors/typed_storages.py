"""A storage seen as elements of one dtype: what `Tensor.storage()` gives, and what a checkpoint records."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Tensor, UntypedStorage, ops
from rushlight.tensors.naming import package_name


def _typed(storage: UntypedStorage, dtype: DType) -> TypedStorage:
    return TypedStorage(wrap_storage=storage, dtype=dtype)


class TypedStorage:
    """Made from a count of uninitialised elements, from their values, or over the bytes of `wrap_storage`."""

    __slots__ = ("_untyped_storage", "dtype")

    def __init__(
        self, data: Any = 0, /, *, wrap_storage: UntypedStorage | None = None, dtype: Any = None, device: Any = None
    ) -> None:
        self.dtype: DType = dtype or _core.get_default_dtype()
        if wrap_storage is None:
            make: Any = ops.tensor if hasattr(data, "__len__") else ops.empty
            wrap_storage = make(data, dtype=self.dtype, device=device).untyped_storage()
        elif data or device is not None:
            raise RuntimeError("TypedStorage(): wrap_storage already says what the data and the device are")
        self._untyped_storage: UntypedStorage = wrap_storage

    def _elements(self) -> Tensor:
        return _core.tensor_over(self._untyped_storage, self.dtype, (len(self),), (1,), 0)

    @property
    def device(self) -> Device:
        """Where the elements live."""
        return self._untyped_storage.device

    def untyped(self) -> UntypedStorage:
        """The bytes alone."""
        return self._untyped_storage

    def data_ptr(self) -> int:
        """The first element's address."""
        return self._untyped_storage.data_ptr()

    def nbytes(self) -> int:
        """The size in bytes."""
        return self._untyped_storage.nbytes()

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def size(self) -> int:
        """The number of whole elements."""
        return self.nbytes() // self.dtype.itemsize

    def tolist(self) -> list[Any]:
        """The elements, as Python numbers."""
        return self._elements().tolist()

    def clone(self) -> TypedStorage:
        """A copy."""
        return _typed(self._untyped_storage.clone(), self.dtype)

    def fill_(self, value: Any) -> TypedStorage:
        """Sets every element."""
        self._elements().fill_(value)
        return self

    def resize_(self, size: int) -> TypedStorage:
        """Changes the number of elements."""
        self._untyped_storage.resize_(size * self.dtype.itemsize)
        return self

    __len__, __copy__ = size, clone

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int) -> Any:
        return self._elements()[operator.index(index)].item()

    def __setitem__(self, key: int | slice, value: Any) -> None:
        self._elements()[key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _typed, (self._untyped_storage, self.dtype)

    def __repr__(self) -> str:
        values = "...\n" if self.device.type == "meta" else "".join(f" {value}\n" for value in self)
        kind = f"{package_name()}.storage.TypedStorage(dtype={self.dtype}, device={self.device})"
        return f"{values}[{kind} of size {len(self)}]"
