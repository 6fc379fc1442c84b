"""The distribution of excesses over a high threshold."""

from __future__ import annotations

import math
from collections.abc import Callable

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import LocationScale
from rushlight.distributions.utils import broadcast_all

# Below this, the formulas that divide by the concentration give way to their series.
_NEARLY_ZERO = 1e-8


class GeneralizedPareto(LocationScale):
    """From `loc` on, with a tail that is heavy, exponential or bounded as `concentration` is above, at or below 0."""

    arg_constraints = {**LocationScale.arg_constraints, "concentration": constraints.real}

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        loc, scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(loc, scale, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        """It has an upper end where the concentration is negative."""
        end = rushlight.where(self.concentration < 0, self.loc - self.scale / self.concentration, math.inf)
        return constraints.interval(self.loc, end)

    @property
    def mean(self) -> Tensor:
        """Undefined from a concentration of 1."""
        return self.loc + self.scale / (1 - self.concentration).masked_fill(self.concentration >= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        """Undefined from a concentration of one half."""
        rest = (1 - self.concentration).masked_fill(self.concentration >= 0.5, math.nan)
        return (self.scale / rest).square() / (2 * rest - 1)

    def _bent(self, function: Callable[[Tensor], Tensor], curvature: int, x: Tensor) -> Tensor:
        """`function(concentration * x) / concentration`, for a function that starts with the slope 1."""
        flat = self.concentration.abs() < _NEARLY_ZERO
        safe = self.concentration.masked_fill(flat, 1)
        bend = self.concentration * curvature / 2 * x.nan_to_num(0, 0, 0)
        return rushlight.where(flat, x * (1 + bend), function(safe * x) / safe)

    def _hazard(self, z: Tensor) -> Tensor:
        return self._bent(rushlight.log1p, -1, z)

    def _draw_standard(self, out: Tensor) -> Tensor:
        return self._standard_icdf(out.uniform_())

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -(1 + self.concentration) * self._hazard(z)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return -(-self._hazard(z)).expm1()

    def _standard_icdf(self, p: Tensor) -> Tensor:
        return self._bent(rushlight.expm1, 1, -(-p).log1p())

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of `1 - cdf(value)`."""
        return -self._hazard(self._z(value))

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf(value)`."""
        return self.cdf(value).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
