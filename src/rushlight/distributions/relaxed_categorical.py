"""A choice among classes made differentiable: the Concrete, or Gumbel-softmax, distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Classes
from rushlight.distributions.relaxed_bernoulli import Relaxed
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import broadcast_all, clamp_probs


class ExpRelaxedCategorical(Classes):
    """The logarithm of a draw from `RelaxedOneHotCategorical`, which rounding harms less."""

    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        temperature: Any,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, shape = temperature, self._set_chances(probs, logits).shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        units = self._param.new_empty(self._extended_shape(sample_shape)).uniform_()
        return ((self.logits - (-clamp_probs(units).log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        scores, temperature = broadcast_all(self.logits - value * self.temperature, self.temperature)
        return scores.log_softmax(-1).sum(-1) + temperature[..., 1:].log().sum(-1) + math.lgamma(self._num_events)


class RelaxedOneHotCategorical(Relaxed):
    """Proportions, which become draws from `OneHotCategorical` as `temperature` falls to zero."""

    arg_constraints, support = Classes.arg_constraints, constraints.simplex

    def __init__(
        self,
        temperature: Any,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
