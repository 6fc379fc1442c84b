"""Comparisons, and tests of what kind of number an element is."""

from __future__ import annotations

from rushlight.declare import Operand, Tensor, composite, maths, ops, pointwise
from rushlight.declare import bool as bool_
from rushlight.declare.maths import element

_LARGE = 1 << 14
_NO_COMPLEX = {"complex": "a complex number is neither positive nor negative"}


@pointwise(result="bool")
def eq(input: Tensor, other: Operand) -> Tensor:
    """Whether `input == other`."""
    return input == other


@pointwise(aliases=("not_equal",), result="bool")
def ne(input: Tensor, other: Operand) -> Tensor:
    """Whether `input != other`."""
    return input != other


@pointwise(aliases=("less",), dtypes="bool integer float", result="bool")
def lt(input: Tensor, other: Operand) -> Tensor:
    """Whether `input < other`."""
    return input < other


@pointwise(aliases=("less_equal",), dtypes="bool integer float", result="bool")
def le(input: Tensor, other: Operand) -> Tensor:
    """Whether `input <= other`."""
    return input <= other


@pointwise(aliases=("greater",), dtypes="bool integer float", result="bool")
def gt(input: Tensor, other: Operand) -> Tensor:
    """Whether `input > other`."""
    return input > other


@pointwise(aliases=("greater_equal",), dtypes="bool integer float", result="bool")
def ge(input: Tensor, other: Operand) -> Tensor:
    """Whether `input >= other`."""
    return input >= other


@composite
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and equal elements."""
    if input.shape != other.shape:
        return False
    if input.numel() > _LARGE and input.dtype is other.dtype and input.device is other.device:
        first = (0,) * input.ndim
        if input[first].item() != other[first].item():
            return False  # tensors that differ at all mostly differ everywhere
    return ops.all_true(input == other).item()


@pointwise(forms="", promote="float", result="bool")
def within_tolerance(input: Tensor, other: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    """`isclose`, without its checks."""
    gap = abs(input - other)
    near = gap <= atol + abs(rtol * other) and not maths.isinf(gap)
    return element(near or input == other or (equal_nan and maths.isnan(input) and maths.isnan(other)))


@composite
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`. An infinity is close only to itself."""
    if input.dtype is not other.dtype:
        raise RuntimeError(f"expected tensors of one dtype, got {input.dtype} and {other.dtype}")
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"expected tolerances of at least zero, got rtol={rtol} and atol={atol}")
    return ops.within_tolerance(input, other, rtol, atol, equal_nan)


@composite
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(ops.isclose(input, other, rtol, atol, equal_nan).all())


@pointwise(forms="function method", result="bool")
def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return element(maths.isnan(input))


@pointwise(forms="function method", result="bool")
def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return element(maths.isinf(input))


@pointwise(forms="function method", result="bool")
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return element(not (maths.isinf(input) or maths.isnan(input)))


@pointwise(forms="function method out", dtypes="bool integer float", refuses=_NO_COMPLEX, result="bool")
def isposinf(input: Tensor) -> Tensor:
    """Whether each element is positive infinity."""
    return element(maths.isinf(input) and input > 0)


@pointwise(forms="function method out", dtypes="bool integer float", refuses=_NO_COMPLEX, result="bool")
def isneginf(input: Tensor) -> Tensor:
    """Whether each element is negative infinity."""
    return element(maths.isinf(input) and maths.signbit(input))


@pointwise(forms="function method out", dtypes="bool integer float", result="bool")
def signbit(input: Tensor) -> Tensor:
    """Whether the sign of each element is negative, as that of -0.0 is."""
    return element(maths.signbit(input))


@composite
def isreal(input: Tensor) -> Tensor:
    """Whether each element's imaginary part is zero."""
    return input.imag == 0 if input.dtype.is_complex else ops.ones_like(input, dtype=bool_)
