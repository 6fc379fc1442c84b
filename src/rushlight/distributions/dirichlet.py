"""Distributions over proportions, from which image augmentations draw their mixing weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import MappingProxyType

import rushlight
from rushlight import Generator, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, broadcast_all


def _draw_gamma(shape: float, generator: Generator | None) -> float:
    """One draw, by the rejection method of Marsaglia and Tsang (2000)."""
    cell = rushlight.empty((), dtype=rushlight.float64, device="cpu")

    def uniform() -> float:
        return 1 - float(cell.uniform_(generator=generator))

    if not 0 < shape < math.inf:
        raise ValueError(f"expected positive, finite concentrations, got {shape}")
    if shape < 1:
        return uniform() ** (1 / shape) * _draw_gamma(shape + 1, generator)
    centre = shape - 1 / 3
    while True:
        normal = float(cell.normal_(generator=generator))
        cube = (1 + normal / math.sqrt(9 * centre)) ** 3
        if cube > 0 and math.log(uniform()) < normal**2 / 2 + centre * (1 - cube + math.log(cube)):
            return centre * cube


def sample_dirichlet(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    """Proportions along the last dimension. How many numbers each takes from the stream varies, so they come singly."""
    draws = [_draw_gamma(shape, generator) for shape in concentration.flatten().tolist()]
    gammas = concentration.new_tensor(draws, dtype=rushlight.float64).view(concentration.shape)
    gammas.clamp_min_(rushlight.finfo(rushlight.float64).tiny)
    limits = rushlight.finfo(concentration.dtype)
    return (gammas / gammas.sum(-1, keepdim=True)).to(concentration.dtype).clamp_(limits.tiny, 1 - limits.eps / 2)


class Dirichlet(Distribution):
    """Vectors of proportions. The larger their `concentration`, the nearer they keep to its own proportions."""

    arg_constraints = MappingProxyType({"concentration": constraints.positive})
    support = constraints.simplex
    mean = property(lambda self: self.concentration / self.concentration.sum(-1, keepdim=True))
    variance = property(lambda self: self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("expected a concentration with at least one dimension, got none")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        terms = (self.concentration - 1).xlogy(value) - self.concentration.lgamma()
        return terms.sum(-1) + self.concentration.sum(-1).lgamma()


class Beta(Distribution):
    """Numbers from 0 to 1: the first of the two proportions of a `Dirichlet`."""

    arg_constraints = MappingProxyType(dict.fromkeys(("concentration1", "concentration0"), constraints.positive))
    support = constraints.unit_interval
    mean = property(lambda self: self._pair.mean[..., 0])
    variance = property(lambda self: self._pair.variance[..., 0])

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = both = broadcast_all(concentration1, concentration0)
        self._pair = Dirichlet(rushlight.stack(both, -1), validate_args=False)
        super().__init__(self._pair.batch_shape, (), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._pair.sample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._pair.log_prob(rushlight.stack([value, 1 - value], -1))
