"""Counts of repeated choices among classes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Classes
from rushlight.distributions.binomial import Binomial


class Multinomial(Classes):
    """How often each class comes up in `total_count` draws from `Categorical`. `log_prob` takes any fewer too."""

    support = constraints.dependent_property(
        lambda self: constraints.multinomial(self.total_count), is_discrete=True, event_dim=1
    )
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"expected one int as total_count, got {type(total_count).__name__}")
        self.total_count, shape = total_count, self._set_chances(probs, logits).shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        classes = self._draw_classes((self.total_count, *sample_shape)).movedim(0, -1)
        counts = classes.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add_(-1, classes, rushlight.ones_like(classes)).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        terms = value * self.logits.masked_fill((value == 0) & self.logits.isinf(), 0) - (value + 1).lgamma()
        return (value.sum(-1) + 1).lgamma() + terms.sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._class_entropy() - math.lgamma(self.total_count + 1) + log_factorials
