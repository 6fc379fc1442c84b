"""A coin's toss made differentiable: the binary Concrete distribution of Maddison, Mnih and Teh (2017)."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Chances
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.utils import broadcast_all, lazy_property, probs_to_logits
from rushlight.nn import functional as F


class LogitRelaxedBernoulli(Chances):
    """The log-odds of a draw from `RelaxedBernoulli`, which rounding harms less."""

    arg_constraints, support, has_rsample = Bernoulli.arg_constraints, constraints.real, True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.temperature = temperature
        super().__init__(self._set_chances(probs, logits).shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        units = self._param.new_empty(self._extended_shape(sample_shape)).uniform_()
        return (probs_to_logits(units, True) + self.logits) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        noise, temperature = broadcast_all(value * self.temperature - self.logits, self.temperature)
        return temperature.log() + F.logsigmoid(noise) + F.logsigmoid(-noise)


class Relaxed(TransformedDistribution):
    """A relaxed choice, whose parameters are those of its base."""

    has_rsample = True
    temperature = property(attrgetter("base_dist.temperature"))
    probs, logits = lazy_property(attrgetter("base_dist.probs")), lazy_property(attrgetter("base_dist.logits"))


class RelaxedBernoulli(Relaxed):
    """Numbers between 0 and 1, which become draws from `Bernoulli` as `temperature` falls to zero."""

    arg_constraints, support = Bernoulli.arg_constraints, constraints.unit_interval

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(
            LogitRelaxedBernoulli(temperature, probs, logits, validate_args), SigmoidTransform(), validate_args
        )
