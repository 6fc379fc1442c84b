"""The classical orthogonal polynomials. The fraction of a degree is dropped, and a negative degree gives 0."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.declare import Operand, Tensor, ops, primitive
from rushlight.operators._series import by_cases, in_double

# From the variable, k, and the polynomials of degrees k and k - 1, that of degree k + 1.
Step = Callable[[Tensor, int, Tensor, Tensor], Tensor]

_FORMS = "special out"
_NAMES = ".default .n_scalar:n .x_scalar:x"
_OUT_NAMES = ".out .n_scalar_out:n .x_scalar_out:x"
_FEW_STEPS, _MOST_STEPS = 32, 2**16


def _by_recurrence(x: Tensor, n: Tensor, first: Tensor, step: Step) -> Tensor:
    """`first` is the polynomial of degree 1."""
    n = n.trunc().nan_to_num(-1, -1, -1)
    if (n > _MOST_STEPS).any():
        raise RuntimeError(f"expected degrees of at most {_MOST_STEPS}, got {n.max().item():g}")
    result, previous, current, k = (n == 0).to(x.dtype), ops.ones_like(x), first, 1
    while (n >= k).any():
        result = ops.where(n >= k, current, result)
        n = n.masked_fill(current.isnan(), 0)  # it would stay NaN
        previous, current, k = current, step(x, k, current, previous), k + 1
    return result


def _chebyshev_by_angle(x: Tensor, n: Tensor, slope: int, offset: int) -> Tensor:
    """As a sum of the first and second kinds, which are `cos(n * angle)` and a ratio of sines."""
    n, sign, size = n.trunc(), ops.where(x < 0, -1, 1), x.abs()
    inside, outside = size.acos(), size.acosh()
    first = ops.where(size <= 1, (n * inside).cos(), (n * outside).cosh())
    second = ops.where(size < 1, (n * inside).sin() / inside.sin(), (n * outside).sinh() / outside.sinh())
    weight = (slope - 1) * size + sign * offset
    value = first + ops.where(weight == 0, 0, weight * ops.where(size == 1, n, second))
    return ops.where(n % 2 == 1, sign * value, value)


def _chebyshev(x: Operand, n: Operand, slope: int, offset: int, shifted: bool = False) -> Tensor:
    """The kind whose polynomial of degree 1 is `slope * x + offset`."""

    def by_steps(x: Tensor, n: Tensor) -> Tensor:
        return _by_recurrence(x, n, slope * x + offset, lambda x, _, current, previous: 2 * x * current - previous)

    def values(x: Tensor, n: Tensor) -> Tensor:
        high = (n > _FEW_STEPS) & (n < math.inf)
        return by_cases(
            (2 * x - 1 if shifted else x, n),
            (high, lambda x, n: _chebyshev_by_angle(x, n, slope, offset)),
            (~high, by_steps),
        )

    return in_double(values, x, n)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_chebyshev_polynomial_t(x: Operand, n: Operand) -> Tensor:
    """Chebyshev's polynomial of the first kind."""
    return _chebyshev(x, n, 1, 0)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_chebyshev_polynomial_u(x: Operand, n: Operand) -> Tensor:
    """Chebyshev's polynomial of the second kind."""
    return _chebyshev(x, n, 2, 0)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_chebyshev_polynomial_v(x: Operand, n: Operand) -> Tensor:
    """Chebyshev's polynomial of the third kind."""
    return _chebyshev(x, n, 2, -1)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_chebyshev_polynomial_w(x: Operand, n: Operand) -> Tensor:
    """Chebyshev's polynomial of the fourth kind."""
    return _chebyshev(x, n, 2, 1)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_shifted_chebyshev_polynomial_t(x: Operand, n: Operand) -> Tensor:
    """`chebyshev_polynomial_t` of `2 * x - 1`."""
    return _chebyshev(x, n, 1, 0, shifted=True)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_shifted_chebyshev_polynomial_u(x: Operand, n: Operand) -> Tensor:
    """`chebyshev_polynomial_u` of `2 * x - 1`."""
    return _chebyshev(x, n, 2, 0, shifted=True)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_shifted_chebyshev_polynomial_v(x: Operand, n: Operand) -> Tensor:
    """`chebyshev_polynomial_v` of `2 * x - 1`."""
    return _chebyshev(x, n, 2, -1, shifted=True)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_shifted_chebyshev_polynomial_w(x: Operand, n: Operand) -> Tensor:
    """`chebyshev_polynomial_w` of `2 * x - 1`."""
    return _chebyshev(x, n, 2, 1, shifted=True)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_hermite_polynomial_h(x: Operand, n: Operand) -> Tensor:
    """The physicists' Hermite polynomial."""

    def step(x: Tensor, k: int, current: Tensor, previous: Tensor) -> Tensor:
        return 2 * (x * current - k * previous)

    return in_double(lambda x, n: _by_recurrence(x, n, 2 * x, step), x, n)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_hermite_polynomial_he(x: Operand, n: Operand) -> Tensor:
    """The probabilists' Hermite polynomial."""

    def step(x: Tensor, k: int, current: Tensor, previous: Tensor) -> Tensor:
        return x * current - k * previous

    return in_double(lambda x, n: _by_recurrence(x, n, x, step), x, n)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_laguerre_polynomial_l(x: Operand, n: Operand) -> Tensor:
    """Laguerre's polynomial."""

    def step(x: Tensor, k: int, current: Tensor, previous: Tensor) -> Tensor:
        return ((2 * k + 1 - x) * current - k * previous) / (k + 1)

    return in_double(lambda x, n: _by_recurrence(x, n, 1 - x, step), x, n)


@primitive(forms=_FORMS, aten=_NAMES, aten_out=_OUT_NAMES)
def special_legendre_polynomial_p(x: Operand, n: Operand) -> Tensor:
    """Legendre's polynomial."""

    def step(x: Tensor, k: int, current: Tensor, previous: Tensor) -> Tensor:
        return ((2 * k + 1) * x * current - k * previous) / (k + 1)

    return in_double(lambda x, n: _by_recurrence(x, n, x, step), x, n)
