"""Sums, products and truth over dimensions."""

from __future__ import annotations

import math
import sys
from typing import Any

from rushlight.declare import (
    DType,
    Ints,
    Tensor,
    composite,
    float64,
    get_default_dtype,
    ops,
    primitive,
    reduction,
    uint8,
)
from rushlight.declare import bool as bool_
from rushlight.declare.maths import count, fold
from rushlight.operators._folding import folded_count, folded_dims, unfolded
from rushlight.operators._precision import in_full_precision


def sum_grad(grad: Tensor, dim: Ints | None, keepdim: bool, input_shape: Ints) -> Tensor:
    """Every element gets the gradient of its sum."""
    return unfolded(grad, dim, keepdim, len(input_shape)).expand(input_shape)


@reduction(
    promote="widen",
    wide=True,
    aten=".dim_IntList .default:dim",
    aten_out=".IntList_out",
    autocast_cuda="float32",
    grads={"input": sum_grad},
)
def sum(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum over `dim`. Integers and bools add up in int64."""
    return fold(input, 0, lambda total, x: total + x)


def mean_grad(grad: Tensor, dim: Ints | None, keepdim: bool, input_shape: Ints) -> Tensor:
    """Every element gets an equal share of the gradient of its mean."""
    return sum_grad(grad / folded_count(input_shape, dim), dim, keepdim, input_shape)


@reduction(
    wide=True,
    refuses={
        "bool": "a mean of bools needs a floating-point dtype",
        "integer": "a mean of integers needs a floating-point dtype",
    },
    aten=".dim .default:dim",
    aten_out=".out",
    grads={"input": mean_grad},
)
def mean(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The arithmetic mean over `dim`."""
    return fold(input, 0, lambda total, x: total + x) / count()


@composite(forms="function method out", autocast_cuda="keep")
def nansum(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum over `dim` of the elements that are not NaN."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype=dtype)


@composite(forms="function method out")
def nanmean(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean over `dim` of the elements that are not NaN."""
    dtype = dtype or input.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"expected a floating-point or complex dtype, got {dtype}")
    total = in_full_precision(input.to(dtype)).nansum(dim, keepdim)
    return (total / (input == input).sum(dim, keepdim)).to(dtype)


def _plain_products_of_others(input: Tensor, dim: Ints | None) -> Tensor:
    """The product of those before each element and those after it, so a zero needs no special case."""
    dims = folded_dims(dim, input.ndim)
    ends = list(range(-len(dims), 0))
    moved = input.movedim(dims, ends)
    rows = moved.reshape(-1, folded_count(input.shape, dim))
    first = rows.new_ones(rows.shape[0], 1)
    before = ops.cat([first, rows[:, :-1]], 1).cumprod(1)
    after = ops.cat([first, rows[:, 1:].flip(1)], 1).cumprod(1).flip(1)
    return (before * after).view(moved.shape).movedim(ends, dims).contiguous()


@primitive(forms="", decomposition=_plain_products_of_others)
def products_of_others(input: Tensor, dim: Ints | None) -> Tensor:
    """For each element, the product of all the others over `dim`."""
    if input.is_cpu and input.dtype.is_floating_point:
        totals = input.prod(dim, True, dtype=float64)
        least, most = (size := totals.abs()).amin().item(), size.amax().item()
        # A total may be divided unless it has lost its digits. One so small gives a narrower dtype zeros anyway.
        if most < math.inf and (least >= sys.float_info.min or (input.dtype is not float64 and input.all())):
            return (totals / input).to(input.dtype).contiguous()
    return _plain_products_of_others(input, dim)


def prod_grad(grad: Tensor, input: Tensor, dim: Ints | None, keepdim: bool) -> Tensor:
    """Each element gets the product of the others."""
    if not input.numel():
        return ops.zeros_like(input)
    return unfolded(grad, dim, keepdim, input.ndim) * ops.products_of_others(input.to(grad.dtype), dim).conj()


def _prod_as_schema_call(
    input: Tensor, dim: Ints | None, keepdim: bool, dtype: DType | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    where = () if dim is None and not keepdim else (dim[0] if dim and len(dim) == 1 else dim, keepdim)
    return (input, *where), {"dtype": dtype} if dtype else {}


@reduction(
    promote="widen",
    wide=True,
    autocast="float32",
    aten=".dim_int .default:dim",
    aten_out=".int_out",
    aten_call=_prod_as_schema_call,
    grads={"input": prod_grad},
)
def prod(input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The product over `dim`. Integers and bools multiply in int64."""
    return fold(input, 1, lambda total, x: total * x)


@reduction(forms="", dtypes="bool")
def any_true(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """`any` of a bool tensor."""
    return fold(input, False, lambda found, x: found or x)


@reduction(forms="", dtypes="bool")
def all_true(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """`all` of a bool tensor."""
    return fold(input, True, lambda held, x: held and x)


@composite(forms="function method out", aten=".default .dim .dims", aten_out=".out .all_out .dims_out")
def any(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """Whether any element over `dim` is not zero. The result is bool, or uint8 for uint8."""
    if input.dtype is bool_ and dim != ():
        return any_true(input, dim, keepdim)
    found = input.to(bool_, copy=True) if dim == () else any_true(input.bool(), dim, keepdim)
    return found.to(uint8) if input.dtype is uint8 else found


@composite(forms="function method out", aten=".default .dim .dims", aten_out=".out .all_out .dims_out")
def all(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """Whether no element over `dim` is zero. The result is bool, or uint8 for uint8."""
    if input.dtype is bool_ and dim != ():
        return all_true(input, dim, keepdim)
    held = input.to(bool_, copy=True) if dim == () else all_true(input.bool(), dim, keepdim)
    return held.to(uint8) if input.dtype is uint8 else held


@composite(aten=".default .dim_IntList")
def count_nonzero(input: Tensor, dim: Ints | None = None) -> Tensor:
    """The number of elements over `dim` that are not zero."""
    return input.bool().sum(dim)


def logsumexp_grad(grad: Tensor, input: Tensor, result: Tensor, dim: Ints, keepdim: bool) -> Tensor:
    """The gradient is shared out by the softmax."""
    shares = (input - unfolded(result, dim, keepdim, input.ndim)).exp()
    return unfolded(grad, dim, keepdim, input.ndim) * shares.conj()


@primitive(forms="function method out special", autocast_cuda="float32", grads={"input": logsumexp_grad})
def logsumexp(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))` over `dim`, without overflow on the way."""
    dtype = input.dtype if input.dtype.is_floating_point or input.dtype.is_complex else get_default_dtype()
    values = in_full_precision(input.to(dtype))
    if not values.numel():
        return values.sum(dim, keepdim, dtype=dtype).fill_(-math.inf)
    peak = values.real.amax(dim, keepdim).nan_to_num_(0.0, 0.0, 0.0)
    total = (values - unfolded(peak, dim, keepdim, input.ndim)).exp_().sum(dim, keepdim)
    return total.log_().add_(peak).to(dtype)
