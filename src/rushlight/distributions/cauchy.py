"""The Cauchy distribution."""

from __future__ import annotations

import math

import rushlight
from rushlight import Tensor
from rushlight.distributions._parameters import LocationScale


class Cauchy(LocationScale):
    """The ratio of two normal draws, stretched by `scale` about the median `loc`."""

    mean = property(lambda self: rushlight.full_like(self.loc, math.nan))
    variance = property(lambda self: rushlight.full_like(self.loc, math.inf))
    _draw_standard = staticmethod(Tensor.cauchy_)
    _standard_log_prob = staticmethod(lambda z: -z.square().log1p() - math.log(math.pi))
    _standard_cdf = staticmethod(lambda z: z.atan() / math.pi + 0.5)
    _standard_icdf = staticmethod(lambda p: (math.pi * (p - 0.5)).tan())

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
