"""Looking values up, and finding the distinct ones."""

from __future__ import annotations

import math
from typing import Any, Literal

from rushlight.declare import (
    Ints,
    Operand,
    Tensor,
    composite,
    float64,
    int32,
    int64,
    kernels,
    ops,
    output,
    primitive,
    result_type,
    uint8,
    wrap_dim,
)
from rushlight.declare import bool as bool_
from rushlight.operators._folding import require_order

_WORTH_COUNTING = 256
_WORTH_SORTING = 4096  # pairs, up to which comparing them all is quicker


def comparable(sequence: Tensor, values: Operand) -> tuple[Tensor, Tensor]:
    """Both as tensors of one dtype. A number is never cut down to fit an integer sequence."""
    if not isinstance(values, Tensor):
        if isinstance(values, complex):
            raise RuntimeError(f"expected a real number, which has an order, got {values}")
        exact = float64 if isinstance(values, float) else int64
        dtype = sequence.dtype if sequence.dtype.is_floating_point else exact
        return sequence.to(dtype), sequence.new_full((), values, dtype=dtype)
    if sequence.dtype is values.dtype:
        return sequence, values
    dtype = result_type(sequence, values)
    return sequence.to(dtype), values.to(dtype)


def in_sorted_order(sequence: Tensor, sorter: Tensor) -> Tensor:
    """`sequence` rearranged along its last dimension by `sorter`."""
    if sorter.dtype is not int64 or sorter.shape != sequence.shape:
        raise RuntimeError(
            f"the sorter must be int64 of shape {list(sequence.shape)}, got {sorter.dtype} of {list(sorter.shape)}"
        )
    return sequence.gather(-1, sorter)


@primitive(forms="function out", refuses_cast=True, aten=".Tensor .Scalar:input")
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its row of `sorted_sequence`: before its equals, or on the right after them."""
    if right and side == "left":
        raise RuntimeError("right=True contradicts side='left'")
    require_order(sorted_sequence)
    sequence, values = comparable(sorted_sequence, input)
    require_order(values)
    if sequence.ndim != 1 and (not sequence.ndim or values.shape[:-1] != sequence.shape[:-1]):
        raise RuntimeError(
            "the sequence must be a vector, or match the values in all but the last dimension; "
            f"got shapes {list(sequence.shape)} and {list(values.shape)}"
        )
    if out_int32 and sequence.shape[-1] >= 2**31:
        raise RuntimeError(f"positions in a sequence of {sequence.shape[-1]} elements do not fit in int32")
    if sorter is not None:
        sequence = in_sorted_order(sequence, sorter)
    out = output(values.shape, int32 if out_int32 else int64, sequence)
    rows = 1 if sequence.ndim == 1 else sequence.shape[:-1].numel()
    kernels.search_sorted(sequence, values, out, rows, right or side == "right")
    return out


@composite(forms="function out", refuses_cast=True, aten=".Tensor .Scalar")
def bucketize(input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value among the rising `boundaries`. With `right`, a boundary belongs to the bucket above."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"the boundaries must be a vector, got shape {list(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@primitive(
    forms="function out", refuses_cast=True, aten=".Tensor_Tensor .Tensor_Scalar:test_elements .Scalar_Tensor:elements"
)
def isin(elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each of `elements` is among `test_elements`. The promise `assume_unique` is never needed."""
    if isinstance(test_elements, Tensor):
        known, values = comparable(test_elements, elements)
    elif isinstance(elements, Tensor):
        values, known = comparable(elements, test_elements)
    else:
        raise TypeError("at least one of the two arguments must be a tensor")
    for operand in (elements, test_elements):
        if isinstance(operand, Tensor):
            require_order(operand, bools=False)
    if not known.numel():
        return values.new_full(values.shape, invert, dtype=bool_)
    if known.numel() * values.numel() <= _WORTH_SORTING:
        found = ops.any_true(values.unsqueeze(-1) == known.reshape(-1), -1).contiguous()
        return ~found if invert else found
    known = known.reshape(-1).sort()[0]
    flat = values.reshape(-1)
    nearest = known.gather(0, searchsorted(known[:-1], flat))
    return (nearest != flat if invert else nearest == flat).view(values.shape)


