"""Sorting, and choosing elements by rank. Every sort is stable, and NaN counts as the largest value."""

from __future__ import annotations

import math
from typing import Any, Literal

from rushlight.declare import (
    Operand,
    Tensor,
    composite,
    float32,
    float64,
    int64,
    kernels,
    ops,
    output,
    primitive,
    wrap_dim,
)
from rushlight.operators._folding import folded_shape, grad_of_chosen, grad_of_ties, length_along, require_order


def in_layout_of(input: Tensor, result: Tensor) -> Tensor:
    """A contiguous `result` with its dimensions in the memory order of `input`."""
    return result if input.is_contiguous() else ops.empty_like(input, dtype=result.dtype).copy_(result)


def _without_stable(
    input: Tensor, dim: int, descending: bool, stable: bool | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return (input, dim, descending), {}


@primitive(
    forms="function method out",
    returns=("values", "indices"),
    aten=".default .stable",
    aten_out=".values .values_stable",
    aten_call=_without_stable,
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Tensor, Tensor]:
    """The values in order along `dim`, and the positions that they came from. Equal values always keep their order."""
    require_order(input)
    values, indices = output(input.shape, input.dtype, input), output(input.shape, int64, input)
    kernels.sort_leading(input.contiguous(), values, indices, wrap_dim(dim, input.ndim), descending)
    return in_layout_of(input, values), in_layout_of(input, indices)


@primitive(
    forms="function method out",
    refuses_cast=True,
    aten=".default .stable",
    aten_out=".stable_out",
    aten_call=_without_stable,
)
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """The positions that put the values in order along `dim`. Equal values always keep their order."""
    require_order(input)
    indices = output(input.shape, int64, input)
    kernels.sort_leading(input.contiguous(), None, indices, wrap_dim(dim, input.ndim), descending)
    return in_layout_of(input, indices)


@composite(forms="function method out")
def msort(input: Tensor) -> Tensor:
    """The values in order along the first dimension."""
    return input.sort(0)[0]


@primitive(
    forms="function method out",
    returns=("values", "indices"),
    aten_out=".values",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest values along `dim`, always in order, and their positions."""
    require_order(input, bools=False)
    shape = list(input.shape)
    dim = wrap_dim(dim, len(shape))
    if not 0 <= k <= (shape[dim] if shape else 1):
        raise RuntimeError(f"k must be from 0 to the size of dimension {dim} of shape {shape}, got {k}")
    if shape:
        shape[dim] = k
    values, indices = output(shape, input.dtype, input), output(shape, int64, input)
    kernels.sort_leading(input.contiguous(), values, indices, dim, largest)
    return values, indices


def at_rank(ordered: tuple[Tensor, Tensor], dim: int, rank: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
    """From the result of a sort, the value and position at one `rank` in each line."""
    values, indices = ordered
    return values.gather(dim, rank).view(shape), indices.gather(dim, rank).view(shape)


@primitive(
    forms="function method out",
    returns=("values", "indices"),
    refuses_overlap=True,
    aten_out=".values",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The `k`th smallest value along `dim`, counting from 1, and its position."""
    dim = wrap_dim(dim, input.ndim)
    shape = folded_shape(input.shape, dim, keepdim)
    if not 1 <= k <= length_along(input, dim):
        raise RuntimeError(f"k must be from 1 to the size of dimension {dim} of shape {list(input.shape)}, got {k}")
    rank = input.new_full(folded_shape(input.shape, dim, True), k - 1, dtype=int64)
    return at_rank(input.topk(k, dim, False), dim, rank, shape)


def middle(input: Tensor, dim: int, keepdim: bool, skip_nan: bool) -> tuple[Tensor, Tensor]:
    """The rule of the medians: the lower middle value or, unless NaN is skipped, the first NaN."""
    require_order(input, bools=False)
    dim = wrap_dim(dim, input.ndim)
    shape = folded_shape(input.shape, dim, keepdim)
    if input.is_cpu:
        values, indices = output(shape, input.dtype, input), output(shape, int64, input)
        kernels.find_middle(input.contiguous(), values, indices, dim, skip_nan)
        return values, indices
    length = length_along(input, dim)
    numbers = (input == input).sum(dim, True)
    if skip_nan:
        rank = (numbers.masked_fill_(numbers == 0, length) - 1) // 2
    else:
        rank = numbers.masked_fill_(numbers == length, (length - 1) // 2)
    return at_rank(input.sort(dim), dim, rank, shape)


def middle_of_all(input: Tensor, skip_nan: bool) -> Tensor:
    """The median of a whole tensor; NaN if it is empty and can hold one."""
    if not input.numel() and input.dtype.is_floating_point:
        return input.new_full((), math.nan)
    return middle(input.reshape(-1), 0, False, skip_nan)[0]


@primitive(name="median.all", grads={"input": grad_of_ties})
def median_of_all(input: Tensor) -> Tensor:
    """The middle value, or the lower of the middle two; NaN if there is one."""
    return middle_of_all(input, False)


@primitive(
    name="median.dim",
    forms="function method out",
    returns=("values", "indices"),
    node="MedianBackward1",
    aten=".dim",
    aten_out=".dim_values",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def median_along(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The medians along `dim`, and their positions."""
    return middle(input, dim, keepdim, False)


@primitive(name="nanmedian.all", grads={"input": grad_of_ties})
def nanmedian_of_all(input: Tensor) -> Tensor:
    """The median of the values that are not NaN."""
    return middle_of_all(input, True)


@primitive(
    name="nanmedian.dim",
    forms="function method out",
    returns=("values", "indices"),
    node="NanmedianBackward1",
    aten=".dim",
    aten_out=".dim_values",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def nanmedian_along(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The medians along `dim` of the values that are not NaN, and their positions."""
    return middle(input, dim, keepdim, True)


@primitive(
    forms="function method out",
    returns=("values", "indices"),
    aten_out=".values",
    grads={"input": grad_of_chosen},
    refuses_cast=True,
)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest of the most frequent values along `dim`, and its last position."""
    dim = wrap_dim(dim, input.ndim)
    shape = folded_shape(input.shape, dim, keepdim)
    values, indices = ops.atleast_1d(input).transpose(dim, -1).contiguous().sort()
    places = ops.arange(values.shape[-1], device=input.device)
    starts = ops.where(values != values.roll(1, -1), places, 0).cummax(-1)[0]
    rank = (places - starts).argmax(-1, True)
    ordered = values.transpose(dim, -1), indices.transpose(dim, -1)
    return at_rank(ordered, dim, rank.transpose(dim, -1), shape)


def quantiles(input: Tensor, q: Operand, dim: int | None, keepdim: bool, interpolation: str, skip_nan: bool) -> Tensor:
    """The body of `quantile` and `nanquantile`."""
    if input.dtype not in (float32, float64) or not input.numel():
        raise RuntimeError(f"expected float32 or float64 elements, got {input.numel()} of {input.dtype}")
    q = q if isinstance(q, Tensor) else input.new_full((), q)
    if q.ndim > 1 or q.dtype is not input.dtype:
        raise RuntimeError(f"q must be a number or a vector of {input.dtype}, got shape {list(q.shape)} of {q.dtype}")
    if not q.is_meta and not ((q >= 0) & (q <= 1)).all():
        raise RuntimeError(f"q must be from 0 to 1, got {q.tolist()}")
    if dim is None:
        rows, shape = input.reshape(-1), [1] * input.ndim if keepdim else []
    else:
        shape = folded_shape(input.shape, wrap_dim(dim, input.ndim), keepdim)
        rows = ops.atleast_1d(input).movedim(dim, -1)
    ordered = rows.sort()[0]
    last, numbers = rows.shape[-1] - 1, (rows == rows).sum(-1, True)
    # Beyond 2**24 elements a float32 cannot hold every rank.
    ranks = (q if last < 2**24 else q.double()).reshape(-1) * (numbers - 1).clamp_min(0)
    if not skip_nan:
        ranks = ranks.masked_fill(numbers <= last, last)
    if interpolation in ("linear", "midpoint"):
        below, above = ordered.gather(-1, ranks.long()), ordered.gather(-1, ranks.ceil().long())
        found = below.lerp(above, (ranks - ranks.long()).to(input.dtype) if interpolation == "linear" else 0.5)
    else:
        rounding = {"lower": ops.floor, "higher": ops.ceil, "nearest": ops.round}[interpolation]
        found = ordered.gather(-1, rounding(ranks).long())
    return found.movedim(-1, 0).reshape(*q.shape, *shape) if q.ndim else found.view(shape)


@composite(forms="function method out", autocast="float32", aten=".default .scalar")
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
) -> Tensor:
    """The values below which the fractions `q` of the elements lie, along `dim` or of all."""
    return quantiles(input, q, dim, keepdim, interpolation, False)


@composite(forms="function method out", autocast="float32", aten=".default .scalar")
def nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return quantiles(input, q, dim, keepdim, interpolation, True)
