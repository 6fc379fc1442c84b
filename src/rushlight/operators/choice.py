"""Choosing each element from one of two sources."""

from __future__ import annotations

from rushlight.declare import Mask, Operand, Scalar, Tensor, composite, ops, pointwise
from rushlight.declare.maths import element, highest, isnan, lowest
from rushlight.operators.arithmetic import ALL_FORMS
from rushlight.operators.rounding import largest_finite


@pointwise(
    forms="function out",
    aten=".self .ScalarSelf:input .ScalarOther:other .Scalar:input,other",
    aten_out=".self_out",
    grads={
        "input": lambda grad, condition: ops.where(condition, grad, 0),
        "other": lambda grad, condition: ops.where(condition, 0, grad),
    },
)
def where(condition: Mask, input: Operand, other: Operand) -> Tensor:
    """`input` where `condition` holds, and `other` elsewhere."""
    return input if condition else other


@composite(name="where.method", forms="method", namespace="rushlight")
def where_method(input: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """This tensor where `condition` holds, and `other` elsewhere."""
    return ops.where(condition, input, other)


@composite(name="where.positions", forms="function")
def where_positions(condition: Tensor) -> tuple[Tensor, ...]:
    """The positions where `condition` holds, as a tensor for each dimension."""
    return condition.nonzero(as_tuple=True)


@composite(name="masked_fill.tensor", forms="function method inplace", aten=".Tensor")
def masked_fill_tensor(input: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    """`input` with the 0-dimensional `value` where `mask` holds."""
    if value.ndim or (value.dtype.is_complex and not input.dtype.is_complex):
        raise RuntimeError(
            f"expected one value that {input.dtype} can hold, got {value.dtype} of shape {list(value.shape)}"
        )
    return ops.where(mask, value.to(input.dtype), input).contiguous()


@composite(aten=".Scalar")
def masked_fill(input: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    """A contiguous copy of `input`, with `value` where `mask` holds."""
    return masked_fill_elements(input, mask, value).contiguous()


@pointwise(
    name="masked_fill.elements",
    forms="inplace",
    promote="first",
    aten=".Scalar",
    grads={"input": lambda grad, mask: ops.where(mask, 0, grad)},
)
def masked_fill_elements(input: Tensor, mask: Mask, value: Scalar) -> Tensor:
    """`input` with `value` where `mask` holds."""
    return value if mask else input


@pointwise(
    forms="",
    dtypes="float",
    node="NanToNumBackward0",
    aten="nan_to_num",
    grads={"input": lambda grad, input: grad * input.isfinite()},
)
def replace_nonfinite(input: Tensor, nan: float, posinf: float, neginf: float) -> Tensor:
    """`nan_to_num` for real numbers, with every replacement given."""
    below = neginf if input == lowest() else input
    above = posinf if input == highest() else below
    return element(nan if isnan(input) else above)


@composite(forms=ALL_FORMS)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities; by default with zero and the dtype's extreme finite values."""
    if input.dtype.is_complex:
        return ops.view_as_complex(ops.view_as_real(input.resolve_conj()).nan_to_num(nan, posinf, neginf))
    if not input.dtype.is_floating_point:
        return input.clone()
    largest = largest_finite(input.dtype)
    return ops.replace_nonfinite(
        input, nan or 0.0, largest if posinf is None else posinf, -largest if neginf is None else neginf
    )


@composite(forms="function method inplace out")
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 for negative elements, 1 for positive ones, and `values` for zeros."""
    if input.dtype is not values.dtype:
        raise RuntimeError(f"expected tensors of one dtype, got {input.dtype} and {values.dtype}")
    return ops.where(input == 0, values, input > 0)
