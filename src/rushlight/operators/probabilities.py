"""The normal distribution's function, far into its tails, and the terms of an entropy."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Operand, Tensor, composite, formula, ops, pointwise
from rushlight.declare.maths import copysign, element, erf, erfc, exp, fma, isnan, log, log1p, maximum, minimum
from rushlight.operators._precision import in_full_precision
from rushlight.operators.special_functions import ERF_SLOPE, rough_erfinv

ROOT_2 = math.sqrt(2)
ROOT_2_PI = math.sqrt(2 * math.pi)


@formula
def scaled_erfc(x: Any) -> Any:
    """`exp(x * x) * erfc(x)`, by its asymptotic series where the factors would leave the range."""
    step = 0.5 / (x * x)
    series = 1.0
    for odd in range(31, 0, -2):
        series = 1 - odd * step * series
    near = maximum(x, -30)
    square = near * near
    return series * (ERF_SLOPE / 2) / x if x > 8 else exp(square) * (erfc(near) * (1 + fma(near, near, -square)))


@pointwise(
    forms="special out",
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input, result: grad * (2 * input * result - ERF_SLOPE)},
)
def special_erfcx(input: Tensor) -> Tensor:
    """`exp(input ** 2) * erfc(input)`, without overflow on the way."""
    return scaled_erfc(input)


@composite(forms="special out")
def special_ndtr(input: Tensor) -> Tensor:
    """The chance that a standard normal number is below each element."""
    chance = (in_full_precision(input) / -ROOT_2).erfc() / 2
    return chance.to(input.dtype) if input.is_floating_point() else chance


def _log_ndtr_grad(grad: Tensor, input: Tensor) -> Tensor:
    left, right = ops.where(input < 0, input, 0), ops.where(input < 0, 0, input)
    in_the_tail = 2 / special_erfcx(left / -ROOT_2)
    return grad / ROOT_2_PI * ops.where(input < 0, in_the_tail, (-right * right / 2).exp() / special_ndtr(right))


@pointwise(forms="special out", promote="float", dtypes="float", grads={"input": _log_ndtr_grad})
def special_log_ndtr(input: Tensor) -> Tensor:
    """The logarithm of `ndtr`, accurate in both tails."""
    half_square, scaled = input * (input / 2), scaled_erfc(abs(input) / ROOT_2) / 2
    return log(scaled) - half_square if input < 0 else log1p(-scaled * exp(-half_square))


@formula
def nearer_erfcinv(x: Any, y: Any) -> Any:
    """One of Halley's steps from `x` towards where `log(erfc)`, which is nearly a parabola, is `log(y)`."""
    scaled = scaled_erfc(x)
    excess = log1p((1 - y - erf(x)) / y) if y > 0.5 else log(scaled) - x * x - log(y)
    slope = ERF_SLOPE / scaled
    return x + excess / (slope + excess * (slope / 2 - x))


@pointwise(
    forms="special out",
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, result: grad * ROOT_2_PI * (result * result / 2).exp()},
)
def special_ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    tails = 2 * minimum(input, 1 - input)
    size = nearer_erfcinv(nearer_erfcinv(rough_erfinv(log(tails * (2 - tails))), tails), tails)
    return copysign(math.inf if tails == 0 else ROOT_2 * size, input - 0.5)


@pointwise(
    forms="special out", promote="float", dtypes="float", grads={"input": lambda grad, input: -grad * (1 + input.log())}
)
def special_entr(input: Tensor) -> Tensor:
    """`-input * log(input)`, which is 0 at zero and minus infinity below it."""
    return element(-math.inf if input < 0 else 0 if input == 0 else -input * log(input))


def _xlog1py_grad(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return ops.where((input == 0) & (other <= -1), 0, special_xlog1py(grad, other))


@pointwise(
    forms="special out",
    promote="float",
    dtypes="float",
    aten=".default .other_scalar:other .self_scalar:input",
    aten_out=".out .other_scalar_out:other .self_scalar_out:input",
    grads={"input": _xlog1py_grad, "other": lambda grad, input, other: grad * input / (other + 1)},
)
def special_xlog1py(input: Operand, other: Operand) -> Tensor:
    """`input * log1p(other)`, which is 0 where `input` is, unless `other` is NaN."""
    return element(0 if input == 0 and not isnan(other) else input * log1p(other))
