"""Operators that move, select or join stored values. They copy, except for the transpose of CSR and CSC."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.declare import Tensor, int32, int64, ops, wrap_dim
from rushlight.declare.errors import IndexRangeError
from rushlight.sparse.layouts import (
    cell,
    from_axes,
    in_layout,
    is_sparse,
    pattern_of,
    put_together,
    sparse_coo,
    taken_apart,
)
from rushlight.sparse.patterns import Axes


def like(input: Tensor, sizes: Sequence[int], axes: Axes, values: Tensor, coalesced: bool = False) -> Tensor:
    """A tensor with values at these coordinates: in the layout of `input` if it still has matrices, and else COO."""
    if input.layout is sparse_coo or len(sizes) < 2:
        return from_axes(sizes, axes, values, coalesced)
    return in_layout(input.layout, sizes, axes, values, pattern_of(input))


def _replaced(items: Sequence[Any], position: int, *new: Any) -> list[Any]:
    return [*items[:position], *new, *items[position + 1 :]]


@cell("permute")
def _permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    dims = [wrap_dim(dim, input.ndim) for dim in dims]
    if sorted(dims) != list(range(input.ndim)):
        raise RuntimeError(f"expected each of the {input.ndim} dimensions once, got {dims}")
    pattern, values = taken_apart(input)
    count = len(pattern.sizes)
    leading, kept = dims[:count], list(range(count))
    if sorted(leading) != kept:
        raise RuntimeError(f"a sparse dimension cannot change places with a dense one, got {dims}")
    values = values.permute(0, *(dim - count + 1 for dim in dims[count:]))
    values = values.clone() if input.layout is sparse_coo else values
    if leading == kept:
        return put_together(pattern, values)
    if leading == [*kept[:-2], count - 1, count - 2] and (count == 2 or input.layout is not sparse_coo):
        return put_together(pattern_of(input).transposed(), values)
    return like(input, [pattern.sizes[dim] for dim in leading], [pattern.axes()[dim] for dim in leading], values)


@cell("transpose", "swapdims", "swapaxes")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    dims, first, second = list(range(max(input.ndim, 1))), wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)
    dims[first], dims[second] = second, first
    return _permute(input, dims[: input.ndim])


@cell("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"expected at most 2 dimensions, got shape {list(input.shape)}")
    return _transpose(input, 0, -1)


@cell("unsqueeze")
def _unsqueeze(input: Tensor, dim: int) -> Tensor:
    pattern, values = taken_apart(input)
    dim, sizes, axes = wrap_dim(dim, input.ndim + 1), list(pattern.sizes), list(pattern.axes())
    if dim > len(sizes):
        return put_together(pattern, values.unsqueeze(dim - len(sizes) + 1).clone())
    sizes.insert(dim, 1)
    axes.insert(dim, values.new_zeros(pattern.count, dtype=int64))
    return like(input, sizes, axes, values.clone(), pattern.coalesced)


def _dimension(input: Tensor, dim: int) -> int:
    if not input.ndim:
        raise IndexError("expected a tensor with at least one dimension")
    return wrap_dim(dim, input.ndim)


@cell("select")
def _select(input: Tensor, dim: int, index: int) -> Tensor:
    dim = _dimension(input, dim)
    size, (pattern, values) = input.shape[dim], taken_apart(input)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for dimension {dim}, of size {size}")
    if dim >= len(pattern.sizes):
        return put_together(pattern, values.select(dim - len(pattern.sizes) + 1, index).clone())
    found = (pattern.axes()[dim] == index % size).nonzero().view(-1)
    values, axes = values.index_select(0, found), [axis[found] for axis in _replaced(pattern.axes(), dim)]
    if not axes:
        return values.sum(0, dtype=values.dtype)
    if dim < pattern.batch_dims:
        return like(input, _replaced(pattern.sizes, dim), axes, values)
    in_order = pattern.coalesced or (input.ndim == 2 and input.layout is not sparse_coo and not pattern.merging())
    return from_axes(_replaced(pattern.sizes, dim), axes, values, in_order)


@cell("unbind")
def _unbind(input: Tensor, dim: int) -> tuple[Tensor, ...]:
    return tuple(_select(input, dim, index) for index in range(input.shape[_dimension(input, dim)]))


@cell("narrow_copy")
def _narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim = _dimension(input, dim)
    size, (pattern, values) = input.shape[dim], taken_apart(input)
    start += size if start < 0 else 0
    if start < 0 or length < 0 or start + length > size:
        raise RuntimeError(f"expected a range within the size {size}, got {length} from {start}")
    if dim >= len(pattern.sizes):
        return put_together(pattern, values.narrow_copy(dim - len(pattern.sizes) + 1, start, length))
    shifted = pattern.axes()[dim] - start
    found = ((shifted >= 0) & (shifted < length)).nonzero().view(-1)
    axes = [axis[found] for axis in _replaced(pattern.axes(), dim, shifted)]
    return like(input, _replaced(pattern.sizes, dim, length), axes, values.index_select(0, found), pattern.coalesced)


@cell("index_select")
def _index_select(input: Tensor, dim: int, index: Tensor) -> Any:
    if is_sparse(index):
        return NotImplemented
    dim = _dimension(input, dim)
    if index.ndim != 1 or index.dtype not in (int32, int64):
        raise IndexError(f"expected a vector of int64 or int32, got {index.dtype} of shape {list(index.shape)}")
    size, (pattern, values) = input.shape[dim], taken_apart(input)
    if dim >= len(pattern.sizes):
        return put_together(pattern, values.index_select(dim - len(pattern.sizes) + 1, index))
    index = index.long()
    if ((index < -size) | (index >= size)).any():
        raise IndexRangeError(f"an index is out of range for dimension {dim}, of size {size}")
    index, axis = index % max(size, 1), pattern.axes()[dim]
    if pattern.stored_order(range(len(pattern.sizes)))[0] == dim and not pattern.merging():
        rising, order = axis, None
    else:  # only what is wanted is sorted
        wanted = ops.isin(axis, index).nonzero().view(-1)
        rising, order = axis[wanted].sort(stable=True)
        order = wanted[order]
    starts = ops.searchsorted(rising, index)
    counts = ops.searchsorted(rising, index, right=True) - starts
    slices = ops.repeat_interleave(counts)
    found = ops.arange(len(slices), device=index.device) + (starts + counts - counts.cumsum(0))[slices]
    found = found if order is None else order[found]
    axes = _replaced([axis[found] for axis in pattern.axes()], dim, slices)
    return like(input, _replaced(pattern.sizes, dim, len(index)), axes, values.index_select(0, found))


def broadcast(input: Tensor, shape: Sequence[int]) -> Tensor:
    """The tensor with a copy of its values for each repetition that broadcasting to `shape` makes."""
    if input.shape == tuple(shape):
        return input
    for _ in range(len(shape) - input.ndim):
        input = _unsqueeze(input, 0)
    for dim, size in enumerate(shape):
        if input.shape[dim] != size:
            input = _index_select(input, dim, ops.zeros(size, dtype=int64, device=input.device))
    return input


@cell("cat")
def _cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    first = tensors[0]
    if not all(map(is_sparse, tensors)):
        raise RuntimeError("expected tensors that are all sparse, or all strided")
    dim = _dimension(first, dim)
    patterns, values = zip(*map(taken_apart, tensors), strict=True)
    count, total = len(patterns[0].sizes), 0
    axes, parts = [], []
    for tensor, pattern in zip(tensors, patterns, strict=True):
        alike = (tensor.ndim, len(pattern.sizes)) == (first.ndim, count)
        if not alike or _replaced(tensor.shape, dim) != _replaced(first.shape, dim):
            raise RuntimeError(
                f"expected the same sparse dimensions, and the same sizes but in dimension {dim}, "
                f"got shapes {list(first.shape)} and {list(tensor.shape)}"
            )
    length = sum(tensor.shape[dim] for tensor in tensors)
    for tensor, pattern, part in zip(tensors, patterns, values, strict=True):
        if dim < count:
            axes.append(_replaced(pattern.axes(), dim, pattern.axes()[dim] + total))
            parts.append(part)
        else:
            axes.append(list(pattern.axes()))
            wide = part.new_zeros(_replaced(part.shape, dim - count + 1, length))
            parts.append(wide.slice_scatter(part, dim - count + 1, total, total + tensor.shape[dim]))
        total += tensor.shape[dim]
    joined = [ops.cat(group) for group in zip(*axes, strict=True)]
    return like(first, _replaced(first.shape, dim, length)[:count], joined, ops.cat(parts))


@cell("stack")
def _stack(tensors: Sequence[Tensor], dim: int) -> Tensor:
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        raise RuntimeError(f"expected tensors of one shape, got {[list(tensor.shape) for tensor in tensors]}")
    return _cat([tensor.unsqueeze(dim) for tensor in tensors], dim)
