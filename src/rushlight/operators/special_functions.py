"""The error function, the gamma function and their relatives."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Tensor, formula, maths, ops, pointwise
from rushlight.declare.maths import copysign, exp, log, log1p, rint, sqrt, tan
from rushlight.operators.arithmetic import ALL_FORMS

ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.erf",),
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input: ERF_SLOPE * (-input * input).exp() * grad},
)
def erf(input: Tensor) -> Tensor:
    """The error function."""
    return maths.erf(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.erfc",),
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input: -ERF_SLOPE * (-input * input).exp() * grad},
)
def erfc(input: Tensor) -> Tensor:
    """`1 - erf(input)`, accurate for large elements."""
    return maths.erfc(input)


@formula
def nearer_erfinv(x: Any, y: Any) -> Any:
    """One of Halley's steps from `x` towards where `erf` is `y`, for positive `y`."""
    excess = maths.erf(x) - y if y < 0.5 else (1 - y) - maths.erfc(x)
    return x - excess / (ERF_SLOPE * exp(-x * x) + x * excess)


@formula
def rough_erfinv(tail: Any) -> Any:
    """Winitzki's approximation to `erfinv(y)`, good to 0.2%, from `log(1 - y * y)`."""
    middle = 2 / (math.pi * 0.147) + tail / 2
    return sqrt(abs(sqrt(middle * middle - tail / 0.147) - middle))


@pointwise(
    forms="function method inplace out",
    aliases=("special.erfinv",),
    promote="float",
    dtypes="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad * input.erfinv().square().exp() / ERF_SLOPE},
)
def erfinv(input: Tensor) -> Tensor:
    """The inverse of the error function."""
    size = abs(input)
    guess = rough_erfinv(log1p(-size) + log1p(size))  # each step then triples the number of right digits
    return input / 0 if size == 1 else copysign(nearer_erfinv(nearer_erfinv(guess, size), size), input)


@pointwise(
    forms="function method inplace out",
    aliases=("special.gammaln",),
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input: grad * input.digamma()},
)
def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the magnitude of the gamma function."""
    return maths.lgamma(input)


@formula
def four_reciprocals(x: Any) -> Any:
    """`digamma(x + 4) - digamma(x)`."""
    return 1 / x + 1 / (x + 1) + 1 / (x + 2) + 1 / (x + 3)


@pointwise(
    forms="function method inplace out",
    aliases=("special.digamma", "special.psi"),
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input: grad * ops.trigamma(input)},
)
def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    # Reflect to the right of zero, then move out to where the asymptotic series is accurate.
    right = 1 - input if input < 0 else input
    far = right + 12
    v = 1 / (far * far)
    series = v * (1 / 12 - v * (1 / 120 - v * (1 / 252 - v * (1 / 240 - v * (1 / 132 - v * 691 / 32760)))))
    value = (
        log(far)
        - 0.5 / far
        - series
        - four_reciprocals(right + 8)
        - four_reciprocals(right + 4)
        - four_reciprocals(right)
    )
    offset = input - rint(input)
    reflected = offset / offset if offset == 0 else value - math.pi / tan(math.pi * offset)
    return reflected if input < 0 else value
