"""The diagonals and triangles of matrices."""

from __future__ import annotations

import functools
from typing import Unpack

from rushlight._core import cpu
from rushlight.declare import Device, Ints, Options, Scalar, Tensor, composite, int32, int64, ops, primitive, view
from rushlight.operators.shapes import distinct_dims, tensor_arguments
from rushlight.operators.windows import remembered

_MOST_KEPT_ELEMENTS = 1 << 14


def _diagonal_grad(grad: Tensor, input_shape: Ints, offset: int, dim1: int, dim2: int) -> Tensor:
    whole = grad.new_zeros(input_shape)
    whole.diagonal(offset, dim1, dim2).copy_(grad)
    return whole


@remembered
def _diagonal_geometry(sizes: Ints, steps: Ints, offset: int, dim1: int, dim2: int) -> tuple[Ints, Ints, int]:
    """The shape and strides of a diagonal, and how far into the tensor it starts."""
    rows, columns = distinct_dims((dim1, dim2), len(sizes))
    shape, strides = [*sizes], [*steps]
    # A diagonal starts some way along one dimension, and at the beginning of the other.
    along, across = (columns, rows) if offset > 0 else (rows, columns)
    length = max(min(shape[along] - abs(offset), shape[across]), 0)
    shape.append(length)
    strides.append(strides[rows] + strides[columns])
    for dim in (rows, columns) if rows > columns else (columns, rows):
        del shape[dim], strides[dim]
    return tuple(shape), tuple(strides), abs(offset) * steps[along] if length else 0


@view(grads={"input": _diagonal_grad})
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view, as a new last dimension, of the diagonal of `dim1` and `dim2` that is `offset` above the main one."""
    shape, strides, start = _diagonal_geometry(input.shape, input.stride(), offset, dim1, dim2)
    return input.as_strided(shape, strides, input.storage_offset() + start)


@remembered
def _embedding_shape(sizes: Ints, offset: int, dim1: int, dim2: int) -> Ints:
    side, shape = sizes[-1] + abs(offset), list(sizes[:-1])
    for dim in sorted(distinct_dims((dim1, dim2), len(sizes) + 1)):
        shape.insert(dim, side)
    return tuple(shape)


@primitive(grads={"input": lambda grad, offset, dim1, dim2: grad.diagonal(offset, dim1, dim2)})
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """The reverse of `diagonal`: square matrices of zeros, with the last dimension of `input` on a diagonal."""
    if not input.ndim:
        raise IndexError("expected a tensor with at least one dimension")
    return _diagonal_grad(input, _embedding_shape(input.shape, offset, dim1, dim2), offset, dim1, dim2)


@composite(name="fill_diagonal_", forms="method")
def fill_diagonal(input: Tensor, fill_value: Scalar, wrap: bool = False) -> Tensor:
    """Sets the elements whose indices are all equal. With `wrap`, a tall matrix starts again after a row's gap."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(f"expected a matrix, or more dimensions of one length, got shape {list(input.shape)}")
    for start in range(0, len(input), input.shape[1] + 1) if wrap else [0]:
        block = input[start:]
        while block.ndim > 1:
            block = block.diagonal()
        block.fill_(fill_value)
    return input


@composite(forms="function method out")
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on that diagonal, or a copy of that diagonal of a matrix."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"expected a vector or a matrix, got shape {list(input.shape)}")
    return input.diag_embed(diagonal) if input.ndim == 1 else ops.diagonal_copy(input, diagonal)


@composite
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements of `input` on one diagonal."""
    return input.reshape(-1).diag_embed(offset)


@composite(autocast="float32", autocast_cuda="keep")
def trace(input: Tensor) -> Tensor:
    """The sum of the main diagonal of a matrix."""
    if input.ndim != 2:
        raise RuntimeError(f"expected a matrix, got shape {list(input.shape)}")
    return input.diagonal().sum()


@composite(forms="function out", aten=".default .m")
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix of `n` rows and `m` columns (by default `n`) with ones on the main diagonal and zeros elsewhere."""
    out = ops.zeros((n, n if m is None else m), **options)
    out.view(-1)[: min(out.shape) * out.size(1) : out.size(1) + 1] = 1
    return out


@composite(forms="function")
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal. A vector is a row."""
    given = tensor_arguments((tensors,))
    blocks = ops.atleast_2d(given)
    if not blocks:
        return ops.empty(1, 0)
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError(f"expected at most two dimensions, got shapes {[list(block.shape) for block in blocks]}")
    width = sum(block.shape[1] for block in blocks)
    bands, left = [], 0
    for block in blocks:
        rows, columns = block.shape
        zero = block.new_zeros(())
        bands.append(ops.cat((zero.expand(rows, left), block, zero.expand(rows, width - left - columns)), 1))
        left += columns
    # Promotion is that of a sum, in which a block without dimensions counts for less.
    stand_ins = (block.new_empty((0,) * block.ndim) for block in given)
    return ops.cat(bands).to(functools.reduce(ops.add, stand_ins).dtype)


def _beyond_triangle(rows: int, columns: int, diagonal: int, upper: bool, device: Device) -> Tensor:
    diagonal = min(max(diagonal, -rows), columns)
    dtype = int32 if rows + columns < 2**31 else int64
    column, edge = (
        ops.arange(columns, dtype=dtype, device=device),
        ops.arange(diagonal, diagonal + rows, dtype=dtype, device=device).unsqueeze(1),
    )
    return column < edge if upper else column > edge


_beyond_small_triangle = remembered(_beyond_triangle)


def _triangle(input: Tensor, diagonal: int, upper: bool) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"expected a matrix or a batch of them, got shape {list(input.shape)}")
    if not input.numel():
        return input.clone()
    rows, columns, device = input.size(-2), input.size(-1), input.device
    beyond = _beyond_small_triangle if rows * columns <= _MOST_KEPT_ELEMENTS and device is cpu else _beyond_triangle
    return input.masked_fill(beyond(rows, columns, diagonal, upper, device), 0).contiguous()


@primitive(forms="function method inplace out", grads={"input": lambda grad, diagonal: grad.tril(diagonal)})
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above that diagonal."""
    return _triangle(input, diagonal, upper=False)


@primitive(forms="function method inplace out", grads={"input": lambda grad, diagonal: grad.triu(diagonal)})
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below that diagonal."""
    return _triangle(input, diagonal, upper=True)


def _triangle_indices(row: int, col: int, offset: int, upper: bool, options: Options) -> Tensor:
    dtype = options["dtype"] = options["dtype"] or int64
    if row < 0 or col < 0 or dtype not in (int32, int64):
        raise RuntimeError(f"expected sizes of 0 or more and dtype int32 or int64, got {row}, {col} and {dtype}")
    # Only the rows that hold part of the triangle are visited.
    offset = min(max(offset, -row), col)
    first, stop = (0, min(row, col - offset)) if upper else (max(-offset, 0), row)
    rows = ops.arange(first, stop if col else first, device="cpu")
    starts = (rows + offset).clamp(0, col) if upper else ops.zeros_like(rows)
    counts = col - starts if upper else (rows + offset + 1).clamp(0, col)
    owner = ops.repeat_interleave(counts)
    columns = ops.arange(owner.numel(), device="cpu") + (starts + counts - counts.cumsum(0))[owner]
    return ops.empty((2, owner.numel()), **options).copy_(ops.stack((owner + first, columns)))


@composite(forms="function")
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps in a matrix of that size."""
    return _triangle_indices(row, col, offset, False, options)


@composite(forms="function")
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps in a matrix of that size."""
    return _triangle_indices(row, col, offset, True, options)
