"""The distribution of a coin's toss."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, broadcast_all, clamp_probs, only_one
from rushlight.nn.functional import binary_cross_entropy_with_logits


class Bernoulli(Distribution):
    """1 with the probability `probs`, or the log-odds `logits`, and otherwise 0."""

    arg_constraints = MappingProxyType({"probs": constraints.unit_interval, "logits": constraints.real})
    support = constraints.boolean
    mean = property(lambda self: self.probs)
    variance = property(lambda self: self.probs * (1 - self.probs))

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = only_one(probs=probs, logits=logits)
        (vars(self)[name],) = broadcast_all(given)
        super().__init__(vars(self)[name].shape, (), validate_args)

    @cached_property
    @rushlight.enable_grad()
    def probs(self) -> Tensor:
        """The probability of 1."""
        return self.logits.sigmoid()

    @cached_property
    @rushlight.enable_grad()
    def logits(self) -> Tensor:
        """The log-odds of 1."""
        return clamp_probs(self.probs).logit()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
