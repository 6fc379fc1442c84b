"""The distribution of maxima."""

from __future__ import annotations

import math
from operator import attrgetter

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import LocationScale
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, ExpTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Gumbel(TransformedDistribution):
    """`loc - scale * log(-log(u))`, for a uniform `u`."""

    arg_constraints, support = LocationScale.arg_constraints, constraints.real
    mean = property(lambda self: self.loc + self.scale * euler_constant)
    mode = property(attrgetter("loc"))
    variance = property(lambda self: (math.pi * self.scale).square() / 6)

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = rushlight.finfo(self.loc.dtype)
        units = Uniform(rushlight.full_like(self.loc, limits.tiny), 1 - limits.eps, False)
        log = ExpTransform().inv
        super().__init__(
            units, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        z = (self.loc - value) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - value) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
