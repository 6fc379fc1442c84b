"""The distribution of scatter matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight._core import all_samples
from rushlight.declare import ops
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Covariances
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import vec_to_tril_matrix


class Wishart(Covariances, ExponentialFamily):
    """The sum of the outer products of `df` Gaussian vectors of the given covariance."""

    arg_constraints = property(lambda self: {**self._forms, "df": constraints.greater_than(self.event_shape[0] - 1)})
    support, has_rsample = constraints.positive_definite, True
    mean = property(lambda self: self.df[..., None, None] * self.covariance_matrix)
    _power = property(lambda self: (self.df - self.event_shape[0] - 1) / 2)  # of the determinant, in the density
    _natural_params, _mean_carrier_measure = property(lambda self: (self.precision_matrix / -2, self._power)), 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        df = rushlight.as_tensor(df, dtype=matrix.dtype, device=matrix.device)
        self.df = df.expand(rushlight.broadcast_shapes(df.shape, matrix.shape[:-2]))
        super().__init__(self.df.shape, matrix.shape[-2:], validate_args)
        self._set_form(name, matrix)

    @property
    def mode(self) -> Tensor:
        """Undefined unless `df` exceeds the size by more than 1."""
        return 2 * self._power.masked_fill(self._power <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        """Of each element."""
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        return self.df[..., None, None] * (
            self.covariance_matrix.square() + diagonal[..., None] * diagonal[..., None, :]
        )

    def _halves(self, df: Tensor) -> Tensor:
        """Half the degrees of freedom of each row in Bartlett's decomposition."""
        return (df.unsqueeze(-1) - rushlight.arange(self.event_shape[0], device=df.device)) / 2

    def _draw(self, sample_shape: Sequence[int]) -> Tensor:
        shape, size = self._extended_shape(sample_shape), self.event_shape[0]
        diagonal = (2 * ops.standard_gamma(self._halves(self.df).expand(shape[:-1]))).sqrt()
        below = vec_to_tril_matrix(diagonal.new_empty(*shape[:-2], size * (size - 1) // 2).normal_(), -1)
        factor = self._unbroadcasted_scale_tril @ (below + diagonal.diag_embed())
        return factor @ factor.mT

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """A draw that rounding has left singular is made again, up to `max_try_correction` times, or ten."""
        draws = self._draw(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            sound = self.support.check(draws)
            if sound.is_meta or all_samples(sound).all():
                break
            draws = rushlight.where(sound[..., None, None], draws, self._draw(sample_shape))
        return draws

    def _log_normaliser(self, df: Tensor, half_log_det: Tensor) -> Tensor:
        size = self.event_shape[0]
        return df * (half_log_det + size * math.log(2) / 2) + (df / 2).mvlgamma(size)

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return self._log_normaliser(2 * y + self.event_shape[0] + 1, (-2 * x).logdet() / -2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        trace = (self.precision_matrix * value).sum((-2, -1))
        return self._power * value.slogdet().logabsdet - trace / 2 - self._log_normaliser(self.df, self._half_log_det())

    def entropy(self) -> Tensor:
        size, half_log_det = self.event_shape[0], self._half_log_det()
        mean_log_det = self._halves(self.df).digamma().sum(-1) + size * math.log(2) + 2 * half_log_det
        return self._log_normaliser(self.df, half_log_det) - self._power * mean_log_det + self.df * size / 2
