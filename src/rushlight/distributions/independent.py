"""Batch dimensions made part of the event."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._transform import widened
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """`base_distribution`, with its last `reinterpreted_batch_ndims` batch dimensions taken as one event."""

    arg_constraints: Any = {}
    has_rsample = property(attrgetter("base_dist.has_rsample"))
    has_enumerate_support = property(
        lambda self: self.base_dist.has_enumerate_support and not self.reinterpreted_batch_ndims
    )
    mean, mode = property(attrgetter("base_dist.mean")), property(attrgetter("base_dist.mode"))
    variance = property(attrgetter("base_dist.variance"))

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape, split = (
            base_distribution._extended_shape(),
            len(base_distribution.batch_shape) - reinterpreted_batch_ndims,
        )
        if min(split, reinterpreted_batch_ndims) < 0:
            raise ValueError(
                f"expected a part of the batch {list(base_distribution.batch_shape)}, got {reinterpreted_batch_ndims}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        super().__init__(shape[:split], shape[split:], validate_args)

    def __class_getitem__(cls, base: Any) -> type:
        return cls

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """That of the base, throughout the event."""
        return widened(self.base_dist.support, self.base_dist.support.event_dim + self.reinterpreted_batch_ndims)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("the combinations of independent events cannot be enumerated")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
