"""The distribution of an angle."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter

import rushlight
from rushlight import Tensor
from rushlight._core import all_samples
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all


class VonMises(Distribution):
    """Angles about `loc`, with a density proportional to `exp(concentration * cos(x - loc))`."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    mean = mode = property(attrgetter("loc"))
    variance = property(
        lambda self: 1 - rushlight.special.i1e(self.concentration) / rushlight.special.i0e(self.concentration)
    )

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """By the rejection method of Best and Fisher (1979), in float64."""
        kappa = self.concentration.detach().double()
        half = 0.5 / kappa
        excess = half + half.square() / (1 + (1 + half.square()).sqrt())  # their r - 1, which must not round to zero
        angles = kappa.new_empty(self._extended_shape(sample_shape))
        waiting = rushlight.ones_like(angles, dtype=rushlight.bool)
        while not waiting.is_meta and all_samples(waiting).any():
            turn, test, side = kappa.new_empty(3, *angles.shape).uniform_()
            rest = 2 * (math.pi / 2 * turn).cos().square()  # their 1 + z
            drop = (2 - rest) / (1 + rest / excess)  # 1 - cos(angle)
            c = kappa * (excess + drop)
            rejected = (c / test).log() + 1 < c  # NaN passes, or the loop would never end
            angles = rushlight.where(rejected, angles, (side - 0.5).sign() * 2 * (drop / 2).sqrt().asin())
            waiting &= rejected
        return ((angles + self.loc.detach() + math.pi) % math.tau - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        kappa = self.concentration
        return -2 * kappa * ((value - self.loc) / 2).sin().square() - (math.tau * rushlight.special.i0e(kappa)).log()
