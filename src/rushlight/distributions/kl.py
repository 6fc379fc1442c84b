"""Kullback-Leibler divergences, by the classes of the two distributions."""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

from rushlight import Tensor
from rushlight._core import all_samples
from rushlight.distributions._cross_entropies import (
    SCALAR_PAIRS,
    UNCONTAINED_PAIRS,
    infinite_divergence,
    scalar_divergence,
)
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.independent import Independent
from rushlight.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rushlight.distributions.multivariate_normal import GaussianVectors, MultivariateNormal
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import _sum_rightmost
from rushlight.nn import functional as F

_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Any], Any]:
    """A decorator that enters a function of `(p, q)` for these classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (type_p, type_q)):
        raise TypeError(f"expected two subclasses of Distribution, got {type_p!r} and {type_q!r}")

    def enter(function: Any) -> Any:
        _KL_REGISTRY[type_p, type_q] = function
        _dispatch_kl.cache_clear()
        return function

    return enter


@functools.cache
def _dispatch_kl(type_p: type, type_q: type) -> Callable[[Any, Any], Tensor]:
    """The function for the nearest base of `p` that has one, and then for the nearest of `q`."""
    pairs = [pair for pair in itertools.product(type_p.__mro__, type_q.__mro__) if pair in _KL_REGISTRY]
    if not pairs:
        raise NotImplementedError(f"no KL divergence is registered from {type_p.__name__} to {type_q.__name__}")
    by_q = min(pairs, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[by_q] is not _KL_REGISTRY[pairs[0]]:
        text = f"kl_divergence is ambiguous: call register_kl({pairs[0][0].__name__}, {by_q[1].__name__})"
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    return _KL_REGISTRY[pairs[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from `p`, for each member of the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    return _dispatch_kl(*kinds)(p, q)


def _relative_entropy(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """`p * log(p / q)`, with its limits where either is zero."""
    return (p * log_ratio.masked_fill((p == 0) | (q == 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


def _between_classes(p: Any, q: Any) -> Tensor:
    return _relative_entropy(p.probs, q.probs, p.logits - q.logits).sum(-1)


def _between_trials(p: Any, q: Any) -> Tensor:
    success = _relative_entropy(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    return success + _relative_entropy(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))


def _between_normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


def _between_gaussian_vectors(p: GaussianVectors, q: GaussianVectors) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"expected vectors of one length, got {p.event_shape[0]} and {q.event_shape[0]}")
    squares = p._spread_under(q) + q._whitened_squares((p.loc - q.loc).unsqueeze(-1))
    return q._half_log_det() - p._half_log_det() + (squares - p.event_shape[0]) / 2


register_kl(Categorical, Categorical)(_between_classes)
register_kl(OneHotCategorical, OneHotCategorical)(_between_classes)
register_kl(Bernoulli, Bernoulli)(_between_trials)
register_kl(Geometric, Geometric)(lambda p, q: _between_trials(p, q) / p.probs)
register_kl(Normal, Normal)(_between_normals)
register_kl(HalfNormal, HalfNormal)(lambda p, q: _between_normals(p.base_dist, q.base_dist))
for _pair in itertools.product((MultivariateNormal, LowRankMultivariateNormal), repeat=2):
    register_kl(*_pair)(_between_gaussian_vectors)


@register_kl(Binomial, Binomial)
def _between_binomials(p: Binomial, q: Binomial) -> Tensor:
    if all_samples(p.total_count < q.total_count).any():
        raise NotImplementedError("the divergence to a Binomial of more trials has no closed form")
    return (p.total_count * _between_trials(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Poisson, Poisson)
def _between_poissons(p: Poisson, q: Poisson) -> Tensor:
    return _relative_entropy(p.rate, q.rate, p.rate.log() - q.rate.log()) + q.rate - p.rate


@register_kl(Cauchy, Cauchy)
def _between_cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    gap = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return gap + ((p.concentration - q.concentration) * p._mean_logs()).sum(-1)


@register_kl(ExponentialFamily, ExponentialFamily)
def _within_a_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    """The Bregman divergence of the log-normaliser."""
    if type(p) is not type(q):
        raise NotImplementedError(f"no KL divergence is registered from {type(p).__name__} to {type(q).__name__}")
    return q._log_normalizer(*q._natural_params) - p._tangent(q._natural_params)


@register_kl(TransformedDistribution, TransformedDistribution)
def _between_transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("the divergence of transformed distributions needs equal transforms and events")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Independent, Independent)
def _between_independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("the divergence of Independents needs equal reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


for _pair in SCALAR_PAIRS:
    register_kl(*_pair)(scalar_divergence)
for _pair in UNCONTAINED_PAIRS:
    register_kl(*_pair)(infinite_divergence)
