"""Sums, norms and the softmaxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.declare import DType, Tensor, float32, int64, ops, promote_types, wrap_dim
from rushlight.extending.layouts import named
from rushlight.operators.shapes import distinct_dims
from rushlight.sparse.layouts import added_up, cell, in_layout, merged, put_together, sparse_coo, taken_apart
from rushlight.sparse.patterns import flatten_axes


@cell("sum")
def _sum(input: Tensor, dim: Sequence[int] | None, keepdim: bool, *, dtype: DType | None) -> Tensor:
    pattern, values = taken_apart(input)
    values = values.to(dtype or (values.dtype if values.is_floating_point() or values.is_complex() else int64))
    dims = distinct_dims(tuple(dim), input.ndim) if dim and input.ndim else range(input.ndim)
    count = len(pattern.sizes)
    dense = [each - count + 1 for each in dims if each >= count]
    if len(dims) - len(dense) == count and (input.layout is sparse_coo or not keepdim):
        total = values.sum([0, *dense], dtype=values.dtype)
        return total.view([1 if each in dims else size for each, size in enumerate(input.shape)]) if keepdim else total
    remaining = [each for each in range(count) if keepdim or each not in dims]
    if dense:
        values = values.sum(dense, keepdim, dtype=values.dtype)
    sizes = [1 if each in dims else pattern.sizes[each] for each in remaining]
    axes = [ops.zeros_like(pattern.axes()[each]) if each in dims else pattern.axes()[each] for each in remaining]
    if len(remaining) < count:
        return in_layout(sparse_coo, sizes, axes, values if dense else values.clone())
    return in_layout(input.layout, sizes, axes, values if dense else values.clone(), pattern)


def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: DType | None = None) -> Tensor:
    """The sum over `dim`. It is sparse unless every sparse dimension is summed."""
    dims = None if dim is None else (dim,) if isinstance(dim, int) else tuple(dim)
    result = _sum(input, dims, False, dtype=dtype or (input.dtype if dims else None))
    return named(result, "SparseSumBackward0" if dims else "SumBackward0")


@cell("any")
def _any(input: Tensor, dim: Sequence[int] | None, keepdim: bool) -> Any:
    return NotImplemented if dim is not None or keepdim else merged(input)[1].any()


@cell("linalg_vector_norm")
def _norm(x: Tensor, ord: Any, dim: Sequence[int] | None, keepdim: bool, *, dtype: DType | None) -> Any:
    if keepdim or (dim and len(distinct_dims(tuple(dim), x.ndim)) < x.ndim):
        return NotImplemented
    values = merged(x)[1].flatten()
    if len(values) < x.numel():  # one zero stands for them all
        values = ops.cat([values, values.new_zeros(1)])
    return ops.linalg_vector_norm(values, ord, dtype=dtype)


def _softmax(input: Tensor, dim: int, dtype: DType | None, log: bool) -> Tensor:
    pattern, values = merged(input if dtype is None else input.to(dtype))
    if not values.is_floating_point():
        raise NotImplementedError(f"softmax(): expected a floating point tensor, got {values.dtype}")
    dim, count = wrap_dim(dim, input.ndim), len(pattern.sizes)
    if dim >= count and input.ndim:
        return put_together(pattern, (values.log_softmax if log else values.softmax)(dim - count + 1))
    axes, sizes = ([*items[:dim], *items[dim + 1 :]] for items in (pattern.axes(), pattern.sizes))
    distinct, lines = flatten_axes(axes, sizes, pattern.count, values).unique(return_inverse=True)
    wide = values.to(promote_types(values.dtype, float32))
    peaks = wide.new_empty(len(distinct), *wide.shape[1:])
    peaks.index_reduce_(0, lines, wide.detach(), "amax", include_self=False)
    shifted = wide - peaks.index_select(0, lines)
    powers = shifted.exp()
    totals = added_up(powers, lines, len(distinct))
    result = shifted - totals.log().index_select(0, lines) if log else powers / totals.index_select(0, lines)
    return put_together(pattern, result.to(values.dtype))


def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The softmax of the stored values along `dim`, as if every other element were minus infinity."""
    return named(_softmax(input, dim, dtype, log=False), "SparseSoftmaxBackward0")


def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return named(_softmax(input, dim, dtype, log=True), "SparseLogSoftmaxBackward0")
