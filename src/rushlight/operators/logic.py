"""Operations on truth values and on bits."""

from __future__ import annotations

from rushlight.declare import Operand, Scalar, Tensor, composite, ops, pointwise
from rushlight.declare.maths import element, is_bool, shift_left, shift_right


@pointwise(result="bool")
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether both are other than zero."""
    return input != 0 and other != 0


@pointwise(result="bool")
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either is other than zero."""
    return input != 0 or other != 0


@pointwise(result="bool")
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether exactly one is other than zero."""
    return (input != 0) != (other != 0)


@pointwise(result="bool")
def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero."""
    return input == 0


@pointwise(dtypes="bool integer")
def bitwise_and(input: Tensor, other: Operand) -> Tensor:
    """`input & other`."""
    return input & other


@composite(name="bitwise_and.number", forms="function out", aten=".Scalar_Tensor")
def bitwise_and_number(input: Scalar, other: Tensor) -> Tensor:
    """`input & other` for a number `input`."""
    return ops.bitwise_and(other, input)


@pointwise(dtypes="bool integer")
def bitwise_or(input: Tensor, other: Operand) -> Tensor:
    """`input | other`."""
    return input | other


@composite(name="bitwise_or.number", forms="function out", aten=".Scalar_Tensor")
def bitwise_or_number(input: Scalar, other: Tensor) -> Tensor:
    """`input | other` for a number `input`."""
    return ops.bitwise_or(other, input)


@pointwise(dtypes="bool integer")
def bitwise_xor(input: Tensor, other: Operand) -> Tensor:
    """`input ^ other`."""
    return input ^ other


@composite(name="bitwise_xor.number", forms="function out", aten=".Scalar_Tensor")
def bitwise_xor_number(input: Scalar, other: Tensor) -> Tensor:
    """`input ^ other` for a number `input`."""
    return ops.bitwise_xor(other, input)


@pointwise(dtypes="bool integer")
def bitwise_not(input: Tensor) -> Tensor:
    """`~input`."""
    if is_bool(input):
        return element(not input)
    return ~input


@pointwise(
    dtypes="integer",
    aten=".Tensor .Tensor_Scalar:other .Scalar_Tensor:input",
    aten_inplace=".Tensor .Tensor_Scalar:other",
)
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """`input << other`."""
    return shift_left(input, other)


@pointwise(
    dtypes="integer",
    aten=".Tensor .Tensor_Scalar:other .Scalar_Tensor:input",
    aten_inplace=".Tensor .Tensor_Scalar:other",
)
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """`input >> other`, which keeps the sign."""
    return shift_right(input, other)
