"""The distribution of a coin's toss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Chances
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F


class Bernoulli(Chances, ExponentialFamily):
    """1 with the probability `probs`, or the log-odds `logits`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support, has_enumerate_support = constraints.boolean, True
    mean = property(attrgetter("probs"))
    mode = property(lambda self: (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan))
    variance = property(lambda self: self.probs * (1 - self.probs))
    _natural_params, _mean_carrier_measure = property(lambda self: (self.logits,)), 0
    _log_normalizer = staticmethod(lambda odds: -F.logsigmoid(-odds))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(self._set_chances(probs, logits).shape, (), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _events(self) -> Tensor:
        return self._param.new_tensor([0, 1])
