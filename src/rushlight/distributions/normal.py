"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import MappingProxyType

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, broadcast_all

LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """Gaussians with the mean `loc` and the standard deviation `scale`."""

    arg_constraints = MappingProxyType({"loc": constraints.real, "scale": constraints.positive})
    support, has_rsample = constraints.real, True
    mean = mode = property(lambda self: self.loc)
    stddev = property(lambda self: self.scale)
    variance = property(lambda self: self.scale.square())

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * self.loc.new_empty(self._extended_shape(sample_shape)).normal_()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.loc) / self.scale).square() / -2 - self.scale.log() - LOG_ROOT_TAU

    def entropy(self) -> Tensor:
        return self.scale.log() + (LOG_ROOT_TAU + 0.5)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        self._validate_sample(value)
        return ((self.loc - value) / (self.scale * math.sqrt(2))).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()
