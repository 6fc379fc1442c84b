"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Covariances
from rushlight.distributions.normal import LOG_ROOT_TAU


class GaussianVectors(Covariances):
    """What is the same however the covariance is held."""

    support, has_rsample = constraints.real_vector, True
    mean = mode = property(attrgetter("loc"))
    loc: Tensor

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._whitened_squares((value - self.loc).unsqueeze(-1)) / -2 - self._log_normaliser()

    def entropy(self) -> Tensor:
        return (self._log_normaliser() + self.event_shape[0] / 2).expand(self.batch_shape)

    def _log_normaliser(self) -> Tensor:
        return self._half_log_det() + self.event_shape[0] * LOG_ROOT_TAU

    def _precision_diagonal(self) -> Tensor:
        return self._unbroadcasted_scale_tril.cholesky_inverse().diagonal(0, -2, -1)

    def _spread_under(self, other: GaussianVectors) -> Tensor:
        """The trace of our covariance times the precision of `other`."""
        return other._whitened_squares(self._unbroadcasted_scale_tril)


class MultivariateNormal(GaussianVectors):
    """Gaussian vectors about `loc`, given their covariance, its inverse or its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **Covariances._forms}
    variance = property(lambda self: self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape()))

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        if loc.shape[-1:] not in (matrix.shape[-1:], (1,)):
            raise ValueError(f"expected vectors that fit matrices of shape {list(matrix.shape)}, got {list(loc.shape)}")
        self.loc = loc.expand(rushlight.broadcast_shapes(loc.shape, matrix.shape[:-1]))
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args)
        self._set_form(name, matrix)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)
