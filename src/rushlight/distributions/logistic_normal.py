"""Proportions from normal draws."""

from __future__ import annotations

from operator import attrgetter

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import StickBreakingTransform


class LogisticNormal(TransformedDistribution):
    """Vectors from `Normal(loc, scale)`, passed through `StickBreakingTransform`."""

    arg_constraints, support, has_rsample = Normal.arg_constraints, constraints.simplex, True
    loc, scale = property(attrgetter("base_dist.base_dist.loc")), property(attrgetter("base_dist.base_dist.scale"))

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, False)
        super().__init__(normal.expand(normal.batch_shape or (1,)), StickBreakingTransform(), validate_args)
