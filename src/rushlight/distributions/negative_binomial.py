"""The number of successes before a number of failures."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Trials
from rushlight.distributions.gamma import Gamma


class NegativeBinomial(Trials):
    """How many trials succeed, each with the probability `probs`, before `total_count` have failed."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.total_count * self.logits.exp())
    mode = property(lambda self: ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0))
    variance = property(lambda self: self.mean / (-self.logits).sigmoid())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return rushlight.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        count = self.total_count.masked_fill((self.total_count == 0) & (value == 0), 1)  # one order, and no 0 / 0
        orders = (count + value).lgamma() - (value + 1).lgamma() - count.lgamma()
        return orders + self._log_sequence(value, self.total_count)