def run_starts(items: Tensor) -> Tensor:
    """Whether each item along the first dimension differs from the one before it."""
    changes = items[1:] != items[:-1]
    if changes.ndim > 1:
        changes = changes.flatten(1).any(1)
    return ops.cat([changes.new_ones(min(items.shape[0], 1)), changes])


def row_ranks(rows: Tensor) -> Tensor:
    """For each row of a matrix, an integer that orders it among the others as a dictionary would."""
    while rows.shape[1] > 1:
        # Replacing values by their ranks lets each pair of columns become one.
        ranks = unique(rows, return_inverse=True)[1]
        rows = ranks[:, 0::2] * ranks.numel()
        rows[:, : ranks.shape[1] // 2] += ranks[:, 1::2]
    return rows.reshape(-1)


def distinct_by_counting(input: Tensor, least: int, span: int, return_inverse: bool, return_counts: bool) -> Any:
    """`unique` of integers that take only `span` values, from `least` on."""
    places = input.reshape(-1).long() - least
    counts = places.new_zeros(span).scatter_add_(0, places, places.new_ones(()).expand(places.shape))
    present = counts.nonzero().view(-1)
    results = [(present + least).to(input.dtype)]
    if return_inverse:
        results.append((counts > 0).cumsum(0).sub_(1).gather(0, places).view(input.shape))
    if return_counts:
        results.append(counts.gather(0, present))
    return tuple(results) if len(results) > 1 else results[0]


def distinct(input: Tensor, dim: int | None, sort: bool, return_inverse: bool, return_counts: bool) -> Any:
    """The body of `unique` and `unique_consecutive`."""
    if dim is None:
        items = input.reshape(-1)
    else:
        if not input.ndim:
            raise IndexError(f"a tensor with no dimensions has no dimension {dim}")
        items = input.movedim(wrap_dim(dim, input.ndim), 0)
        if 0 in items.shape[1:]:
            raise RuntimeError(f"only dimension {dim} may be empty, got shape {list(input.shape)}")
    if sort and dim is None:
        items, order = items.sort()
    elif sort:
        order = row_ranks(items.detach().reshape(items.shape[0], items.shape[1:].numel())).argsort()
        items = items.index_select(0, order)
    is_start = run_starts(items)
    starts = ops.argwhere(is_start).view(-1)
    kept = items.index_select(0, starts)
    results = [kept.movedim(0, dim) if dim else kept]
    if return_inverse and sort and dim is None and input.dtype is int64 and input.numel() <= _WORTH_COUNTING:
        results.append(searchsorted(kept, input))
    elif return_inverse:
        inverse = is_start.cumsum(0).sub_(1)
        inverse = ops.empty_like(inverse).scatter_(0, order, inverse) if sort else inverse
        results.append(inverse.view(input.shape) if dim is None else inverse)
    if return_counts:
        results.append(ops.cat([starts, starts.new_full((1,), items.size(0))])[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


@composite(namespace="rushlight")
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or the distinct slices along `dim`, always in order. No two NaNs are equal.

    On request also where each element went among them, and how many went to each.
    """
    if dim is None and input.dtype in (uint8, int32, int64) and input.numel() > _WORTH_COUNTING and not input.is_meta:
        least, most = int(input.min()), int(input.max())
        if most - least < input.numel():
            return distinct_by_counting(input, least, most - least + 1, return_inverse, return_counts)
    return distinct(input, dim, True, return_inverse, return_counts)


@composite
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but only equal neighbours merge, and nothing is sorted."""
    return distinct(input, dim, False, return_inverse, return_counts)


@composite(forms="function", namespace="rushlight")
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates, one tensor for each dimension, of positions in a flattened tensor of that shape."""
    if indices.is_floating_point() or indices.is_complex() or indices.dtype.name == "bool":
        raise TypeError(f"expected integer indices, got {indices.dtype}")
    if any(size < 0 for size in shape):
        raise ValueError(f"expected sizes of 0 or more, got {shape}")
    return tuple(indices.long() // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))
