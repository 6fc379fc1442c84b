"""Bessel functions of orders 0 and 1, and Airy's function. No coefficient is tabulated.

Near zero each is its power series. Further out, I is its asymptotic series, and the others are an elementary factor
times Hankel's integral, which is smooth in `1 / x`: a polynomial is fitted to it on first use.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from rushlight.declare import Tensor, composite, formula, ops, pointwise, primitive
from rushlight.declare.maths import copysign, exp, sqrt
from rushlight.operators._series import by_cases, in_double, polynomial
from rushlight.operators.probabilities import ROOT_2_PI

_EULER = 0.5772156649015329
_DECAYS_FROM, _OSCILLATES_FROM = 2, 4  # where Hankel's integral takes over
_TERMS = 18


@formula
def bessel_i(x: Any, order: Any, scaled: Any) -> Any:
    """I for `x` of 0 or more, times `exp(-x)` if `scaled`."""
    near, quarter_square = 1.0, x * x / 4
    for k in range(34, 0, -1):
        near = 1 + near * (quarter_square * (1 / (k * (k + order))))
    near = near * x / 2 if order else near
    far, step = 1.0, 1 / x
    for k in range(24, 0, -1):
        far = 1 + far * (step * (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k)))
    far = far / (sqrt(x) * ROOT_2_PI)
    if scaled:
        return near * exp(-x) if x < 18 else far
    root = exp(x / 2)
    return near if x < 18 else far * root * root


def _i1_slope(i0: Tensor, i1: Tensor, input: Tensor) -> Tensor:
    """`i0 - i1 / input`, whose limit at zero is a half."""
    tiny = input.abs() < 1e-10
    return ops.where(tiny, i0 / 2, i0 - i1 / ops.where(tiny, 1, input))


@pointwise(
    forms="function method inplace inplace_function special out",
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input: grad * ops.special_i1(input)},
)
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return bessel_i(abs(input), 0, False)


@pointwise(
    forms="special out",
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input, result: grad * (ops.special_i1e(input) - input.sign() * result)},
)
def special_i0e(input: Tensor) -> Tensor:
    """`i0` times `exp(-abs(input))`."""
    return bessel_i(abs(input), 0, True)


@pointwise(
    forms="special out",
    promote="float",
    dtypes="float",
    grads={"input": lambda grad, input, result: grad * _i1_slope(i0(input), result, input)},
)
def special_i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return copysign(bessel_i(abs(input), 1, False), input)


def _i1e_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    return grad * (_i1_slope(special_i0e(input), result, input) - input.sign() * result)


@pointwise(forms="special out", promote="float", dtypes="float", grads={"input": _i1e_grad})
def special_i1e(input: Tensor) -> Tensor:
    """`i1` times `exp(-abs(input))`."""
    return copysign(bessel_i(abs(input), 1, True), input)


@composite(forms="special out")
def special_modified_bessel_i0(input: Tensor) -> Tensor:
    """`i0`, without a gradient."""
    return i0(input.detach())


@composite(forms="special out")
def special_modified_bessel_i1(input: Tensor) -> Tensor:
    """`i1`, without a gradient."""
    return special_i1(input.detach())


@functools.cache
def _hankel_fit(order: float, nearest: complex) -> list[complex]:
    """The mean of `(1 + t / (2 * z)) ** (order - 1/2)`, where t has the gamma distribution of shape `order + 1/2`.

    It is given as a polynomial in `2 * nearest / z - 1`, which interpolates Gauss-Laguerre sums at Chebyshev's points.
    """
    import numpy
    from numpy.polynomial import chebyshev

    power, k = order - 0.5, numpy.arange(48)
    nodes, vectors = numpy.linalg.eigh(numpy.diag(2 * k + power + 1) + numpy.diag((k * (k + power))[1:] ** 0.5, -1))

    def mean(place: Any) -> Any:
        return (1 + numpy.outer(place + 1, nodes) / (4 * nearest)) ** power @ vectors[0] ** 2

    return [complex(each) for each in chebyshev.cheb2poly(chebyshev.chebinterpolate(mean, 22))]


def _decaying(order: float, x: Tensor) -> Tensor:
    """K times `exp(x) * sqrt(2 * x / pi)`."""
    return polynomial(2 * _DECAYS_FROM / x - 1, [each.real for each in _hankel_fit(order, _DECAYS_FROM)])


def _oscillating(order: float, lag: float, x: Tensor) -> Tensor:
    """The wave that tends to `cos(x - lag * pi)`. The lag turns the coefficients, so that a large `x` stays exact."""
    turn = complex(math.cos(lag * math.pi), -math.sin(lag * math.pi))
    fit, place = [turn * each for each in _hankel_fit(order, -1j * _OSCILLATES_FROM)], 2 * _OSCILLATES_FROM / x - 1
    real, imaginary = polynomial(place, [each.real for each in fit]), polynomial(place, [each.imag for each in fit])
    return real * x.cos() - imaginary * x.sin()


def _series(order: int, sign: int, x: Tensor, weights: list[float] | None = None) -> Tensor:
    """The power series of I, or with a `sign` of -1 of J."""
    terms = [sign**k / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    weighted = [term * weight for term, weight in zip(terms, weights, strict=True)] if weights else terms
    return (x / 2) ** order * polynomial(x * x / 4, weighted)


def _logarithmic_series(order: int, sign: int, x: Tensor) -> Tensor:
    """What K and Y have beside their pole."""
    digammas = [sum(1 / j for j in range(1, k + 1)) - _EULER for k in range(_TERMS + 1)]
    weights = [(digammas[k] + digammas[k + order]) / 2 + math.log(2) for k in range(_TERMS)]
    return x.log() * _series(order, sign, x) - _series(order, sign, x, weights)


def _first_kind(order: int, x: Tensor) -> Tensor:
    def far(x: Tensor) -> Tensor:
        return _oscillating(order, order / 2 + 0.25, x.abs()) * (2 / math.pi / x.abs()).sqrt() * x.sign() ** order

    return by_cases((x,), (x.abs() < _OSCILLATES_FROM, lambda x: _series(order, -1, x)), (x.isfinite(), far))


def _second_kind(order: int, x: Tensor) -> Tensor:
    return by_cases(
        (x,),
        (x == 0, -math.inf),
        (x < _OSCILLATES_FROM, lambda x: 2 / math.pi * (_logarithmic_series(order, -1, x) - (1 / x if order else 0))),
        (x > 0, lambda x: _oscillating(order, order / 2 + 0.75, x) * (2 / math.pi / x).sqrt()),
    )


def _modified_second_kind(order: int, scaled: bool, x: Tensor) -> Tensor:
    def near(x: Tensor) -> Tensor:
        value = 1 / x + _logarithmic_series(1, 1, x) if order else -_logarithmic_series(0, 1, x)
        return value * x.exp() if scaled else value

    def far(x: Tensor) -> Tensor:
        value = _decaying(order, x) * (math.pi / 2 / x).sqrt()
        return value if scaled else value * (-x).exp()

    return by_cases((x,), (x == 0, math.inf), (x < _DECAYS_FROM, near), (x > 0, far))


@primitive(forms="special out")
def special_bessel_j0(input: Tensor) -> Tensor:
    """The Bessel function of the first kind, of order 0."""
    return in_double(lambda x: _first_kind(0, x), input)


@primitive(forms="special out")
def special_bessel_j1(input: Tensor) -> Tensor:
    """The Bessel function of the first kind, of order 1."""
    return in_double(lambda x: _first_kind(1, x), input)


@primitive(forms="special out")
def special_bessel_y0(input: Tensor) -> Tensor:
    """The Bessel function of the second kind, of order 0."""
    return in_double(lambda x: _second_kind(0, x), input)


@primitive(forms="special out")
def special_bessel_y1(input: Tensor) -> Tensor:
    """The Bessel function of the second kind, of order 1."""
    return in_double(lambda x: _second_kind(1, x), input)


@primitive(forms="special out")
def special_modified_bessel_k0(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind, of order 0."""
    return in_double(lambda x: _modified_second_kind(0, False, x), input)


