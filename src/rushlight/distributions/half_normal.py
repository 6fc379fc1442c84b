"""The magnitude of a normal draw."""

from __future__ import annotations

import math

from rushlight.distributions._folded import Folded
from rushlight.distributions.normal import Normal


class HalfNormal(Folded):
    """The magnitude of a draw from `Normal(0, scale)`."""

    _unfolded = Normal
    mean = property(lambda self: self.scale * math.sqrt(2 / math.pi))
    variance = property(lambda self: self.scale.square() * (1 - 2 / math.pi))
