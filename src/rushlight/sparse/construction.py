"""Sparse tensors from their parts, and empty ones. Indices are always checked against the size."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Layout, MemoryFormat, Tensor, int64, ops
from rushlight.extending.layouts import named
from rushlight.sparse.layouts import (
    cell,
    coo,
    definition,
    in_layout,
    is_sparse,
    pattern_of,
    put_together,
    sparse_coo,
    sparse_csc,
    sparse_csr,
)
from rushlight.sparse.patterns import COMPRESSED_NAMES, Coordinates
from rushlight.tensors.construction import as_tensor


class check_sparse_tensor_invariants:
    """A block, or a decorator, in which constructors also check that indices are in order and distinct."""

    _enabled = False

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self.saved_state: bool | None = None

    @staticmethod
    def is_enabled() -> bool:
        """Whether the order is checked where a constructor is not told `check_invariants`."""
        return check_sparse_tensor_invariants._enabled

    @staticmethod
    def enable() -> None:
        """Check the order from now on."""
        check_sparse_tensor_invariants._enabled = True

    @staticmethod
    def disable() -> None:
        """Stop checking the order."""
        check_sparse_tensor_invariants._enabled = False

    def __enter__(self) -> None:
        if self.saved_state is not None:
            raise RuntimeError("this check_sparse_tensor_invariants is active already; make another to nest")
        self.saved_state, check_sparse_tensor_invariants._enabled = self.is_enabled(), self.state

    def __exit__(self, *exception: object) -> None:
        check_sparse_tensor_invariants._enabled, self.saved_state = bool(self.saved_state), None

    def __call__(self, mth: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(mth)
        def checked(*args: Any, **kwargs: Any) -> Any:
            with type(self)(self.state):
                return mth(*args, **kwargs)

        return checked


def _refuse_pinning(pin_memory: bool | None) -> None:
    if pin_memory:
        raise RuntimeError("a sparse tensor cannot be made with pin_memory=True")


def _finish(tensor: Tensor, check_invariants: bool | None, requires_grad: bool, node: str) -> Tensor:
    pattern = pattern_of(tensor)
    checks = check_sparse_tensor_invariants.is_enabled() if check_invariants is None else check_invariants
    if checks and (pattern.coalesced or tensor.layout is not sparse_coo) and pattern.merging():
        raise RuntimeError(f"expected {list(pattern)[-1]} that are sorted and distinct")
    return tensor.requires_grad_() if requires_grad and not tensor.requires_grad else named(tensor, node)


def _shape(size: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, size))


def _extent(indices: Tensor) -> int:
    return int(indices.max()) + 1 if indices.numel() else 0


def empty(layout: Layout, size: Sequence[int], dtype: DType | None, device: Any, dense_dims: int = 0) -> Tensor:
    """A tensor that stores nothing."""
    shape = _shape(size)
    sizes = shape[: len(shape) - dense_dims]
    values = ops.zeros(0, *shape[len(sizes) :], dtype=dtype, device=device)
    if min(shape, default=0) < 0:
        raise RuntimeError(f"expected a size that is not negative, got {list(shape)}")
    return in_layout(layout, sizes, [values.new_zeros(0, dtype=int64)] * len(sizes), values)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A COO tensor in which `values[i]` lies at `indices[:, i]`. Values that share a place add up.

    It shares the memory of arguments that need no conversion. Without `size` it is just large enough; with only a size
    it is empty.
    """
    _refuse_pinning(pin_memory)
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor(): expected indices and values, or only a size")
        return empty(sparse_coo, indices if size is None else size, dtype, device).requires_grad_(requires_grad)
    values = as_tensor(values, dtype, device)
    values = values if values.ndim else values.unsqueeze(0)
    indices = as_tensor(indices, int64, values.device)
    if indices.ndim != 2:
        raise RuntimeError(
            f"sparse_coo_tensor(): expected indices of shape [sparse_dim, nnz], got {list(indices.shape)}"
        )
    shape = (*map(_extent, indices), *values.shape[1:]) if size is None else _shape(size)
    tensor = coo.make(shape, values, indices=indices)
    pattern_of(tensor).coalesced = len(values) < 2 if is_coalesced is None else is_coalesced
    return _finish(tensor, check_invariants, requires_grad, "SparseCooTensorWithDimsAndTensorsBackward0")


