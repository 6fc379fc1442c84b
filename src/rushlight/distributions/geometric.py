"""The wait for a first success."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Chances
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.nn import functional as F


class Geometric(Chances):
    """How many trials fail before one succeeds, as each does with the probability `probs`."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.nonnegative_integer
    mean = property(lambda self: 1 / self.probs - 1)
    mode = property(lambda self: rushlight.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(self._set_chances(probs, logits).shape, (), validate_args)
        if self._validate_args and probs is not None:
            self._require(constraints.positive, "the parameter probs", self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        units = probs.new_empty(self._extended_shape(sample_shape)).uniform_(rushlight.finfo(probs.dtype).tiny, 1)
        return (units.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return value * (-self.probs.masked_fill((self.probs == 1) & (value == 0), 0)).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs
