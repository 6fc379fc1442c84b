"""The ways of giving parameters that several families share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import rushlight
from rushlight import Tensor, linalg
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _unknown
from rushlight.distributions.utils import (
    broadcast_all,
    finite_below,
    lazy_property,
    logits_to_probs,
    only_one,
    probs_to_logits,
)
from rushlight.nn import functional as F
from rushlight.operators._lapack import identity


class Chances(Distribution):
    """Has `probs` and `logits`, of which one is given and the other follows."""

    _is_binary = True
    probs = lazy_property(lambda self: logits_to_probs(self.logits, self._is_binary))
    logits = lazy_property(lambda self: probs_to_logits(self.probs, self._is_binary))
    _param = property(lambda self: self.logits if self._is_logits else self.probs)
    param_shape = property(attrgetter("_param.shape"))

    def _set_chances(self, probs: Any, logits: Any) -> Tensor:
        name, given = only_one(probs=probs, logits=logits)
        (given,) = broadcast_all(given)
        if not self._is_binary:
            if not given.ndim:
                raise ValueError(f"expected {name} with at least one dimension, got none")
            given = given / given.sum(-1, True) if logits is None else given - given.logsumexp(-1, True)
        self._is_logits, vars(self)[name] = logits is not None, given
        return given


class Trials(Chances):
    """Has `total_count` beside the chance of each trial's success."""

    def __init__(
        self, total_count: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        count, given = broadcast_all(total_count, self._set_chances(probs, logits))
        self.total_count, vars(self)["logits" if self._is_logits else "probs"] = count.to(given.dtype), given
        super().__init__(given.shape, (), validate_args)

    def _log_sequence(self, successes: Tensor, failures: Tensor) -> Tensor:
        """The logarithm of the probability of these outcomes in one given order."""
        log_success, log_failure = (finite_below(F.logsigmoid(odds)) for odds in (self.logits, -self.logits))
        return successes * log_success + failures * log_failure


class Classes(Chances):
    """Has the chances of classes along the last dimension, which need not come normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _is_binary = False
    _num_events = property(lambda self: self._param.shape[-1])

    def _draw_classes(self, sample_shape: Sequence[int]) -> Tensor:
        count, shape = math.prod(sample_shape), (*sample_shape, *self.batch_shape)
        if not count:
            return self.probs.new_empty(shape, dtype=rushlight.int64)
        return self.probs.reshape(-1, self._num_events).multinomial(count, True).T.reshape(shape)

    def _class_entropy(self) -> Tensor:
        return -(self.probs * finite_below(self.logits)).sum(-1)


class LocationScale(Distribution):
    """A shifted and stretched standard distribution, which a family describes by the four methods that it adds."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    mode = property(attrgetter("loc"))
    _draw_standard: Any
    _standard_log_prob: Any
    _standard_cdf: Any = _unknown("cdf")
    _standard_icdf: Any = _unknown("icdf")

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * self._draw_standard(self.scale.new_empty(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._standard_log_prob(self._z(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._standard_cdf(self._z(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._standard_icdf(value)

    def _z(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (value - self.loc) / self.scale


class Covariances(Distribution):
    """Has a positive-definite matrix in three forms. Its factor is not expanded, so a shared one is worked on once."""

    _forms = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    _unbroadcasted_scale_tril: Any
    scale_tril = lazy_property(lambda self: self._for_batch(self._unbroadcasted_scale_tril))
    precision_matrix = lazy_property(lambda self: self._for_batch(self._unbroadcasted_scale_tril.cholesky_inverse()))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The factor times its transpose."""
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    def _given_form(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        name, matrix = only_one(**dict(zip(self._forms, matrices, strict=True)))
        if matrix.ndim < 2:
            raise ValueError(f"expected {name} with at least two dimensions, got shape {list(matrix.shape)}")
        return name, matrix

    def _set_form(self, name: str, matrix: Tensor) -> None:
        """Validates before expanding, and finds the factor."""
        if self._validate_args:
            self._require(self._forms[name], f"the parameter {name}", matrix)
        vars(self)[name] = self._for_batch(matrix)
        if name == "covariance_matrix":
            matrix = linalg.cholesky(matrix)
        elif name == "precision_matrix":
            # Back to front, Cholesky's method gives `upper @ upper.mT`, whose inverse has a lower factor.
            upper = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1)
            matrix = linalg.solve_triangular(upper.mT, identity(matrix, matrix.shape[-1]), upper=False)
        self._unbroadcasted_scale_tril = matrix

    def _half_log_det(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _whitened_squares(self, columns: Tensor) -> Tensor:
        """The trace of `columns.mT @ precision_matrix @ columns`."""
        return linalg.solve_triangular(self._unbroadcasted_scale_tril, columns, upper=False).square().sum((-2, -1))
