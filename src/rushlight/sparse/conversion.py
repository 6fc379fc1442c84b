"""Changes of layout, and exchange with `scipy.sparse`."""

from __future__ import annotations

import importlib
from typing import Any

from rushlight import _core
from rushlight.autograd import Function
from rushlight.declare import Layout, Tensor, int64, ops
from rushlight.extending.layouts import named
from rushlight.sparse.construction import sparse_compressed_tensor, sparse_coo_tensor
from rushlight.sparse.layouts import (
    definition,
    dense_dims,
    from_axes,
    in_layout,
    is_sparse,
    merged,
    pattern_of,
    put_together,
    sparse_coo,
    sparse_csc,
    sparse_csr,
    taken_apart,
    unshared,
)
from rushlight.sparse.patterns import Compressed, Coordinates
from rushlight.tensors.layouts import require_strided, strided_parts


class _FromStrided(Function):
    """The result is the same tensor as its input, so a gradient passes whole, wherever it has values."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, layout: Layout, dims: int) -> Tensor:
        ctx.set_materialize_grads(False)
        stored = input != 0
        if dims < input.ndim:
            stored = stored.flatten(dims).any(-1)
        pattern = Coordinates(input.shape[:dims], stored.nonzero().t().contiguous(), True).in_order()
        values = input[stored]
        if layout is sparse_coo:
            return put_together(pattern, values)
        return in_layout(layout, pattern.sizes, pattern.axes(), values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return None if grad is None else grad.to_dense(), None, None


def converted(input: Tensor, layout: Layout) -> Tensor:
    """A sparse tensor in another sparse layout. It may share its values."""
    if input.layout is layout:
        return input
    if input.is_sparse and layout is sparse_csr and len(pattern_of(input).sizes) > 1:  # they have the same order
        pattern, values = merged(input)
        return put_together(Compressed.of(layout.name, pattern.sizes, pattern.axes(), pattern.count), values)
    pattern, values = taken_apart(input)
    if layout is sparse_coo:
        in_order = input.layout is sparse_csr and pattern.merging() is None
        return from_axes(pattern.sizes, pattern.axes(), values, in_order)
    return in_layout(layout, pattern.sizes, pattern.axes(), values, pattern)


def to_sparse(input: Tensor, layout: Layout, sparse_dim: int | None, dense_dim: int | None) -> Tensor:
    """The tensor in a sparse layout, with that many sparse or dense dimensions."""
    definition(layout)
    if sparse_dim is not None:
        if dense_dim is not None or layout is not sparse_coo:
            raise TypeError("to_sparse(): sparse_dim goes with neither dense_dim nor another layout")
        dense_dim = input.ndim - sparse_dim
    node = f"ToSparse{layout.name[-3:].title()}Backward0"
    if layout is sparse_coo:
        node = f"ToSparseBackward{int(sparse_dim is None)}"
    if is_sparse(input):
        if dense_dim not in (None, dense_dims(input)):
            raise RuntimeError(
                f"to_sparse(): a sparse tensor keeps its {dense_dims(input)} dense dimensions, got {dense_dim}"
            )
        return input if input.layout is layout else unshared(converted(input, layout), input, node)
    require_strided(input)
    dims, least = input.ndim - (dense_dim or 0), min(input.ndim, 1) if layout is sparse_coo else 2
    if not least <= dims <= input.ndim:
        raise RuntimeError(
            f"to_sparse(): expected from {least} to {input.ndim} dimensions that are not dense, got {dims}"
        )
    return named(_FromStrided.apply(input, layout, dims), node)


def coalesce(input: Tensor) -> Tensor:
    """A COO tensor with its places in order and one value at each."""
    if pattern_of(input).coalesced:
        return input
    return unshared(put_together(*merged(input)), input, "CoalesceBackward0")


def _scipy_sparse() -> Any:
    try:
        return importlib.import_module("scipy.sparse")
    except ImportError as error:
        raise ImportError("exchange with scipy.sparse needs SciPy: pip install scipy") from error


def from_scipy(matrix: Any) -> Tensor:
    """A copy of a `scipy.sparse` array or matrix. CSR and CSC keep their layout, and any other format becomes COO."""
    if not _scipy_sparse().issparse(matrix):
        raise TypeError(f"from_scipy(): expected a scipy.sparse array or matrix, got {type(matrix).__name__}")
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        arrays = matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]
        bounds, indices, values = (ops.tensor(array, device=_core.cpu) for array in arrays)
        layout = sparse_csr if matrix.format == "csr" else sparse_csc
        return sparse_compressed_tensor(
            bounds.to(indices.dtype), indices, values, matrix.shape, layout=layout, check_invariants=False
        )
    matrix = matrix.tocoo()
    axes = [ops.tensor(axis, dtype=int64, device=_core.cpu) for axis in matrix.coords]
    return sparse_coo_tensor(ops.stack(axes), ops.tensor(matrix.data, device=_core.cpu), matrix.shape)


def to_scipy(input: Tensor) -> Any:
    """A copy of a sparse tensor that has no batch or dense dimensions, as the `scipy.sparse` array of its layout."""
    pattern, scipy_sparse = pattern_of(input), _scipy_sparse()
    if pattern.batch_dims or dense_dims(input) or not input.ndim:
        raise RuntimeError(f"to_scipy(): expected only sparse dimensions, got shape {list(input.shape)}")
    pattern.check_bounds()  # SciPy's kernels trust their indices
    *bounds, indices, values = (part.numpy(force=True).copy() for part in strided_parts(input))
    if input.layout is sparse_coo:
        return scipy_sparse.coo_array((values, tuple(indices)), shape=tuple(input.shape))
    kind = scipy_sparse.csr_array if input.layout is sparse_csr else scipy_sparse.csc_array
    return kind((values, indices, *bounds), shape=tuple(input.shape))
