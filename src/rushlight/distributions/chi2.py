"""The chi-squared distribution."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.utils import broadcast_all, lazy_property


class Chi2(Gamma):
    """The sum of `df` squared normal draws."""

    arg_constraints = {"df": constraints.positive}
    concentration: Any = lazy_property(lambda self: self.df / 2)
    rate: Any = lazy_property(lambda self: rushlight.full_like(self.concentration, 0.5))

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        (self.df,) = broadcast_all(df)
        super().__init__(self.concentration, self.rate, validate_args)
