"""The circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

from rushlight.declare import Tensor, composite, maths, ops, pointwise
from rushlight.declare.maths import conj, copysign, element, is_complex
from rushlight.operators.arithmetic import ALL_FORMS


@pointwise(forms=ALL_FORMS, promote="float", grads={"input": lambda grad, input: grad * input.cos().conj()})
def sin(input: Tensor) -> Tensor:
    """The sine."""
    return maths.sin(input)


@pointwise(forms=ALL_FORMS, promote="float", grads={"input": lambda grad, input: grad * -input.sin().conj()})
def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return maths.cos(input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, result: grad * (1 + result * result).conj()},
)
def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return maths.tan(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("arcsin",),
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad * (1 - input * input).rsqrt().conj()},
)
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return maths.asin(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("arccos",),
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad * -(1 - input * input).rsqrt().conj()},
)
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return maths.acos(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("arctan",),
    promote="float",
    grads={"input": lambda grad, input: grad / (1 + input * input).conj()},
)
def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return maths.atan(input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad * input.cosh().conj()},
)
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    if is_complex(input):
        return maths.sinh(input)
    # From half the argument, because exp overflows a little before sinh does.
    half = maths.expm1(abs(input) / 2)
    return copysign(half * (1 + half / 2) * (1 + 1 / ((half + 1) * (half + 1))), input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input: grad * input.sinh().conj()},
)
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    if is_complex(input):
        return maths.cosh(input)
    root = maths.exp(abs(input) / 2)
    return 0.5 * root * root + 0.5 / (root * root)


@pointwise(
    forms="function method inplace inplace_function out functional",
    promote="float",
    grads={"input": lambda grad, result: ops.tanh_backward(grad, result)},
)
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return maths.tanh(input)


@pointwise(
    forms="",
    dtypes="float complex",
    aten=".default",
    grads={
        "upstream": lambda grad, value: ops.tanh_backward(grad, value.conj()),
        "value": lambda grad, upstream, value: grad.conj() * upstream * value.conj() * -2,
    },
)
def tanh_backward(upstream: Tensor, value: Tensor) -> Tensor:
    """The gradient that passes through `tanh` where it gave `value`."""
    return upstream * conj(1 - value * value)


@pointwise(
    forms=ALL_FORMS,
    aliases=("arcsinh",),
    promote="float",
    grads={"input": lambda grad, input: grad * (input * input + 1).rsqrt().conj()},
)
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return maths.asinh(input)


def _acosh_grad(grad: Tensor, input: Tensor) -> Tensor:
    if input.dtype.is_complex:
        return grad * ((input + 1).rsqrt() * (input - 1).rsqrt()).conj()  # one root would be on the wrong branch
    return grad * (input * input - 1).rsqrt()


@pointwise(forms=ALL_FORMS, aliases=("arccosh",), promote="float", grads={"input": _acosh_grad})
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return maths.acosh(input)


@pointwise(
    forms=ALL_FORMS,
    aliases=("arctanh",),
    promote="float",
    grads={"input": lambda grad, input: grad / (1 - input * input).conj()},
)
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return maths.atanh(input)


def _atan2_grads(grad: Tensor, input: Tensor, other: Tensor, needs: tuple[bool, ...]) -> tuple[Tensor | None, ...]:
    squared = input * input + other * other
    share = ops.where(squared == 0, 0, squared.reciprocal())
    return grad * other * share if needs[0] else None, grad * -input * share if needs[1] else None


@pointwise(
    aliases=("arctan2",),
    promote="float",
    dtypes="float",
    autocast_cuda="widest",
    grads={("input", "other"): _atan2_grads},
)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle, from -pi to pi, of the point whose coordinates are `(other, input)`."""
    return maths.atan2(input, other)


@pointwise(
    dtypes="float",
    grads={
        "input": lambda grad, input, result: grad * (input / result),
        "other": lambda grad, other, result: grad * (other / result),
    },
)
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """`sqrt(input ** 2 + other ** 2)`, without overflow."""
    return maths.hypot(input, other)


def _sinc_grad(grad: Tensor, input: Tensor) -> Tensor:
    at_zero = input == 0
    slope = ((math.pi * input).cos() - input.sinc()) / ops.where(at_zero, 1, input)
    return grad * ops.where(at_zero, input * (-math.pi * math.pi / 3), slope).conj()


@pointwise(forms=ALL_FORMS, aliases=("special.sinc",), promote="float", grads={"input": _sinc_grad})
def sinc(input: Tensor) -> Tensor:
    """`sin(pi * input) / (pi * input)`, which is 1 at 0."""
    return element(1 if input == 0 else maths.sin(math.pi * input) / (math.pi * input))


@composite(forms=ALL_FORMS)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


@composite(forms=ALL_FORMS)
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)
