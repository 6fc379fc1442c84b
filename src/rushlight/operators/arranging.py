"""New tensors made by stacking, repeating or reordering the elements of others."""

from __future__ import annotations

import math

from rushlight.declare import (
    Ints,
    Shape,
    Tensor,
    Tensors,
    composite,
    contiguous_format,
    int32,
    int64,
    kernels,
    ops,
    output,
    primitive,
    wrap_dim,
)
from rushlight.operators.shapes import distinct_dims, tensor_arguments

# Stacking.


@primitive(native=True, forms="function out", autocast="widest", grads={"tensors": lambda grad, dim: grad.unbind(dim)})
def stack(tensors: Tensors, dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""


def _some(tensors: Tensors) -> Tensors:
    if not tensors:
        raise RuntimeError("expected at least one tensor")
    return tensors


@composite(forms="function out")
def hstack(tensors: Tensors) -> Tensor:
    """Join matrices side by side, or vectors end to end."""
    return ops.cat(ops.atleast_1d(_some(tensors)), 1 if tensors[0].ndim > 1 else 0)


@composite(forms="function out", aliases=("row_stack",))
def vstack(tensors: Tensors) -> Tensor:
    """Join matrices one below another. A vector is a row."""
    return ops.cat(ops.atleast_2d(_some(tensors)), 0)


@composite(forms="function out")
def dstack(tensors: Tensors) -> Tensor:
    """Join tensors along the third dimension."""
    return ops.cat(ops.atleast_3d(_some(tensors)), 2)


@composite(forms="function out")
def column_stack(tensors: Tensors) -> Tensor:
    """Join matrices side by side. A vector is a column."""
    return hstack([tensor if tensor.ndim > 1 else tensor.reshape(tensor.numel(), 1) for tensor in tensors])


@composite(forms="function")
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    if any(tensor.ndim != 1 for tensor in tensor_arguments((tensors,))):
        raise RuntimeError(f"expected vectors, got shapes {[list(tensor.shape) for tensor in tensors]}")
    return tensors[0] if len(tensors) == 1 else stack(ops.meshgrid(tensors), -1).flatten(0, -2)


@composite(forms="function")
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector, in their order."""
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"expected a vector and an r of 0 or more, got shape {list(input.shape)} and {r}")
    length = len(input)
    # Choices with replacement are choices without from a longer vector, once the kth of each is moved back by k.
    spare = length - 1 if with_replacement else length - r
    if not r:
        return input.new_empty(0)
    if spare < 0:
        return input[:0].view(0, r)
    if not spare:
        return input.repeat(1, r if with_replacement else 1)
    # Asking for the room first refuses a hopeless r at once. There are at least as many rows as this counts.
    ops.empty(math.comb(spare + r, min(spare, r, 64)), r, dtype=int64, device="cpu")
    chosen = ops.arange(spare + 1, device="cpu").unsqueeze(1)
    for _ in range(1, r):
        counts = spare + 1 - chosen[:, -1]
        rows = ops.repeat_interleave(counts)
        following = ops.arange(len(rows), device="cpu") - counts.cumsum(0)[rows] + spare + 1
        chosen = ops.column_stack((chosen[rows], following))
    return input[chosen if with_replacement else chosen + ops.arange(r, device="cpu")]


# Repeating.


def _tiling(shape: tuple[int, ...], repeats: Ints) -> tuple[list[int], list[int]]:
    """The shape of a repeated tensor with the copies in dimensions of their own, and of one copy within that."""
    whole, one = [], []
    for size, count in zip((1,) * (len(repeats) - len(shape)) + tuple(shape), repeats, strict=True):
        if count != 1:
            whole.append(count)
            one.append(1)
        if size != 1:
            whole.append(size)
            one.append(size)
    return whole, one


def _repeat_grad(grad: Tensor, input_shape: tuple[int, ...], repeats: Ints) -> Tensor:
    whole, one = _tiling(input_shape, repeats)
    return grad.reshape(whole).sum_to_size(one).reshape(input_shape)


@primitive(forms="method", grads={"input": _repeat_grad})
def repeat(input: Tensor, repeats: Shape) -> Tensor:
    """Copies of `input`, laid end to end that many times in each dimension."""
    shape = input.shape
    if len(repeats) < len(shape) or min(repeats, default=0) < 0:
        raise RuntimeError(f"expected a count of 0 or more for each of {len(shape)} dimensions, got {list(repeats)}")
    sizes = list(repeats)
    for dim in range(-len(shape), 0):
        sizes[dim] *= shape[dim]
    if max(sizes, default=0) >= 2**63:
        raise RuntimeError(f"a result of shape {sizes} is too large")
    out = output(sizes, input.dtype, input)
    whole, one = _tiling(shape, repeats)
    out.view(whole).copy_(input.view(one))
    return out


@composite
def tile(input: Tensor, dims: Shape) -> Tensor:
    """`repeat`, where leading counts of one may be left out."""
    return input.repeat((1,) * (input.ndim - len(dims)) + tuple(dims))


def _check_output_size(total: int, output_size: int | None) -> None:
    if output_size not in (None, total):
        raise RuntimeError(f"expected output_size to be the total of the repeats, {total}, got {output_size}")


def _repeating_dim(input: Tensor, dim: int | None) -> tuple[Tensor, int]:
    if dim is None:
        return input.flatten(), 0
    if not input.ndim:
        raise IndexError(f"a 0-dimensional tensor has no dimension {dim}")
    return input, wrap_dim(dim, input.ndim)


@composite(name="repeat_interleave.tensor", aten=".self_Tensor")
def repeat_each_by(input: Tensor, repeats: Tensor, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Repeat each slice along `dim` (or each element, without one) as often as `repeats` says."""
    input, dim = _repeating_dim(input, dim)
    length = input.shape[dim]
    if repeats.shape not in ((), (1,), (length,)):
        raise RuntimeError(f"expected one count, or one for each of {length} slices, got shape {list(repeats.shape)}")
    return input.index_select(dim, ops.repeat_interleave(repeats.expand(length), output_size=output_size))


@composite(name="repeat_interleave.int", aten=".self_int")
def repeat_each(input: Tensor, repeats: int, dim: int | None = None, *, output_size: int | None = None) -> Tensor:
    """Repeat each slice along `dim` (or each element, without one) `repeats` times."""
    input, dim = _repeating_dim(input, dim)
    _check_output_size(input.shape[dim] * repeats, output_size)
    if repeats < 0:
        raise RuntimeError(f"expected a count of 0 or more, got {repeats}")
    shape = [*input.shape]
    shape.insert(dim + 1, repeats)
    return input.unsqueeze(dim + 1).expand(shape).clone(memory_format=contiguous_format).flatten(dim, dim + 1)


@composite(name="repeat_interleave.positions", forms="function", aten=".Tensor")
def repeated_positions(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    """A vector that holds each position `i` of `repeats`, `repeats[i]` times."""
    if repeats.ndim != 1 or repeats.dtype not in (int32, int64):
        raise RuntimeError(f"expected a vector of int32 or int64, got {repeats.dtype} of shape {list(repeats.shape)}")
    ends = repeats.cumsum(0)
    if output_size is not None and repeats.is_meta:
        return repeats.new_empty(output_size)
    if repeats.numel() and (repeats | ends).min().item() < 0:
        raise RuntimeError(
            f"expected counts of 0 or more and a total below 2**63, got counts from {repeats.min().item()} up"
        )
    total = ends[-1].item() if repeats.numel() else 0
    _check_output_size(total, output_size)
    # The position goes up by one wherever a run ends.
    steps = repeats.new_zeros(total + 1).index_add_(0, ends, repeats.new_ones(()).expand(repeats.shape))
    return steps[:total].cumsum(0, dtype=repeats.dtype)


# Reordering.


def _flip_by_selecting(input: Tensor, dims: Ints) -> Tensor:
    out = input
    for dim in distinct_dims(dims, input.ndim) if input.ndim else ():
        out = out.index_select(dim, ops.arange(input.shape[dim] - 1, -1, -1, device=input.device))
    return ops.empty_like(input).copy_(out)


@primitive(grads={"input": lambda grad, dims: grad.flip(dims)}, decomposition=_flip_by_selecting)
def flip(input: Tensor, dims: Shape) -> Tensor:
    """A copy with the order of the elements reversed along each of `dims`."""
    out = ops.empty_like(input)
    kernels.flip(out, input, distinct_dims(dims, input.ndim))
    return out


def _flip_one(input: Tensor, dim: int) -> Tensor:
    if input.ndim <= dim:
        raise RuntimeError(f"expected at least {dim + 1} dimensions, got shape {list(input.shape)}")
    return input.flip(dim)


@composite
def flipud(input: Tensor) -> Tensor:
    """A copy with the rows in reverse order."""
    return _flip_one(input, 0)


@composite
def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns in reverse order."""
    return _flip_one(input, 1)


@composite
def rot90(input: Tensor, k: int = 1, dims: Ints = (0, 1)) -> Tensor:
    """A copy turned by `k` right angles, from the first of `dims` towards the second."""
    if len(dims) != 2 or not all(-input.ndim <= dim < input.ndim for dim in dims):
        raise RuntimeError(f"expected two dimensions of shape {list(input.shape)}, got {list(dims)}")
    first, second = distinct_dims(dims, input.ndim)
    flipped = input.flip(((), (second,), (first, second), (first,))[k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


@primitive(grads={"input": lambda grad, shifts, dims: grad.roll([-shift for shift in shifts], dims)})
def roll(input: Tensor, shifts: Ints, dims: Ints = ()) -> Tensor:
    """Shift the elements along each of `dims`, bringing those that fall off round; without `dims`, as if flattened."""
    if len(shifts) != max(len(dims), 1):
        raise RuntimeError(f"expected a shift for each of the dimensions {list(dims)}, got {list(shifts)}")
    if not input.numel():
        return input.clone()
    if not dims:
        return input.reshape(-1).roll(shifts, 0).view(input.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        length = input.size(dim)
        kept = -shift % length
        input = ops.cat((input.narrow(dim, kept, length - kept), input.narrow(dim, 0, kept)), dim)
    return input