@primitive(forms="special out")
def special_modified_bessel_k1(input: Tensor) -> Tensor:
    """The modified Bessel function of the second kind, of order 1."""
    return in_double(lambda x: _modified_second_kind(1, False, x), input)


@primitive(forms="special out")
def special_scaled_modified_bessel_k0(input: Tensor) -> Tensor:
    """`modified_bessel_k0` times `exp(input)`."""
    return in_double(lambda x: _modified_second_kind(0, True, x), input)


@primitive(forms="special out")
def special_scaled_modified_bessel_k1(input: Tensor) -> Tensor:
    """`modified_bessel_k1` times `exp(input)`."""
    return in_double(lambda x: _modified_second_kind(1, True, x), input)


@composite(forms="special out")
def special_spherical_bessel_j0(input: Tensor) -> Tensor:
    """`sin(input) / input`, with its limits at zero and infinity."""
    x = input.detach()
    return (x.sin() / x).masked_fill_(x == 0, 1).masked_fill_(x.isinf(), 0)


def _airy_near_zero(x: Tensor) -> Tensor:
    """The two series in `x ** 3` that solve `y'' = x * y`."""
    value, slope = [3 ** (-2 / 3) / math.gamma(2 / 3)], [-(3 ** (-1 / 3)) / math.gamma(1 / 3)]
    for k in range(3, 3 * _TERMS, 3):
        value.append(value[-1] / (k * (k - 1)))
        slope.append(slope[-1] / (k * (k + 1)))
    return polynomial(x**3, value) + x * polynomial(x**3, slope)


def _airy(x: Tensor) -> Tensor:
    phase, scale = 2 / 3 * x.abs() ** 1.5, (math.pi * x.abs().sqrt()).rsqrt()
    return by_cases(
        (x, phase, scale),
        (x.isinf(), math.nan),
        ((x > 0) & (phase > _DECAYS_FROM), lambda _, z, scale: _decaying(1 / 3, z) * (-z).exp() * scale / 2),
        (phase > _OSCILLATES_FROM, lambda _, z, scale: _oscillating(1 / 3, 0.25, z) * scale),
        (x.isfinite(), lambda x, *_: _airy_near_zero(x)),
    )


@primitive(forms="special out")
def special_airy_ai(input: Tensor) -> Tensor:
    """Airy's function: the solution of `y'' = x * y` that decays to the right."""
    return in_double(_airy, input)
