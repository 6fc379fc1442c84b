"""Mixtures of distributions of one family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution


class MixtureSameFamily(Distribution):
    """One of the components, which are their last batch dimension, as chosen by a `Categorical`."""

    arg_constraints: Any = {}
    support = constraints.dependent_property(
        lambda self: constraints.MixtureSameFamilyConstraint(self.component_distribution.support)
    )
    mean = property(lambda self: self._average(self.component_distribution.mean))

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("expected a Categorical to choose with, and a distribution of components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        clash = any(1 not in pair and pair[0] != pair[1] for pair in zip(weights[::-1], components[::-1], strict=False))
        if clash or weights[-1:] != components[-1:]:
            raise ValueError(f"expected weights that fit components of shape {list(components)}, got {list(weights)}")
        shape = rushlight.broadcast_shapes(weights, components)
        # Each member of the batch chooses and draws for itself.
        self.mixture_distribution = (
            mixture_distribution if weights == shape else mixture_distribution.expand(shape[:-1])
        )
        self.component_distribution = (
            component_distribution if components == shape else component_distribution.expand(shape)
        )
        self._axis = -1 - len(component_distribution.event_shape)
        super().__init__(shape[:-1], component_distribution.event_shape, validate_args)

    def _over_events(self, tensor: Tensor) -> Tensor:
        return tensor[(..., *(None for _ in self.event_shape))]

    def _average(self, each: Tensor) -> Tensor:
        return (self._over_events(self.mixture_distribution.probs) * each).sum(self._axis)

    @property
    def variance(self) -> Tensor:
        """That within the components, and that between their means."""
        components = self.component_distribution
        return self._average(components.variance + (components.mean - self.mean.unsqueeze(self._axis)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chosen = self._over_events(self.mixture_distribution.sample(sample_shape).unsqueeze(-1))
        return self.component_distribution.sample(sample_shape).take_along_dim(chosen, self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        each = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._axis)))

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
