"""The F distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.utils import broadcast_all, log_beta


class FisherSnedecor(Distribution):
    """The mean of `df1` squared normal draws, over that of `df2` others."""

    arg_constraints = dict.fromkeys(("df1", "df2"), constraints.positive)
    support, has_rsample = constraints.positive, True
    mean = property(lambda self: self.df2 / (self.df2 - 2).masked_fill(self.df2 <= 2, math.nan))
    mode = property(lambda self: (1 - 2 / self.df1).masked_fill(self.df1 <= 2, math.nan) * self.df2 / (self.df2 + 2))

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, (), validate_args)

    @property
    def variance(self) -> Tensor:
        """Undefined up to four degrees of freedom in the denominator."""
        spare = (self.df2 - 4).masked_fill(self.df2 <= 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * spare)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        above, below = (Gamma(df / 2, df, False).rsample(sample_shape) for df in (self.df1, self.df2))
        return (above / below).clamp(min=rushlight.finfo(above.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        return a * ratio.log() + (a - 1) * value.log() - (a + b) * (ratio * value).log1p() - log_beta(a, b)
