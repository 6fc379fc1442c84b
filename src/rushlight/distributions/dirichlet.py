"""The distribution of proportions."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import Tensor
from rushlight.declare import ops
from rushlight.distributions import constraints
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.operators._lapack import identity


class Dirichlet(ExponentialFamily):
    """Vectors of proportions. The larger their `concentration`, the nearer they keep to its own proportions."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True
    mean = property(lambda self: self.concentration / self.concentration.sum(-1, True))
    variance = property(lambda self: self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1))
    _natural_params = property(lambda self: (self.concentration,))
    _log_normalizer = staticmethod(lambda x: x.lgamma().sum(-1) - x.sum(-1).lgamma())

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("expected a concentration with at least one dimension, got none")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mode(self) -> Tensor:
        """Where all concentrations are below 1, every corner is a mode, and this is the first."""
        excess = (self.concentration - 1).clamp(min=0)
        excess = excess + (self.concentration < 1).all(-1, True) * identity(excess, 1, excess.shape[-1])[0]
        return excess / excess.sum(-1, True)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ops.sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer(self.concentration)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - ((self.concentration - 1) * self._mean_logs()).sum(-1)

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()
