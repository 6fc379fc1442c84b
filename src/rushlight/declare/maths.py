"""The vocabulary of formulas.

These functions never run. The build reads a formula's syntax tree and turns each call into the function of the same
name in `csrc/cpu/maths.h`. Numbers go in and come out in the formula's compute type, so the `abs` of a complex number
is a complex number with no imaginary part.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# Resolved by the build.


def is_bool(x: Any) -> bool:
    """Whether the compute type is bool."""


def is_integer(x: Any) -> bool:
    """Whether the compute type is an integer."""


def is_float(x: Any) -> bool:
    """Whether the compute type is a real floating-point type."""


def is_complex(x: Any) -> bool:
    """Whether the compute type is complex."""


def element(x: Any) -> Any:
    """`x` itself. It tells a type checker that a constant or a truth value stands for an element of the result."""


def lowest() -> Any:
    """The lowest value of the compute type: minus infinity, if it has one."""


def highest() -> Any:
    """The highest value of the compute type: infinity, if it has one."""


def fold(element: Any, start: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """In a reduction, every `element` combined, in any order, with `start` as the identity."""


def count() -> Any:
    """In a reduction, the number of elements behind each result."""


# For every compute type.


def isnan(x: Any) -> bool:
    """Whether `x`, or either of its parts, is NaN."""


def isinf(x: Any) -> bool:
    """Whether `x`, or either of its parts, is infinite."""


def real(x: Any) -> Any:
    """The real part."""


def imag(x: Any) -> Any:
    """The imaginary part, which is 0 for a real number."""


def conj(x: Any) -> Any:
    """The complex conjugate."""


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the processor can."""


# For integers.


def shift_left(x: Any, by: Any) -> Any:
    """`x << by`, or 0 if `by` is not in 0 to 63."""


def shift_right(x: Any, by: Any) -> Any:
    """`x >> by`, or only the sign if `by` is not in 0 to 63."""


# For integers and floats.


def maximum(a: Any, b: Any) -> Any:
    """The larger, or NaN if either is."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller, or NaN if either is."""


def signbit(x: Any) -> bool:
    """Whether the sign is negative, as it is for -0.0."""


# For floats.


def floor(x: Any) -> Any:
    """The nearest whole number below."""


def ceil(x: Any) -> Any:
    """The nearest whole number above."""


def trunc(x: Any) -> Any:
    """The nearest whole number towards zero."""


def rint(x: Any) -> Any:
    """The nearest whole number, with ties to even."""


def copysign(magnitude: Any, sign: Any) -> Any:
    """`magnitude` with the sign of `sign`."""


def nextafter(x: Any, towards: Any) -> Any:
    """The neighbour of `x` in the direction of `towards`."""


def hypot(x: Any, y: Any) -> Any:
    """The length of the vector `(x, y)`, without overflow on the way."""


def atan2(y: Any, x: Any) -> Any:
    """The angle of the vector `(x, y)`, from -pi to pi."""


def erf(x: Any) -> Any:
    """The error function."""


def erfc(x: Any) -> Any:
    """`1 - erf(x)`, accurate for large `x`."""


def normal_cdf(x: Any) -> Any:
    """The chance that a standard normal number is below `x`. Its error is small beside 1, not beside a tiny result."""


def lgamma(x: Any) -> Any:
    """The logarithm of the gamma function's magnitude."""


# For floats and complex numbers.


def pow(base: Any, exponent: Any) -> Any:
    """`base` to the power `exponent`; for integers too."""


def sqrt(x: Any) -> Any:
    """The square root."""


def exp(x: Any) -> Any:
    """e to the power `x`."""


def exp2(x: Any) -> Any:
    """2 to the power `x`."""


def expm1(x: Any) -> Any:
    """`exp(x) - 1`, accurate for small `x`."""


def log(x: Any) -> Any:
    """The natural logarithm."""


def log2(x: Any) -> Any:
    """The logarithm to base 2."""


def log10(x: Any) -> Any:
    """The logarithm to base 10."""


def log1p(x: Any) -> Any:
    """`log(1 + x)`, accurate for small `x`."""


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""


def sin(x: Any) -> Any:
    """The sine."""


def cos(x: Any) -> Any:
    """The cosine."""


def tan(x: Any) -> Any:
    """The tangent."""


def asin(x: Any) -> Any:
    """The inverse sine."""


def acos(x: Any) -> Any:
    """The inverse cosine."""


def atan(x: Any) -> Any:
    """The inverse tangent."""


def sinh(x: Any) -> Any:
    """The hyperbolic sine."""


def cosh(x: Any) -> Any:
    """The hyperbolic cosine."""


def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""


def asinh(x: Any) -> Any:
    """The inverse hyperbolic sine."""


def acosh(x: Any) -> Any:
    """The inverse hyperbolic cosine."""


def atanh(x: Any) -> Any:
    """The inverse hyperbolic tangent."""


# For complex numbers.


def multiply(a: Any, b: Any) -> Any:
    """`a * b` by the schoolbook formula, which vectorises, though an infinite factor may give NaN."""
