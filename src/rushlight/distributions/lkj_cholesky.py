"""The distribution of correlation matrices of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.beta import Beta
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices, whose density goes as their determinant to `concentration - 1`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"expected matrices of at least two rows, got {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _shares(self) -> tuple[Tensor, Tensor]:
        """For each row but the first, the concentrations of the Beta that splits its squared length of 1."""
        below = rushlight.arange(1, self.dim, dtype=self.concentration.dtype, device=self.concentration.device) / 2
        return below, self.concentration.unsqueeze(-1) + (self.dim - 1) / 2 - below

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """By the onion method: each row has a random direction below the diagonal, and a share of its length there."""
        squares = Beta(*self._shares(), False)._dirichlet.sample(sample_shape)
        directions = squares.new_empty(*squares.shape[:-1], self.dim).normal_().tril()
        below = F.pad(F.normalize(directions, dim=-1) * squares[..., :1].sqrt(), (0, 0, 1, 0))
        return below + F.pad(squares[..., 1].sqrt(), (1, 0), value=1).diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        below, on = self._shares()
        log_normalisers = below * math.log(math.pi) + on.lgamma() - (below + on).lgamma()
        return (2 * (on - 1) * value.diagonal(0, -2, -1)[..., 1:].log() - log_normalisers).sum(-1)
