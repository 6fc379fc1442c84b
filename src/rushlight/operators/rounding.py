"""Rounding to whole numbers or to decimal places."""

from __future__ import annotations

import sys

from rushlight.declare import DType, Tensor, bfloat16, float16, float32, float64, maths, ops, pointwise
from rushlight.declare.maths import is_integer
from rushlight.operators.arithmetic import ALL_FORMS

_FLAT = {"input": lambda grad: ops.zeros_like(grad)}
_LARGEST = {float16: 65504.0, bfloat16: 2.0**128 - 2.0**120, float32: 2.0**128 - 2.0**104, float64: sys.float_info.max}


def largest_finite(dtype: DType) -> float:
    """The largest finite number of a floating dtype."""
    if dtype not in _LARGEST:
        raise NotImplementedError(f"expected a floating dtype, got {dtype}")
    return _LARGEST[dtype]


@pointwise(forms=ALL_FORMS, dtypes="integer float", grads=_FLAT)
def floor(input: Tensor) -> Tensor:
    """The nearest whole number at or below."""
    if is_integer(input):
        return input
    return maths.floor(input)


@pointwise(forms=ALL_FORMS, dtypes="integer float", grads=_FLAT)
def ceil(input: Tensor) -> Tensor:
    """The nearest whole number at or above."""
    if is_integer(input):
        return input
    return maths.ceil(input)


@pointwise(forms=ALL_FORMS, aliases=("fix",), dtypes="integer float", grads=_FLAT)
def trunc(input: Tensor) -> Tensor:
    """The nearest whole number towards zero."""
    if is_integer(input):
        return input
    return maths.trunc(input)


@pointwise(forms=ALL_FORMS, aliases=("special.round",), dtypes="integer float", grads=_FLAT)
def round(input: Tensor) -> Tensor:
    """The nearest whole number, with ties to even."""
    if is_integer(input):
        return input
    return maths.rint(input)


@pointwise(
    name="round.decimals",
    forms=ALL_FORMS,
    aliases=("special.round",),
    dtypes="float",
    node="RoundBackward1",
    aten=".decimals",
    grads=_FLAT,
)
def round_decimals(input: Tensor, *, decimals: int) -> Tensor:
    """The nearest multiple of `10 ** -decimals`, with ties to even."""
    scale = maths.pow(10, abs(decimals))
    return maths.rint(input / scale) * scale if decimals < 0 else maths.rint(input * scale) / scale


@pointwise(forms=ALL_FORMS, dtypes="float", grads={"input": lambda grad: grad})
def frac(input: Tensor) -> Tensor:
    """The fractional part, which has the sign of `input`."""
    return input - maths.trunc(input)
