"""Exponentials and logarithms."""

from __future__ import annotations

import math

from rushlight.declare import Operand, Tensor, maths, ops, pointwise
from rushlight.declare.maths import element, isinf, isnan, maximum
from rushlight.operators.arithmetic import ALL_FORMS

LN_2 = math.log(2)
LN_10 = math.log(10)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, result: grad * result.conj()},
)
def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return maths.exp(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.exp2",),
    promote="float",
    grads={"input": lambda grad, result: grad * result.conj() * LN_2},
)
def exp2(input: Tensor) -> Tensor:
    """2 to the power of each element."""
    return maths.exp2(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.expm1",),
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, result: grad * (result.conj() + 1)},
)
def expm1(input: Tensor) -> Tensor:
    """`exp(input) - 1`, accurate near zero."""
    return maths.expm1(input)


@pointwise(
    forms=ALL_FORMS, promote="float", autocast_cuda="float32", grads={"input": lambda grad, input: grad / input.conj()}
)
def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return maths.log(input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad / (input.conj() * LN_2)},
)
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return maths.log2(input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad / (input.conj() * LN_10)},
)
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return maths.log10(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.log1p",),
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad / (input.conj() + 1)},
)
def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, accurate near zero."""
    return maths.log1p(input)


@pointwise(
    forms="function method out",
    dtypes="float complex",
    grads={
        "input": lambda grad, input, other: grad * (input - other).sigmoid().conj(),
        "other": lambda grad, input, other: grad * (other - input).sigmoid().conj(),
    },
)
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    high = other if input < other else input
    low = input if input < other else other
    total = high + maths.log1p(maths.exp(low - high))
    return high if isinf(high) and low == high else total


@pointwise(
    forms="function method out",
    dtypes="float",
    grads={
        "input": lambda grad, input, other: grad / (1 + (other - input).exp2()),
        "other": lambda grad, input, other: grad / (1 + (input - other).exp2()),
    },
)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
    total = maximum(input, other) + maths.log1p(maths.exp2(-abs(input - other))) / LN_2
    return input if isinf(input) and input == other else total


def _xlogy_grad(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return ops.where((input == 0) & (other <= 0), 0, ops.xlogy(grad, other))


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.xlogy",),
    promote="float",
    dtypes="float",
    aten=".Tensor .Scalar_Other:other .Scalar_Self:input",
    aten_out=".OutTensor .OutScalar_Other:other .OutScalar_Self:input",
    aten_inplace=".Tensor .Scalar_Other:other",
    grads={"input": _xlogy_grad, "other": lambda grad, input, other: grad * input / other},
)
def xlogy(input: Operand, other: Operand) -> Tensor:
    """`input * log(other)`, which is 0 where `input` is, unless `other` is NaN."""
    product = input * maths.log(other)
    return element(0 if input == 0 and not isnan(other) else product)
