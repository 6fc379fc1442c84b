"""The higher derivatives of the gamma function, and its multivariate and incomplete forms."""

from __future__ import annotations

import functools
import math

from rushlight.declare import Operand, Tensor, composite, get_default_dtype, ops, pointwise, primitive
from rushlight.declare import bool as bool_
from rushlight.declare.maths import element, rint, sin
from rushlight.operators._precision import in_full_precision
from rushlight.operators._series import by_cases, in_double, polynomial, refused_derivative

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B(2), B(4) and so on
FAR = 12  # from here on, series in those numbers are accurate in float64


@pointwise(forms="", promote="float", dtypes="float", grads={"input": lambda grad, input: grad * input.polygamma(2)})
def trigamma(input: Tensor) -> Tensor:
    """The derivative of `digamma`, by the same steps."""
    right = 1 - input if input < 0 else input
    step = 1 / (right + FAR)
    total = element(0)
    for number in BERNOULLI[::-1]:
        total = (total + number) * step * step
    value = step * (1 + step / 2 + total)
    for shift in range(FAR - 1, -1, -1):
        value += 1 / ((right + shift) * (right + shift))
    pole = math.pi / sin(math.pi * (input - rint(input)))
    return pole * pole - value if input < 0 else value


def _zeta_to_the_right(s: Tensor, q: Tensor) -> Tensor:
    """The first terms one by one, and the rest by the Euler-Maclaurin formula."""
    far = q + FAR
    last = far**-s
    total, term = far ** (1 - s) / (s - 1) + last / 2, last * s / far
    for k, number in enumerate(BERNOULLI, 1):
        total.add_(term, alpha=number / math.factorial(2 * k))
        term = term * ((s + 2 * k - 1) / far) * ((s + 2 * k) / far)
    total.masked_fill_(s == math.inf, 0)
    for shift in reversed(range(FAR)):
        total += (q + shift) ** -s
    return total


def _zeta_to_the_left(s: Tensor, q: Tensor) -> Tensor:
    """The terms with a negative base are, but for their sign, the difference of two more such sums."""
    start = q - q.floor()
    negative = _zeta_to_the_right(s, q.ceil() - q) - _zeta_to_the_right(s, 1 - q)
    return _zeta_to_the_right(s, start) + (1 - 2 * (s % 2)) * negative


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    return by_cases(
        (s, q),
        (s < 1, math.nan),
        ((s == 1) | ((q <= 0) & (q == q.floor())), math.inf),
        (q > 0, _zeta_to_the_right),
        (s == s.floor(), _zeta_to_the_left),
    )


@primitive(
    forms="special out",
    aten=".default .other_scalar:other .self_scalar:input",
    aten_out=".out .other_scalar_out:other .self_scalar_out:input",
    grads={
        "input": refused_derivative("the exponent of zeta"),
        "other": lambda grad, input, other: grad * -input * ops.special_zeta(input + 1, other),
    },
)
def special_zeta(input: Operand, other: Operand) -> Tensor:
    """Hurwitz's zeta function: the sum of `(other + k) ** -input` over k from 0."""
    return in_double(_zeta, input, other)


@primitive(forms="", grads={"input": lambda grad, input, n: grad * input.polygamma(n + 1)})
def higher_polygamma(input: Tensor, n: int) -> Tensor:
    """`polygamma` from the second on."""
    factor = (-1) ** (n + 1) * (float(math.factorial(n)) if n <= 170 else math.inf)
    return in_double(lambda x: factor * _zeta(ops.full_like(x, n + 1), x), input)


@composite(name="polygamma.of_self", forms="method inplace", namespace="rushlight")
def polygamma_of_self(input: Tensor, n: int) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError(f"expected an order of 0 or more, got {n}")
    return input.digamma() if n == 0 else trigamma(input) if n == 1 else higher_polygamma(input, n)


@composite(forms="function special out")
def polygamma(n: int, input: Tensor) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return polygamma_of_self(input, n)