def _as_indices(data: Any, device: Device) -> Tensor:
    indices = as_tensor(data, None, device)
    return indices if indices.numel() or isinstance(data, Tensor) else indices.long()


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    layout: Layout | None = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A CSR or CSC tensor. Row or column `i` has the values from `compressed_indices[i]` to the next of those.

    `plain_indices` says where along it each lies. Leading dimensions of the indices are a batch.
    """
    _refuse_pinning(pin_memory)
    if layout is None or definition(layout) is coo:
        raise RuntimeError(f"sparse_compressed_tensor(): expected the layout sparse_csr or sparse_csc, got {layout}")
    values = as_tensor(values, dtype, device)
    bounds, indices = (_as_indices(data, values.device) for data in (compressed_indices, plain_indices))
    if size is None:
        if not bounds.ndim:
            raise RuntimeError("sparse_compressed_tensor(): expected compressed indices of at least one dimension")
        matrix = (bounds.shape[-1] - 1, _extent(indices))[:: 1 if layout is sparse_csr else -1]
        size = (*bounds.shape[:-1], *matrix, *values.shape[bounds.ndim :])
    structure = dict(zip(COMPRESSED_NAMES[layout.name], (bounds, indices), strict=True))
    tensor = definition(layout).make(_shape(size), values, **structure)
    return _finish(tensor, check_invariants, requires_grad, "SparseCompressedTensorBackward0")


def _with_layout(layout: Layout, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("layout") not in (None, layout):
        raise RuntimeError(f"expected the layout {layout}, got {options['layout']}")
    return options | {"layout": layout}


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """`sparse_compressed_tensor` by rows."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **_with_layout(sparse_csr, options))


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None, **options: Any
) -> Tensor:
    """`sparse_compressed_tensor` by columns."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **_with_layout(sparse_csc, options))


def spdiags(diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: Layout | None = None) -> Tensor:
    """A matrix whose diagonal `offsets[d]` has, in each column `j` that it crosses, `diagonals[d, j]`."""
    diagonals = diagonals.unsqueeze(0) if diagonals.ndim == 1 else diagonals
    offsets = offsets.unsqueeze(0) if not offsets.ndim else offsets
    if diagonals.ndim != 2 or offsets.shape != diagonals.shape[:1] or len(shape) != 2:
        raise RuntimeError(
            "spdiags(): expected a matrix of diagonals, an offset for each and a shape of 2 dimensions, "
            f"got shapes {list(diagonals.shape)}, {list(offsets.shape)} and {list(shape)}"
        )
    if offsets.dtype is not int64 or len(offsets.unique()) != len(offsets):
        raise RuntimeError("spdiags(): expected offsets that are distinct, and of dtype int64")
    columns = ops.arange(min(diagonals.shape[1], shape[1]), device=diagonals.device).expand(len(offsets), -1)
    rows = columns - offsets.unsqueeze(1)
    inside = (rows >= 0) & (rows < shape[0])
    axes, values = [rows[inside], columns[inside]], diagonals[:, : shape[1]][inside]
    if layout in (None, sparse_coo):
        return put_together(Coordinates.of(shape, axes, len(values), values), values)
    return in_layout(definition(layout).layout, shape, axes, values)


def legacy_constructor(dtype: DType, args: tuple[Any, ...], device: Any) -> Tensor:
    """What `sparse.FloatTensor(...)` and its kin give: from indices, values and perhaps a size, or from only a size."""
    if args and isinstance(args[0], Tensor):
        if len(args) not in (2, 3) or not isinstance(args[1], Tensor):
            raise TypeError("expected indices, values and perhaps a size")
        return sparse_coo_tensor(*args, device=device)
    return empty(sparse_coo, args[0] if args and isinstance(args[0], Sequence) else args or (0,), dtype, device)


def _plain_options(memory_format: MemoryFormat | None, pin_memory: bool | None) -> None:
    _refuse_pinning(pin_memory)
    if memory_format not in (None, _core.preserve_format):
        raise RuntimeError(f"a sparse tensor has no memory format, got {memory_format}")


@cell("zeros", "empty")
def _zeros(
    size: Sequence[int], *, dtype: Any, layout: Any, device: Any, pin_memory: Any, memory_format: Any = None
) -> Any:
    _plain_options(memory_format, pin_memory)
    return NotImplemented if layout is None else empty(layout, size, dtype, device)


@cell("new_zeros", "new_empty")
def _new_zeros(input: Tensor, size: Sequence[int], *, dtype: Any, layout: Any, device: Any, pin_memory: Any) -> Tensor:
    dtype, layout, device = dtype or input.dtype, layout or input.layout, device or input.device
    return ops.zeros(size, dtype=dtype, layout=layout, device=device, pin_memory=pin_memory)


def _like(name: str, input: Tensor, *args: Any, dtype: Any, layout: Any, device: Any, **options: Any) -> Any:
    """A factory fills the stored values, unless the result is strided, or zeros, which need no places."""
    _plain_options(options.pop("memory_format"), options.pop("pin_memory"))
    dtype, layout, device = dtype or input.dtype, layout or input.layout, device or input.device
    if layout is _core.strided:
        return getattr(ops, name)(input.shape, *args, dtype=dtype, device=device, **options)
    if name == "zeros" or (name == "empty" and layout is sparse_coo):
        dense_dims = input.ndim - len(pattern_of(input).sizes) if is_sparse(input) else 0
        return empty(layout, input.shape, dtype, device, dense_dims)
    if layout is not input.layout:
        return NotImplemented
    pattern = pattern_of(input.detach().to(device)).merged()
    shape = (pattern.count, *input.shape[len(pattern.sizes) :])
    return put_together(pattern, getattr(ops, name)(shape, *args, dtype=dtype, device=device, **options))


for _name in ("zeros", "empty", "randn"):
    cell(f"{_name}_like")(functools.partial(_like, _name))


@cell("ones_like", "full_like")
def _full_like(input: Tensor, fill_value: Any = 1, **options: Any) -> Any:
    if (options["layout"] or input.layout) is sparse_coo:
        return NotImplemented
    return _like("full", input, fill_value, **options)


@cell("zero")
def _zero(input: Tensor) -> Tensor:
    return ops.zeros_like(input)
