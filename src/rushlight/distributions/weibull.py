"""The distribution of lifetimes."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, PowerTransform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Weibull(TransformedDistribution):
    """`scale * e ** (1 / concentration)`, for an exponential draw `e`."""

    arg_constraints = dict.fromkeys(("scale", "concentration"), constraints.positive)
    support = constraints.positive
    mean = property(lambda self: self._moment(1))
    mode = property(lambda self: self.scale * (1 - 1 / self.concentration).clamp(min=0) ** (1 / self.concentration))
    variance = property(lambda self: self._moment(2) - self.mean.square())

    def __init__(self, scale: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        waits = Exponential(rushlight.ones_like(self.scale), False)
        super().__init__(waits, [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)], validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def entropy(self) -> Tensor:
        return euler_constant * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1
