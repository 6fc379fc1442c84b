"""The distribution of a choice among classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, clamp_probs, only_one


class Categorical(Distribution):
    """An index along the last dimension of `probs` or of `logits`, which need not be normalised."""

    arg_constraints = MappingProxyType({"probs": constraints.simplex, "logits": constraints.real_vector})
    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = only_one(probs=probs, logits=logits)
        if not given.ndim:
            raise ValueError(f"expected {name} with at least one dimension")
        vars(self)[name] = given / given.sum(-1, True) if name == "probs" else given - given.logsumexp(-1, True)
        self._classes = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    @property
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        """The indices of the classes."""
        return constraints.integer_interval(0, self._classes - 1)

    @cached_property
    @rushlight.enable_grad()
    def probs(self) -> Tensor:
        """The probability of each class."""
        return self.logits.softmax(-1)

    @cached_property
    @rushlight.enable_grad()
    def logits(self) -> Tensor:
        """The logarithm of the probability of each class."""
        return clamp_probs(self.probs).log()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.probs.reshape(-1, self._classes).multinomial(math.prod(sample_shape), True)
        return draws.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = rushlight.broadcast_shapes(value.shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=rushlight.finfo(self.logits.dtype).min)).sum(-1)
