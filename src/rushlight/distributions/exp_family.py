"""Exponential families, whose entropies and divergences follow from one function and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributions.distribution import Distribution, _unknown
from rushlight.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """Densities `exp(statistics(x) @ natural_params - log_normalizer(natural_params) + carrier(x))`."""

    _natural_params: Any = _unknown("_natural_params")
    _mean_carrier_measure: Any = _unknown("_mean_carrier_measure")
    _log_normalizer: Any = _unknown("_log_normalizer")

    def _tangent(self, at: Sequence[Tensor] | None = None) -> Tensor:
        """The tangent plane of the log-normaliser at our natural parameters, evaluated `at` others or at zero."""
        given = self._natural_params
        height, pull_back = rushlight.func.vjp(self._log_normalizer, *given)
        slopes = pull_back(rushlight.ones_like(height))
        for i, (x, slope) in enumerate(zip(given, slopes, strict=True)):
            step = -x if at is None else at[i] - x
            height = height + _sum_rightmost(slope * step, x.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent() - self._mean_carrier_measure
