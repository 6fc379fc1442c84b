"""`sparse.FloatTensor` and the like: the older constructors of COO tensors."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor
from rushlight.sparse.construction import legacy_constructor
from rushlight.sparse.layouts import sparse_coo
from rushlight.tensors import legacy_types


class _SparseType(legacy_types.TensorType):
    layout, is_sparse = sparse_coo, True

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return legacy_constructor(cls.dtype, args, device)


TENSOR_TYPES = {
    name: _SparseType(name, (), {"dtype": kind.dtype, "__module__": "rushlight.sparse"})
    for name, kind in legacy_types.TENSOR_TYPES.items()
}
