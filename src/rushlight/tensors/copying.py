"""Pickling and copying of tensors and storages."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, UntypedStorage, extend


@extend(Tensor)
class _TensorCopying:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        from rushlight.serialization.tensors import reduce_tensor

        return reduce_tensor(self)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Tensor:
        from rushlight.serialization.tensors import deepcopy_tensor

        return deepcopy_tensor(self, memo)


@extend(UntypedStorage)
class _StorageCopying:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        from rushlight.serialization.tensors import reduce_storage

        return reduce_storage(self, protocol)

    def __copy__(self: Any) -> UntypedStorage:
        return self.clone()

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> UntypedStorage:
        return self.clone()
