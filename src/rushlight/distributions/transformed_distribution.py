"""Distributions that are functions of others."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transform import ComposeTransform, Transform, require_rank, widened
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """Draws from `base_distribution`, passed through one transform or a list of them."""

    arg_constraints: Any = {}
    has_rsample = property(attrgetter("base_dist.has_rsample"))

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"expected a transform or a list of them, got {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        base_shape, base_dim, needed = base._extended_shape(), len(base.event_shape), whole.domain.event_dim
        require_rank(base_shape, needed)
        shape = whole.forward_shape(base_shape)
        if (stretched := whole.inverse_shape(shape)) != base_shape:
            base = base.expand(stretched[: len(stretched) - base_dim])
        self.base_dist: Any = Independent(base, needed - base_dim) if needed > base_dim else base
        split = len(self.base_dist.batch_shape)
        super().__init__(shape[:split], shape[split:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        """The codomain of the last transform."""
        return (
            widened(self.transforms[-1].codomain, len(self.event_shape)) if self.transforms else self.base_dist.support
        )

    def _forward(self, x: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(x)

    def _oriented(self, probability: Tensor) -> Tensor:
        """A falling transform turns the probability of less into that of more."""
        sign = ComposeTransform(self.transforms).sign
        return probability if isinstance(sign, int) and sign == 1 else sign * (probability - 0.5) + 0.5

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with rushlight.no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        stretch: Any = 0
        y, event_dim = value, len(self.event_shape)
        for part in reversed(self.transforms):
            x, spare = part.inv(y), event_dim - part.codomain.event_dim
            stretch = stretch + _sum_rightmost(part.log_abs_det_jacobian(x, y), spare)
            y, event_dim = x, part.domain.event_dim + spare
        return self.base_dist.log_prob(y) - stretch

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))
