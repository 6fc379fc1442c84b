"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter

import rushlight
from rushlight import Tensor
from rushlight.distributions._parameters import LocationScale
from rushlight.distributions.exp_family import ExponentialFamily

LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(LocationScale, ExponentialFamily):
    """Gaussians with the mean `loc` and the standard deviation `scale`."""

    mean, stddev = property(attrgetter("loc")), property(attrgetter("scale"))
    variance = property(lambda self: self.scale.square())
    _draw_standard = staticmethod(rushlight.randn_like)  # unlike a fill, `vmap` can vary it whatever is batched
    _standard_log_prob = staticmethod(lambda z: z.square() / -2 - LOG_ROOT_TAU)
    _standard_cdf = staticmethod(lambda z: (z / -math.sqrt(2)).erfc() / 2)
    _standard_icdf = staticmethod(lambda p: rushlight.special.ndtri(p))
    _natural_params = property(lambda self: (self.loc / self.variance, -0.5 / self.variance))
    _log_normalizer = staticmethod(lambda x, y: (-math.pi / y).log() / 2 - x.square() / (4 * y))
    _mean_carrier_measure = 0

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with rushlight.no_grad():
            return Normal.rsample(self, sample_shape)  # a subclass that squashes both must not squash this twice

    def entropy(self) -> Tensor:
        return self.scale.log() + (LOG_ROOT_TAU + 0.5)
