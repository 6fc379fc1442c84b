"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

import rushlight
from rushlight import Tensor, linalg
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, only_one
from rushlight.distributions.normal import LOG_ROOT_TAU


class MultivariateNormal(Distribution):
    """Gaussian vectors about `loc`, given their covariance, its inverse or its lower Cholesky factor."""

    arg_constraints = MappingProxyType(
        {
            "loc": constraints.real_vector,
            "covariance_matrix": constraints.positive_definite,
            "precision_matrix": constraints.positive_definite,
            "scale_tril": constraints.lower_cholesky,
        }
    )
    support, has_rsample = constraints.real_vector, True
    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: self.scale_tril.square().sum(-1))

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = only_one(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        if not loc.ndim or matrix.ndim < 2:
            raise ValueError(f"expected vectors and matrices, got shapes {list(loc.shape)} and {list(matrix.shape)}")
        batch = rushlight.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc, vars(self)[name] = loc.expand(*batch, -1), matrix.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Not expanded, so that a matrix which the whole batch shares is factored once.
        covariance = linalg.inv(matrix) if name == "precision_matrix" else matrix
        self._factor = matrix if name == "scale_tril" else linalg.cholesky(covariance)

    @cached_property
    @rushlight.enable_grad()
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._factor.expand(*self.batch_shape, -1, -1)

    @cached_property
    @rushlight.enable_grad()
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self.scale_tril @ self.scale_tril.mT

    @cached_property
    @rushlight.enable_grad()
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return linalg.inv(self.covariance_matrix)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        whitened = linalg.solve_triangular(self._factor, (value - self.loc).unsqueeze(-1), upper=False)
        return whitened.square().sum((-2, -1)) / -2 - self._log_normaliser()

    def entropy(self) -> Tensor:
        return (self._log_normaliser() + self.event_shape[0] / 2).expand(self.batch_shape)

    def _log_normaliser(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * LOG_ROOT_TAU
