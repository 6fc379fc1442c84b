"""Powers and roots."""

from __future__ import annotations

from rushlight.declare import Operand, Scalar, Tensor, complex128, composite, float64, maths, ops, pointwise
from rushlight.declare.maths import element, is_bool, is_integer
from rushlight.operators.arithmetic import ALL_FORMS


def _base_grad(grad: Tensor, input: Tensor, exponent: Tensor) -> Tensor:
    return ops.where(exponent == 0, 0, grad * (exponent * input ** (exponent - 1)).conj())


def _exponent_grad(grad: Tensor, input: Operand, exponent: Tensor, result: Tensor) -> Tensor:
    base = input.to(result.dtype) if isinstance(input, Tensor) else result.new_full((), input)
    # Powers of zero are flat, though the formula gives 0 * -inf.
    return grad * ops.where((base == 0) & (exponent.real >= 0), 0, (result * base.log()).conj())


@pointwise(
    dtypes="integer float complex",
    node="PowBackward1",
    aten=".Tensor_Tensor .Scalar:input",
    aten_inplace=".Tensor",
    autocast_cuda="float32",
    grads={"input": _base_grad, "exponent": _exponent_grad},
)
def pow(input: Operand, exponent: Tensor) -> Tensor:
    """`input ** exponent`."""
    return maths.pow(input, exponent)


def _power_grad(grad: Tensor, input: Tensor, exponent: Scalar) -> Tensor:
    if exponent == 0:
        return ops.zeros_like(grad)
    return grad * (exponent * (input if exponent == 2 else input ** (exponent - 1))).conj()


@pointwise(
    name="pow.number",
    weak=("exponent",),
    node="PowBackward0",
    aten=".Tensor_Scalar",
    aten_inplace=".Scalar",
    autocast_cuda="float32",
    grads={"input": _power_grad},
)
def pow_number(input: Tensor, exponent: Scalar) -> Tensor:
    """`input ** exponent` for a number `exponent`."""
    if is_bool(input):
        return element(input or not exponent)
    if exponent == 2:
        return input * input
    if exponent == 3:
        return input * input * input
    if is_integer(input):
        if exponent < 0:
            raise RuntimeError("integers cannot be raised to a negative integer power")
        return maths.pow(input, exponent)
    if exponent == 1:
        return input
    if exponent == 0.5:
        return maths.sqrt(input)
    if exponent == -0.5:
        return 1 / maths.sqrt(input)
    if exponent == -1:
        return 1 / input
    if exponent == -2:
        return 1 / (input * input)
    return maths.pow(input, exponent)


@composite(forms="function method out", aten=".Tensor_Tensor .Tensor_Scalar .Scalar")
def float_power(input: Operand, exponent: Operand) -> Tensor:
    """`input ** exponent` in double precision."""
    operands = (input, exponent)
    any_complex = any(x.dtype.is_complex if isinstance(x, Tensor) else isinstance(x, complex) for x in operands)
    return ops.pow(*(x.to(complex128 if any_complex else float64) if isinstance(x, Tensor) else x for x in operands))


@composite(forms="method", aten=".Tensor .Scalar")
def float_power_(input: Tensor, exponent: Operand) -> Tensor:
    """`input **= exponent`, for an `input` that is in double precision already."""
    if input.dtype not in (float64, complex128):
        raise RuntimeError(f"expected float64 or complex128, got {input.dtype}")
    return input.pow_(exponent)


@composite(forms="function method out")
def square(input: Tensor) -> Tensor:
    """`input ** 2`."""
    return input**2


@composite(forms="function method")
def square_(input: Tensor) -> Tensor:
    """`input **= 2`."""
    return input.pow_(2)


@pointwise(forms=ALL_FORMS, promote="float", grads={"input": lambda grad, result: grad / (2 * result.conj())})
def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return maths.sqrt(input)


@pointwise(
    forms=ALL_FORMS,
    promote="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, result: -0.5 * grad * (result**3).conj()},
)
def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / maths.sqrt(input)
