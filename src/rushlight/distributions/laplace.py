"""The Laplace distribution."""

from __future__ import annotations

import math
from operator import attrgetter

import rushlight
from rushlight import Tensor
from rushlight.distributions._parameters import LocationScale


def _from_signed_unit(u: Tensor) -> Tensor:
    return -u.sign() * (-u.abs()).log1p()


class Laplace(LocationScale):
    """An exponential distance, of the mean `scale`, to either side of `loc`."""

    mean = property(attrgetter("loc"))
    variance = property(lambda self: 2 * self.scale.square())
    _draw_standard = staticmethod(lambda out: _from_signed_unit(out.uniform_(rushlight.finfo(out.dtype).eps - 1, 1)))
    _standard_log_prob = staticmethod(lambda z: -z.abs() - math.log(2))
    _standard_cdf = staticmethod(lambda z: 0.5 - z.sign() * (-z.abs()).expm1() / 2)
    _standard_icdf = staticmethod(lambda p: _from_signed_unit(2 * p - 1))

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2))
