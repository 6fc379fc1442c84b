"""Matrix products in which a factor, or the result, is sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, broadcast_shapes, ops
from rushlight.extending.layouts import named
from rushlight.operators.sparse_parts import grouped, rows_of
from rushlight.sparse.conversion import converted
from rushlight.sparse.layouts import (
    cell,
    dense_dims,
    from_axes,
    is_sparse,
    merged,
    pattern_of,
    put_together,
    sparse_coo,
    taken_apart,
)
from rushlight.sparse.patterns import Compressed
from rushlight.sparse.shapes import broadcast
from rushlight.tensors.layouts import require_strided


def _misfit(requirement: str, left: Tensor, right: Tensor) -> RuntimeError:
    return RuntimeError(f"expected {requirement}, got shapes {list(left.shape)} and {list(right.shape)}")


def _check_dims(left: Tensor, right: Tensor, *dims: int) -> None:
    if dims != (left.ndim, right.ndim):
        raise _misfit(f"factors of {dims[0]} and {dims[1]} dimensions", left, right)


def _check_factors(left: Tensor, right: Tensor, dims: tuple[int, int] | None = None) -> None:
    if dims:
        _check_dims(left, right, *dims)
    if not left.ndim or not right.ndim or left.size(-1) != right.size(-2 if right.ndim > 1 else -1):
        raise _misfit("as many columns on the left as rows on the right", left, right)
    if left.dtype is not right.dtype:
        raise RuntimeError(f"expected factors of one dtype, got {left.dtype} and {right.dtype}")
    if left.device is not right.device:
        raise RuntimeError(f"expected all tensors to be on the same device, got {left.device} and {right.device}")
    if left.dtype is _core.bool:
        raise NotImplementedError("expected numbers, got bool tensors")
    for factor in (left, right):
        if not is_sparse(factor):
            require_strided(factor)
        elif dense_dims(factor) or factor.ndim < 2:
            raise _misfit("a sparse factor of matrices, with no dense dimensions", left, right)


def _rows(matrices: Tensor) -> Tensor:
    return matrices.flatten(0, -2)


def _times_strided(matrix: Tensor, other: Tensor, dim: int) -> Tensor:
    """`matrix @ other` if `dim` is 0, or else `matrix.mT @ other`."""
    if other.ndim == 1:
        return _times_strided(matrix, other.unsqueeze(1), dim).squeeze(-1)
    height, (*batch, inner, width) = matrix.shape[dim - 2], other.shape
    if matrix.ndim == 2 and batch:  # the matrices of the batch stand side by side
        product = _times_strided(matrix, other.movedim(-2, 0).flatten(1), dim)
        return product.view(height, *batch, width).movedim(0, -2).contiguous()
    if matrix.ndim > 2:
        batch = list(broadcast_shapes(matrix.shape[:-2], batch))
        matrix, other = broadcast(matrix, (*batch, *matrix.shape[-2:])), other.expand(*batch, inner, width)
    pattern, values = taken_apart(matrix)
    links = pattern.links().transposed() if dim else pattern.links()
    product = ops.sparse_product(values, _rows(other), links.rows, links.columns, links.height, links.pair)
    return product.view(*batch, height, width) if batch else product


def _without_gaps(size: int, *axes: Tensor) -> tuple[Tensor | None, int, Sequence[Tensor]]:
    """The coordinates that a dimension uses, their number, and the axes in terms of them, so its size costs nothing.

    One that is not much longer than the axes is left whole, which saves a sort; then the first result is None.
    """
    counts = [len(axis) for axis in axes]
    if size <= 4 * sum(counts):
        return None, size, axes
    used, ranks = ops.cat(axes).unique(return_inverse=True)
    return used, len(used), ranks.split(counts)


def _with_gaps(used: Tensor | None, axis: Tensor) -> Tensor:
    return axis if used is None else used.index_select(0, axis)


def _times_sparse(left: Tensor, right: Tensor) -> Tensor:
    _check_factors(left, right, (2, 2))
    (first, first_values), (second, second_values) = merged(left), merged(right)
    sizes = left.shape[0], right.shape[1]
    used_rows, height, (rows,) = _without_gaps(sizes[0], first.axes()[0])
    _, depth, inner = _without_gaps(left.shape[1], first.axes()[1], second.axes()[0])
    used_columns, width, (columns,) = _without_gaps(sizes[1], second.axes()[1])
    a, b = grouped(rows, inner[0], height), grouped(inner[1], columns, depth)
    # The derivatives keep these, and a caller may write to a factor's own indices before they are worked out.
    factors = a.bounds, a.columns.clone(), b.bounds, b.columns.clone()
    bounds, columns = ops.product_places(factors, width)
    places = (*factors, bounds, columns)
    values = ops.product_values(a.arranged(first_values), b.arranged(second_values), places, width, 2)
    columns, dtype = _with_gaps(used_columns, columns), first.indices.dtype
    if left.layout is not sparse_coo and used_rows is None:
        return put_together(Compressed("sparse_csr", sizes, bounds.to(dtype), columns.to(dtype)).in_order(), values)
    axes = _with_gaps(used_rows, rows_of(bounds, len(columns))), columns
    if left.layout is sparse_coo:
        return from_axes(sizes, axes, values, coalesced=True)
    return put_together(Compressed.of("sparse_csr", sizes, axes, len(values), dtype), values)


@cell("matmul")
def _matmul(left: Tensor, right: Tensor) -> Tensor:
    _check_factors(left, right)
    if not is_sparse(right):
        return _times_strided(left, right, 0)
    if is_sparse(left):
        return _times_sparse(left, right)
    return _times_strided(right, left, 1) if left.ndim == 1 else _times_strided(right, left.mT, 1).mT.contiguous()


@cell("mm")
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_dims(input, mat2, 2, 2)
    return _matmul(input, mat2)


@cell("mv")
def _mv(input: Tensor, vec: Tensor) -> Tensor:
    _check_dims(input, vec, 2, 1)
    return _matmul(input, vec)


@cell("bmm")
def _bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_dims(input, mat2, 3, 3)
    if len(input) != len(mat2):
        raise RuntimeError(f"expected batches of one length, got {len(input)} and {len(mat2)}")
    return _matmul(input, mat2)


def _scaled_sum(input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """`beta * input + alpha * product`, in the layout of `input` if both are sparse, and otherwise strided."""
    if input.dtype is not product.dtype:
        raise RuntimeError(f"expected tensors of one dtype, got {input.dtype} and {product.dtype}")
    if broadcast_shapes(input.shape, product.shape) != product.shape:
        raise RuntimeError(f"expected a term that fits the shape {list(product.shape)}, got {list(input.shape)}")
    if not is_sparse(product):
        product = product if alpha == 1 else product * alpha
        return product.add(input, alpha=beta) if beta else product
    if not beta:  # as with strided tensors, a NaN in `input` is then ignored
        input = ops.zeros_like(input)
    return (input * beta).add(product, alpha=alpha)


@cell("addmm")
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(input, mat1.mm(mat2), beta, alpha)


@cell("addmv")
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(input, mat.mv(vec), beta, alpha)


@cell("baddbmm")
def _baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(input, batch1.bmm(batch2), beta, alpha)


@cell("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = input @ weight.t()
    return product if bias is None else _scaled_sum(bias, product, 1, 1)


def _extreme_terms(matrix: Tensor, other: Tensor, reduce: str) -> Tensor:
    """The largest or smallest term of each element of the product. The first of equals gets the gradient."""
    pattern, values = merged(matrix)
    (rows, columns), width = pattern.axes(), other.shape[1]
    chosen = ops.extreme_terms(values.detach(), other.detach(), rows, columns, len(matrix), reduce == "amax")
    # A row that stores nothing has chosen a zero after the last value, and one after the last row of `other`.
    values, other = ops.cat([values, values.new_zeros(1)]), ops.cat([other, other.new_zeros(1, width)])
    return values[chosen] * other.gather(0, ops.cat([columns, columns.new_full((1,), matrix.shape[1])])[chosen])


def mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """The product of two matrices, of which either or both may be sparse.

    With a sparse left factor and a strided right one, `reduce` may replace the sum over each row's stored values by
    their "mean", "amax" or "amin".
    """
    if reduce == "sum":
        product = sparse.mm(dense)
        return named(product, "SparseSparseMatmulBackward0" if is_sparse(product) else "SparseAddmmBackward0")
    if reduce not in ("mean", "amax", "amin", "max", "min"):
        raise RuntimeError(f"sparse.mm(): reduce must be 'sum', 'mean', 'amax' or 'amin', got {reduce!r}")
    _check_factors(sparse, dense, (2, 2))
    require_strided(dense)
    if reduce == "mean":
        counts = pattern_of(sparse).merged().axes()[0].bincount(minlength=len(sparse))
        product = sparse.mm(dense) / counts.clamp(min=1).unsqueeze(1)
    else:
        product = _extreme_terms(sparse, dense, f"a{reduce[-3:]}")
    return named(product, "SparseMmReduceImplBackward0")


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * mat + alpha * (mat1 @ mat2)`."""
    return named(mat.addmm(mat1, mat2, beta=beta, alpha=alpha), "SparseAddmmBackward0")


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    return result if out is None else ops.mul(result, 1, out=out)