@composite(forms="function method inplace out", aliases=("special.multigammaln",))
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of `p` dimensions."""
    if p < 1 or input.dtype is bool_:
        raise RuntimeError(f"expected numbers and at least one dimension, got {input.dtype} and {p}")
    if not (input.is_floating_point() or input.is_complex()):
        input = input.to(get_default_dtype())
    wide = in_full_precision(input)
    shifted = wide.unsqueeze(-1) - ops.arange(p, dtype=wide.dtype.to_real(), device=wide.device) / 2
    return (shifted.lgamma().sum(-1) + p * (p - 1) / 4 * math.log(math.pi)).to(input.dtype)


def _density(a: Tensor, x: Tensor) -> Tensor:
    """`x ** a * exp(-x) / gamma(a)`. For large `a`, Stirling's series cancels the large terms beforehand."""
    stirling = polynomial(a**-2, [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]) / a
    log_ratio = ops.where(2 * x < a, (x / a).log(), ((x - a) / a).log1p())
    large = a * log_ratio - (x - a) + (a / (2 * math.pi)).log() / 2 - stirling
    return ops.where(a < FAR, a * x.log() - x - a.lgamma(), large).exp()


def _lower_by_series(a: Tensor, x: Tensor) -> Tensor:
    total = ops.ones_like(x)
    for k in range(44, 0, -1):
        total.mul_(x).div_(a + k).add_(1)
    return total * _density(a, x) / a


@functools.cache
def _gauss_legendre() -> list[tuple[float, float]]:
    """The nodes and weights of a rule for integrals from 0 to 1."""
    from numpy.polynomial.legendre import leggauss

    return [(float(node + 1) / 2, float(weight) / 2) for node, weight in zip(*leggauss(28), strict=True)]


def _tail_by_quadrature(a: Tensor, x: Tensor) -> Tensor:
    """The side away from the peak. With `t = x * exp(u)`, its integrand is `exp(-fall(u))` times that at `x`."""

    def fall(u: Tensor) -> Tensor:
        return (x * u.expm1()).addcmul_(a, u, value=-1)

    # Find where the integrand has become negligible, by Newton's steps from the answer for a parabola.
    depth, gap = 36, x - a
    end = 2 * depth / (gap + gap.hypot((2 * depth * x).sqrt()).copysign(gap))
    for _ in range(12):
        end -= (fall(end) - depth) / (gap + x * end.expm1())
    total = ops.zeros_like(x)
    for node, weight in _gauss_legendre():
        total.add_(fall(end * node).neg_().exp_(), alpha=weight)
    return total * end.abs() * _density(a, x)


def _tail_by_normal(a: Tensor, x: Tensor) -> Tensor:
    """The first two terms of Temme's expansion. The tail underflows long before `excess` is large."""
    excess = ((x - a) / a).clamp(-0.1, 0.1)
    eta = excess * polynomial(-excess, [2 / k for k in range(2, 9)]).sqrt()
    z = eta.abs() * (a / 2).sqrt()
    correction = (-z * z).exp() / (2 * math.pi * a).sqrt() * polynomial(eta, (-1 / 3, 1 / 12, -2 / 135))
    return z.erfc() / 2 + ops.where(x < a, -correction, correction)


def _incomplete(upper: bool, a: Tensor, x: Tensor) -> Tensor:
    is_upper = (x >= a) & (x >= 0.5)  # which side is worked out directly, and so is accurate even if tiny
    part = by_cases(
        (a, x),
        (~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | a.isinf())), math.nan),
        ((x == 0) | a.isinf() | x.isinf(), 0.0),
        (a == 0, lambda a, x: (x < 0.5).to(x.dtype)),
        (a > 1e8, _tail_by_normal),
        (is_upper | (a >= FAR), _tail_by_quadrature),
        (~is_upper, _lower_by_series),
    )
    return ops.where(is_upper == upper, part, 1 - part)


def _incomplete_rule(upper: bool, input: Tensor, other: Tensor) -> Tensor:
    if not (input.is_floating_point() or other.is_floating_point()):
        raise NotImplementedError(f"expected floating-point numbers, got {input.dtype} and {other.dtype}")
    return in_double(functools.partial(_incomplete, upper), input, other)


def _igamma_grad(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return grad * ((input - 1).xlogy(other) - other - input.lgamma()).exp()


@primitive(
    forms="function method inplace out",
    aliases=("special.gammainc",),
    grads={"input": refused_derivative("the shape parameter of igamma"), "other": _igamma_grad},
)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The share of the gamma function's integral for `input` that lies below `other`."""
    return _incomplete_rule(False, input, other)


@primitive(
    forms="function method inplace out",
    aliases=("special.gammaincc",),
    grads={
        "input": refused_derivative("the shape parameter of igammac"),
        "other": lambda grad, input, other: _igamma_grad(-grad, input, other),
    },
)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """`1 - igamma(input, other)`, accurate where that is small."""
    return _incomplete_rule(True, input, other)
