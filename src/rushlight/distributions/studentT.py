"""Student's t distribution."""

from __future__ import annotations

import math

from rushlight import Tensor
from rushlight.declare import ops
from rushlight.distributions import constraints
from rushlight.distributions._parameters import LocationScale
from rushlight.distributions.utils import broadcast_all


class StudentT(LocationScale):
    """A normal draw over the root of the mean of `df` squared ones, stretched by `scale` about `loc`."""

    arg_constraints = {"df": constraints.positive, **LocationScale.arg_constraints}
    mean = property(lambda self: self.loc.masked_fill(self.df <= 1, math.nan))

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def variance(self) -> Tensor:
        """Infinite up to two degrees of freedom, and undefined up to one."""
        finite = self.scale.square() * self.df / (self.df - 2).masked_fill(self.df <= 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def _draw_standard(self, out: Tensor) -> Tensor:
        half = self.df / 2
        return out.normal_() * (ops.standard_gamma(half.expand_as(out)) / half).rsqrt()

    def _log_normaliser(self) -> Tensor:
        return (self.df * math.pi).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return (self.df + 1) / -2 * (z.square() / self.df).log1p() - self._log_normaliser()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self.scale.log() + self._log_normaliser() + power * (power.digamma() - (self.df / 2).digamma())
