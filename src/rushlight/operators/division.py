"""Quotients and remainders."""

from __future__ import annotations

from typing import Any, Literal

from rushlight.declare import Operand, Scalar, Tensor, composite, formula, ops, pointwise, result_type
from rushlight.declare.maths import copysign, floor, is_integer, trunc
from rushlight.operators.arithmetic import ALL_FORMS

_FLAT = {"input": lambda grad: ops.zeros_like(grad), "other": lambda grad: ops.zeros_like(grad)}


@pointwise(
    aliases=("divide", "true_divide"),
    promote="float",
    aten=".Tensor .Scalar",
    aten_out=".out",
    grads={
        "input": lambda grad, other: grad / ops.conj(other),
        "other": lambda grad, input, other: -grad * (input / other / other).conj(),
    },
)
def div(input: Operand, other: Operand) -> Tensor:
    """`input / other`. Integers give a floating-point result."""
    return input / other


@composite(
    name="div.unrounded",
    forms="function method inplace out",
    aliases=("divide",),
    aten=".Tensor_mode .Scalar_mode",
    aten_out=".out_mode",
)
def div_unrounded(input: Operand, other: Operand, *, rounding_mode: None) -> Tensor:
    """`input / other`."""
    return ops.div(input, other)


@formula
def overshoots(rest: Any, divisor: Any) -> bool:
    """Whether a truncating division, which left `rest`, rounded up."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@formula
def floor_quotient(dividend: Any, divisor: Any) -> Any:
    """`dividend // divisor`, as Python computes it."""
    if is_integer(dividend):
        quotient = dividend / divisor
        return quotient - overshoots(dividend - quotient * divisor, divisor)
    rest = dividend % divisor
    if divisor == 0:
        return dividend / divisor
    # The plain quotient could round up to a whole number that the true one falls short of.
    quotient = (dividend - rest) / divisor - (1 if overshoots(rest, divisor) else 0)
    if quotient == 0:
        return copysign(0, dividend / divisor)
    whole = floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole


@pointwise(
    name="div.rounded",
    aliases=("divide",),
    dtypes="integer float",
    node="DivBackward2",
    aten=".Tensor_mode .Scalar_mode",
    aten_out=".out_mode",
    grads=_FLAT,
)
def div_rounded(input: Operand, other: Operand, *, rounding_mode: Literal["floor", "trunc"]) -> Tensor:
    """`input / other`, rounded down (`"floor"`) or towards zero (`"trunc"`)."""
    if is_integer(input) and other == 0:
        raise RuntimeError("ZeroDivisionError: an integer was divided by zero")
    if rounding_mode == "floor":
        return floor_quotient(input, other)
    if is_integer(input):
        return input / other
    return trunc(input / other)


@pointwise(
    dtypes="integer float",
    node="DivBackward2",
    aten=".default .Scalar",
    aten_out=".out",
    aten_inplace=".Tensor .Scalar",
    grads=_FLAT,
)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    """`input // other`."""
    if is_integer(input) and other == 0:
        raise RuntimeError("ZeroDivisionError: an integer was divided by zero")
    return floor_quotient(input, other)


@pointwise(
    dtypes="integer float",
    grads={"input": lambda grad: grad, "other": lambda grad, input, other: -grad * (input // other)},
)
def remainder(input: Tensor, other: Operand) -> Tensor:
    """`input % other`, which has the sign of `other`."""
    if is_integer(input) and other == 0:
        raise RuntimeError("ZeroDivisionError: an integer was divided by zero")
    rest = input % other
    if is_integer(input):
        return rest + other * overshoots(rest, other)  # a branch would often be mispredicted
    return rest + other if overshoots(rest, other) else rest


@composite(name="remainder.number", forms="function", aten=".Scalar_Tensor")
def remainder_of_number(input: Scalar, other: Tensor) -> Tensor:
    """`input % other` for a number `input`."""
    return ops.remainder(ops.full((), input, dtype=result_type(input, other), device=other.device), other)


@pointwise(
    dtypes="integer float",
    grads={
        "input": lambda grad: grad,
        "other": lambda grad, input, other: -grad * input.div(other, rounding_mode="trunc"),
    },
)
def fmod(input: Tensor, other: Operand) -> Tensor:
    """The remainder of a division rounded towards zero, which has the sign of `input`."""
    if is_integer(input) and other == 0:
        raise RuntimeError("ZeroDivisionError: an integer was divided by zero")
    return input % other


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, result: -grad * (result * result).conj()},
)
def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return 1 / input


@pointwise(
    dtypes="float complex",
    autocast_cuda="widest",
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: grad * (value / tensor2).conj(),
        "tensor2": lambda grad, tensor1, tensor2, value: -grad * (value * tensor1 / (tensor2 * tensor2)).conj(),
    },
)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Scalar = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return input + value * tensor1 / tensor2
