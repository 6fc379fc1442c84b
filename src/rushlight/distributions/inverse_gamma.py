"""The reciprocal of a gamma draw."""

from __future__ import annotations

from operator import attrgetter

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import PowerTransform


class InverseGamma(TransformedDistribution):
    """Positive numbers whose reciprocals are `Gamma(concentration, rate)`."""

    arg_constraints, support, has_rsample = Gamma.arg_constraints, constraints.positive, True
    concentration, rate = property(attrgetter("base_dist.concentration")), property(attrgetter("base_dist.rate"))
    mean = property(lambda self: self.rate / (self.concentration - 1).clamp(min=0))
    mode = property(lambda self: self.rate / (self.concentration + 1))
    variance = property(lambda self: self.mean.square() / (self.concentration - 2).clamp(min=0))

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        gamma = Gamma(concentration, rate, False)
        super().__init__(gamma, PowerTransform(gamma.rate.new_tensor(-1)), validate_args)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())
