"""The exponential distribution, cut to the unit interval."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Chances
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import clamp_probs


class ContinuousBernoulli(Chances, ExponentialFamily):
    """Numbers from 0 to 1, with a density proportional to `probs ** x * (1 - probs) ** (1 - x)`.

    Its formulas are 0 / 0 at a probability of one half, so series take over between `lims`.
    """

    arg_constraints = Bernoulli.arg_constraints
    support, has_rsample = constraints.unit_interval, True
    _natural_params, _mean_carrier_measure = property(lambda self: (self.logits,)), 0

    def __init__(
        self,
        probs: Any = None,
        logits: Any = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(self._set_chances(probs, logits).shape, (), validate_args)
        if probs is not None:
            self.probs = clamp_probs(self.probs)

    def _piecewise(self, exact: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor], odds: Tensor) -> Tensor:
        """In float64, since much still cancels just outside `lims`."""
        wide = odds.double()
        near = (wide.sigmoid() > self._lims[0]) & (wide.sigmoid() <= self._lims[1])
        return rushlight.where(near, series(wide.masked_fill(~near, 0)), exact(wide.masked_fill(near, 1))).to(
            odds.dtype
        )

    def _log_normalizer(self, odds: Tensor) -> Tensor:
        return self._piecewise(
            lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(), lambda t: t / 2 + t**2 / 24 - t**4 / 2880, odds
        )

    @property
    def mean(self) -> Tensor:
        """The slope of the log-normaliser."""
        return self._piecewise(
            lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720, self.logits
        )

    @property
    def variance(self) -> Tensor:
        """The curvature of the log-normaliser."""
        return self._piecewise(
            lambda t: t**-2 + (1 - (t / 2).tanh() ** -2) / 4, lambda t: 1 / 12 - t**2 / 240, self.logits
        )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with rushlight.no_grad():
            return ContinuousBernoulli.rsample(self, sample_shape)  # and not a subclass's

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.logits * value - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        x = value.clamp(0, 1)
        return self._piecewise(
            lambda t: (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1(),
            lambda t: x + t * x * (x - 1) / 2,
            self.logits,
        )

    def icdf(self, value: Tensor) -> Tensor:
        p = value.double()
        return self._piecewise(
            lambda t: (-p).log1p().logaddexp(p.log() + t) / t, lambda t: p - t * p * (p - 1) / 2, self.logits
        ).clamp(0, 1)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean
