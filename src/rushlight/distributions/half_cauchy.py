"""The magnitude of a Cauchy draw."""

from __future__ import annotations

from operator import attrgetter

from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy


class HalfCauchy(Folded):
    """The magnitude of a draw from `Cauchy(0, scale)`."""

    _unfolded = Cauchy
    mean = variance = property(attrgetter("base_dist.variance"))  # both are infinite