def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, computed only at the places that the sparse `input` stores."""
    for factor in (mat1, mat2):
        require_strided(factor, RuntimeError)
    _check_factors(mat1, mat2, (max(mat1.ndim, 2),) * 2)
    shape = (*mat1.shape[:-1], mat2.shape[-1])
    if mat1.shape[:-2] != mat2.shape[:-2] or input.shape not in (shape, shape[-2:]) or dense_dims(input):
        raise RuntimeError(
            f"sampled_addmm(): an input of shape {list(input.shape)} does not fit the product of "
            f"{list(mat1.shape)} and {list(mat2.shape)}"
        )
    pattern, values = merged(broadcast(input, shape))
    links = pattern.links()
    products = ops.row_products(_rows(mat1), _rows(mat2.mT), links.rows, links.columns, links.pair)
    result = put_together(pattern, _scaled_sum(values, products, beta, alpha))
    return _into(out, named(result, "SparseSampledAddmmBackward0"))


def _stored_rows_times(matrix: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that have stored values, and those rows of the product."""
    _check_factors(matrix, other, (2, 2))
    require_strided(other, RuntimeError)
    pattern, values = taken_apart(matrix)
    used, rows = pattern.axes()[0].unique(return_inverse=True)
    return used, ops.sparse_product(values, other, rows, pattern.axes()[1], len(used))


def hspmm(mat1: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A sparse matrix times a strided one, as a COO tensor whose rows are dense."""
    rows, product = _stored_rows_times(mat1, mat2)
    return _into(out, from_axes(mat1.shape[:1], [rows], product, coalesced=True))


def smm(input: Tensor, mat2: Tensor) -> Tensor:
    """A sparse matrix times a strided one, as a COO matrix."""
    rows, product = _stored_rows_times(input, mat2)
    axes = ops.meshgrid(rows, ops.arange(mat2.shape[1], device=rows.device), indexing="ij")
    return from_axes((len(input), mat2.shape[1]), [axis.flatten() for axis in axes], product.flatten(), coalesced=True)


def sspaddmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """`beta * input + alpha * smm(mat1, mat2)`, for a sparse `input`."""
    return _into(out, _scaled_sum(converted(input, sparse_coo), smm(mat1, mat2), beta, alpha))


# Their older names.
spmm, dsmm, hsmm, saddmm = ops.mm, ops.mm, hspmm, sspaddmm
