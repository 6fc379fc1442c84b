"""The exponential of a normal draw."""

from __future__ import annotations

from operator import attrgetter

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import ExpTransform


class LogNormal(TransformedDistribution):
    """Positive numbers whose logarithms are `Normal(loc, scale)`."""

    arg_constraints, support, has_rsample = Normal.arg_constraints, constraints.positive, True
    loc, scale = property(attrgetter("base_dist.loc")), property(attrgetter("base_dist.scale"))
    mean = property(lambda self: (self.loc + self.scale.square() / 2).exp())
    mode = property(lambda self: (self.loc - self.scale.square()).exp())
    variance = property(lambda self: self.scale.square().expm1() * self.mean.square())

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, False), ExpTransform(), validate_args)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
