"""Sums and products of elements, and their signs."""

from __future__ import annotations

import math

from rushlight.declare import Operand, Scalar, Tensor, composite, ops, pointwise
from rushlight.declare import bool as bool_
from rushlight.declare.maths import copysign as with_sign
from rushlight.declare.maths import element, fma, is_bool, is_complex, multiply

ALL_FORMS = "function method inplace inplace_function out"


def _scaled(grad: Tensor, factor: Scalar) -> Tensor:
    return grad if factor == 1 else grad * factor.conjugate()


@pointwise(
    aten=".Tensor .Scalar",
    aten_out=".out",
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: _scaled(grad, alpha)},
)
def add(input: Operand, other: Operand, *, alpha: Scalar = 1) -> Tensor:
    """`input + alpha * other`."""
    if is_bool(input):
        return input or (alpha and other)
    if alpha == 1:
        return input + other
    return fma(alpha, other, input)


@pointwise(
    aliases=("subtract",),
    dtypes="integer float complex",
    refuses={"bool": "bools cannot be subtracted; use `^` to compare masks or `~` to invert one"},
    aten=".Tensor .Scalar",
    aten_out=".out",
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: _scaled(grad, -alpha)},
)
def sub(input: Operand, other: Operand, *, alpha: Scalar = 1) -> Tensor:
    """`input - alpha * other`."""
    if alpha == 1:
        return input - other
    return fma(-alpha, other, input)


@composite(forms="function", aten=".Tensor .Scalar")
def rsub(input: Tensor, other: Operand, *, alpha: Scalar = 1) -> Tensor:
    """`other - alpha * input`."""
    return ops.sub(other, input, alpha=alpha)


@pointwise(
    aliases=("multiply",),
    aten=".Tensor .Scalar",
    aten_out=".out",
    grads={"input": lambda grad, other: grad * ops.conj(other), "other": lambda grad, input: grad * ops.conj(input)},
)
def mul(input: Operand, other: Operand) -> Tensor:
    """`input * other`."""
    if is_bool(input):
        return input and other
    if is_complex(input):
        return multiply(input, other)
    return input * other


@pointwise(
    dtypes="integer float complex",
    autocast_cuda="widest",
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: grad * _scaled(tensor2.conj(), value),
        "tensor2": lambda grad, tensor1, value: grad * _scaled(tensor1.conj(), value),
    },
)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Scalar = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return fma(value * tensor1, tensor2, input)


@pointwise(
    dtypes="float complex",
    aten=".Tensor .Scalar:weight",
    grads={
        "input": lambda grad, weight: grad * ops.conj(1 - weight),
        "end": lambda grad, weight: grad * ops.conj(weight),
        "weight": lambda grad, input, end: grad * (end - input).conj(),
    },
)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point `weight` of the way from `input` to `end`."""
    # Starting from the nearer end makes both ends exact.
    near = abs(weight) < 0.5
    return fma(weight if near else weight - 1, end - input, input if near else end)


@pointwise(
    forms=ALL_FORMS,
    aliases=("negative",),
    dtypes="integer float complex",
    refuses={"bool": "bools cannot be negated; use `~` to invert a mask"},
    grads={"input": lambda grad: -grad},
)
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return -input


@composite
def positive(input: Tensor) -> Tensor:
    """`+input`, which is `input` itself."""
    if input.dtype is bool_:
        raise RuntimeError("expected numbers, got bools")
    return input


@pointwise(
    name="abs",
    forms=ALL_FORMS,
    aliases=("absolute",),
    dtypes="integer float complex",
    result="real",
    grads={"input": lambda grad, input: grad * input.sgn()},
)
def magnitude(input: Tensor) -> Tensor:
    """The absolute value."""
    return abs(input)


@pointwise(dtypes="bool integer float", grads={"input": lambda grad: ops.zeros_like(grad)})
def sign(input: Tensor) -> Tensor:
    """1 for positive elements, -1 for negative ones, and otherwise 0."""
    if is_bool(input):
        return input
    return element(1 if input > 0 else -1 if input < 0 else 0)


def _sgn_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    if not input.dtype.is_complex:
        return ops.zeros_like(grad)
    size = input.abs()
    return (grad - grad.conj() * result * result) / (2 * size.masked_fill(size == 0, math.inf))


@pointwise(grads={"input": _sgn_grad})
def sgn(input: Tensor) -> Tensor:
    """`input / abs(input)`, or 0 at 0: `sign`, extended to complex numbers."""
    if is_bool(input):
        return input
    if is_complex(input):
        return element(0 if input == 0 else input / abs(input))
    return element(1 if input > 0 else -1 if input < 0 else 0)


@pointwise(
    promote="float",
    dtypes="float",
    aten_out=".out .Scalar_out:other",
    grads={
        "input": lambda grad, input, result: grad * ops.where(input == 0, 0, result / input),
        "other": lambda grad: ops.zeros_like(grad),
    },
)
def copysign(input: Tensor, other: Operand) -> Tensor:
    """The magnitude of `input` with the sign of `other`."""
    return with_sign(input, other)
