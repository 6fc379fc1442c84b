"""Divergences between families of numbers, as the cross-entropy less the entropy.

The cross-entropy to each family `q` needs only a few means under `p`, so each family is described once as `q` and once
as `p`, and every pair follows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.normal import LOG_ROOT_TAU, Normal
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import euler_constant, log_beta


def _of(table: dict[type, Any], distribution: Distribution) -> Any:
    return next(table[kind] for kind in type(distribution).__mro__ if kind in table)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


# The mean of log(x).
_LOG: dict[type, Any] = {
    Beta: lambda p: p._dirichlet._mean_logs()[..., 0],
    Exponential: lambda p: -euler_constant - p.rate.log(),
    Gamma: lambda p: p.concentration.digamma() - p.rate.log(),
    Pareto: lambda p: p.scale.log() + 1 / p.alpha,
    Uniform: lambda p: _mean_log_between(p.low, p.high),
}
# The mean of log(1 - x).
_LOG_REST: dict[type, Any] = {
    Beta: lambda p: p._dirichlet._mean_logs()[..., 1],
    Uniform: lambda p: _mean_log_between(1 - p.high, 1 - p.low),
}
# The logarithm of the mean of exp(-x / s).
_LOG_DECAY: dict[type, Any] = {
    Exponential: lambda p, s: -(1 / (p.rate * s)).log1p(),
    Gamma: lambda p, s: -p.concentration * (1 / (p.rate * s)).log1p(),
    Gumbel: lambda p, s: (1 + p.scale / s).lgamma() - p.loc / s,
    Normal: lambda p, s: (p.scale / s).square() / 2 - p.loc / s,
    Uniform: lambda p, s: (((p.low - p.high) / s).expm1() * s / (p.low - p.high)).log() - p.low / s,
}
# The mean distance of a standard draw from z.
_DISTANCE: dict[type, Any] = {
    Laplace: lambda z: z.abs() + (-z.abs()).exp(),
    Normal: lambda z: math.sqrt(2 / math.pi) * (z.square() / -2).exp() + z * (z / math.sqrt(2)).erf(),
}


def _mean_log(p: Any) -> Tensor:
    return _of(_LOG, p)(p)


def _to_beta(p: Any, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * _of(_LOG_REST, p)(p)


def _to_gamma(p: Any, q: Gamma) -> Tensor:
    shape = q.concentration
    return shape.lgamma() - shape * q.rate.log() - (shape - 1) * _mean_log(p) + q.rate * p.mean


def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    return q.scale.log() + (p.mean - q.loc) / q.scale + (q.loc / q.scale + _of(_LOG_DECAY, p)(p, q.scale)).exp()


_CROSS_ENTROPY: dict[type, Any] = {
    Beta: _to_beta,
    ContinuousBernoulli: lambda p, q: q._log_normalizer(q.logits) - q.logits * p.mean,
    Exponential: lambda p, q: q.rate * p.mean - q.rate.log(),
    Gamma: _to_gamma,
    Gumbel: _to_gumbel,
    Laplace: lambda p, q: (2 * q.scale).log() + p.scale / q.scale * _of(_DISTANCE, p)((q.loc - p.loc) / p.scale),
    Normal: lambda p, q: (
        p.variance / (2 * q.variance) + q.scale.log() + LOG_ROOT_TAU + ((p.mean - q.loc) / q.scale).square() / 2
    ),
    Pareto: lambda p, q: (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log(),
    Poisson: lambda p, q: q.rate - p.mean.xlogy(q.rate),  # for draws of 0 and 1
    Uniform: lambda p, q: q.entropy(),
}

# For each `p`, the families `q` to which its divergence may be finite, and those whose support never contains its own.
_BOUNDED = (Beta, ContinuousBernoulli, Uniform)
_NOT_NEGATIVE = (*_BOUNDED, Exponential, Gamma, Pareto)
_FAMILIES: dict[type, tuple[Sequence[type], Sequence[type]]] = {
    Bernoulli: ([Poisson], []),
    Beta: ([*_BOUNDED, Exponential, Gamma, Normal], [Pareto]),
    ContinuousBernoulli: ([ContinuousBernoulli, Exponential, Normal, Uniform], [Pareto]),
    Exponential: ([Exponential, Gamma, Gumbel, Normal], [*_BOUNDED, Pareto]),
    Gamma: ([Exponential, Gamma, Gumbel, Normal], [*_BOUNDED, Pareto]),
    Gumbel: ([Gumbel, Normal], _NOT_NEGATIVE),
    Laplace: ([Laplace, Normal], _NOT_NEGATIVE),
    Normal: ([Gumbel, Laplace], _NOT_NEGATIVE),
    Pareto: ([Exponential, Gamma, Normal, Pareto], _BOUNDED),
    Poisson: ([], [Bernoulli, Binomial]),
    Uniform: ([*_NOT_NEGATIVE, Gumbel, Normal], []),
}
SCALAR_PAIRS = [(p, q) for p, (finite, _) in _FAMILIES.items() for q in finite]
UNCONTAINED_PAIRS = [(p, q) for p, (_, infinite) in _FAMILIES.items() for q in infinite]


def scalar_divergence(p: Distribution, q: Distribution) -> Tensor:
    """It is infinite where the support of `p` reaches beyond that of `q`."""
    divergence = _of(_CROSS_ENTROPY, q)(p, q) - p.entropy()
    if p.support.is_discrete:
        return divergence
    lows = [getattr(each.support, "lower_bound", -math.inf) for each in (p, q)]
    highs = [getattr(each.support, "upper_bound", math.inf) for each in (p, q)]
    beyond = (lows[0] < lows[1]) | (highs[0] > highs[1])
    return divergence.masked_fill(rushlight.as_tensor(beyond, device=divergence.device), math.inf)


def infinite_divergence(p: Distribution, q: Distribution) -> Tensor:
    """For supports that never fit."""
    return p.mean.new_full(rushlight.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
