"""Gaussian vectors whose covariance is a diagonal plus a few factors, in time linear in their length."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import Tensor, linalg
from rushlight.distributions import constraints
from rushlight.distributions.multivariate_normal import GaussianVectors
from rushlight.distributions.utils import lazy_property
from rushlight.operators._lapack import identity


class LowRankMultivariateNormal(GaussianVectors):
    """Gaussian vectors about `loc`, with the covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    variance = property(lambda self: self.cov_factor.square().sum(-1) + self.cov_diag)

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = loc.shape, cov_factor.shape[:-1], cov_diag.shape
        if not loc.ndim or any(shape[-1:] != loc.shape[-1:] for shape in shapes):
            raise ValueError(f"expected loc, the columns of cov_factor and cov_diag to have one length, got {shapes}")
        try:
            shape = rushlight.broadcast_shapes(*shapes)
        except RuntimeError:
            raise ValueError(f"expected batch shapes that broadcast, got those of {shapes}") from None
        self.loc, self.cov_diag, self.cov_factor = (
            loc.expand(shape),
            cov_diag.expand(shape),
            cov_factor.expand(*shape, -1),
        )
        super().__init__(shape[:-1], shape[-1:], validate_args)
        self._factor, self._diagonal = cov_factor, cov_diag
        # By Woodbury's identity, the precision is `diag(1 / cov_diag) - correction.mT @ correction`.
        weighted = cov_factor.mT / cov_diag.unsqueeze(-2)
        self._capacitance_tril = linalg.cholesky(weighted @ cov_factor + identity(loc, cov_factor.shape[-1]))
        self._correction = linalg.solve_triangular(self._capacitance_tril, weighted, upper=False)

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        root = self._diagonal.sqrt().unsqueeze(-1)
        scaled = self._factor / root  # no eigenvalue is then below 1
        return root * linalg.cholesky(scaled @ scaled.mT + identity(root, self.event_shape[0]))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The whole matrix."""
        return self._for_batch(self._factor @ self._factor.mT + self._diagonal.diag_embed())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = self.loc.new_empty(*shape[:-1], 1, self._factor.shape[-1]).normal_() @ self._factor.mT
        return self.loc + shared.squeeze(-2) + self._diagonal.sqrt() * self.loc.new_empty(shape).normal_()

    def _half_log_det(self) -> Tensor:
        return self._capacitance_tril.diagonal(0, -2, -1).log().sum(-1) + self._diagonal.log().sum(-1) / 2

    def _whitened_squares(self, columns: Tensor) -> Tensor:
        plain = (columns.square() / self._diagonal.unsqueeze(-1)).sum((-2, -1))
        return plain - (columns.mT @ self._correction.mT).square().sum((-2, -1))

    def _precision_diagonal(self) -> Tensor:
        return 1 / self._diagonal - self._correction.square().sum(-2)

    def _spread_under(self, other: GaussianVectors) -> Tensor:
        return other._whitened_squares(self._factor) + (other._precision_diagonal() * self._diagonal).sum(-1)
