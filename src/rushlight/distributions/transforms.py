"""Maps between sets of values, with their inverses and the determinants of their Jacobians."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import rushlight
from rushlight import Size, Tensor, linalg
from rushlight.distributions import constraints
from rushlight.distributions._transform import (
    CatTransform,
    ComposeTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    identity_transform,
    require_rank,
    widened,
)
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    triangle_side,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)
from rushlight.nn import functional as F
from rushlight.operators._lapack import identity

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]
_REAL_MATRIX = constraints.independent(constraints.real, 2)


def _strict_sigmoid(x: Tensor) -> Tensor:
    limits = rushlight.finfo(x.dtype)
    return x.sigmoid().clamp(limits.tiny, 1 - limits.eps)


class _Rising(Transform):
    """An increasing function of each element, from the real line."""

    domain, bijective, sign = constraints.real, True, 1
    _settings: tuple[str, ...] = ()


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """The logistic function, kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _strict_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        limits = rushlight.finfo(y.dtype)
        return y.clamp(limits.tiny, 1 - limits.eps).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class TanhTransform(_Rising):
    """`tanh(x)`. Give it a cache, since the inverse is infinite where this rounds to 1."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (x + F.logsigmoid(-2 * x) + math.log(2))


class CumulativeDistributionTransform(_Rising):
    """The `cdf` of a distribution."""

    domain, codomain = property(attrgetter("distribution.support")), constraints.unit_interval
    _settings = ("distribution",)

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class AbsTransform(Transform):
    """`abs(x)`."""

    domain, codomain, _settings = constraints.real, constraints.positive, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(Transform):
    """A bijection of each element, with settings that may be tensors."""

    bijective = True
    _settings: tuple[str, ...]

    def forward_shape(self, shape: Any) -> Size:
        return rushlight.broadcast_shapes(
            shape, *(getattr(getattr(self, name), "shape", ()) for name in self._settings)
        )

    def inverse_shape(self, shape: Any) -> Size:
        return self.forward_shape(shape)


class PowerTransform(_Broadcasting):
    """`x ** exponent`."""

    domain = codomain = constraints.positive
    sign, _settings = property(lambda self: self.exponent.sign()), ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Broadcasting):
    """`loc + scale * x`, on events of `event_dim` dimensions."""

    domain = codomain = property(lambda self: widened(constraints.real, self._event_dim))
    _settings = ("loc", "scale", "_event_dim")

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Any:
        """That of the scale."""
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        each = self.scale.abs().log() if isinstance(self.scale, Tensor) else x.new_tensor(math.log(abs(self.scale)))
        return _sum_rightmost(each.expand(self.forward_shape(x.shape)), self._event_dim)


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective, _settings = True, ("in_shape", "out_shape")
    domain = property(lambda self: constraints.independent(constraints.real, len(self.in_shape)))
    codomain = property(lambda self: constraints.independent(constraints.real, len(self.out_shape)))

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"expected shapes of as many elements, got {list(in_shape)} and {list(out_shape)}")

    @staticmethod
    def _batch_of(shape: Any, event: Size) -> Size:
        cut = len(shape) - len(event)
        if cut < 0 or tuple(shape[cut:]) != event:
            raise ValueError(f"expected a shape that ends in {list(event)}, got {list(shape)}")
        return Size(shape[:cut])

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch_of(x.shape, self.in_shape))

    def forward_shape(self, shape: Any) -> Any:
        return self._batch_of(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Any) -> Any:
        return self._batch_of(shape, self.out_shape) + self.in_shape


class _OntoSimplex(Transform):
    """From vectors to proportions, of which there are `_growth` more."""

    domain, codomain, _settings = constraints.real_vector, constraints.simplex, ()
    _growth = 0

    def forward_shape(self, shape: Any) -> Any:
        require_rank(shape, 1)
        return Size((*shape[:-1], shape[-1] + self._growth))

    def inverse_shape(self, shape: Any) -> Any:
        require_rank(shape, 1)
        return Size((*shape[:-1], shape[-1] - self._growth))


class SoftmaxTransform(_OntoSimplex):
    """The softmax of each vector. It is no bijection, and suits optimisation better than sampling."""

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


def _remainders(kept: Tensor) -> Tensor:
    """What is left of a stick before each break, and after the last."""
    return F.pad(kept.cumprod(-1), (1, 0), value=1)


class StickBreakingTransform(_OntoSimplex):
    """Each element is the log-odds of the share that breaks off what is left of a stick. Zeros give equal pieces."""

    bijective, _growth = True, 1

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        return rushlight.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = _strict_sigmoid(x - self._offsets(x))
        return F.pad(shares, (0, 1), value=1) * _remainders(1 - shares)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        rest = (1 - pieces.cumsum(-1)).clamp(min=rushlight.finfo(y.dtype).tiny)
        return pieces.log() - rest.log() + self._offsets(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(self._offsets(x) - x) + y[..., :-1].log()).sum(-1)


class CorrCholeskyTransform(Transform):
    """From a vector to the Cholesky factor of a correlation matrix: each row breaks a squared length of 1."""

    domain, codomain, bijective, _settings = constraints.real_vector, constraints.corr_cholesky, True, ()

    def _call(self, x: Tensor) -> Tensor:
        limit = 1 - rushlight.finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(-limit, limit), -1)
        return (shares + identity(x, shares.shape[-1])) * _remainders((1 - shares.square()).sqrt())[..., :-1]

    @staticmethod
    def _unbroken(y: Tensor) -> Tensor:
        """The squared length that is left for each element below the diagonal."""
        return tril_matrix_to_vec(F.pad(1 - y.square().cumsum(-1), (1, -1), value=1), -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._unbroken(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._unbroken(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        require_rank(shape, 1)
        size = triangle_side(shape[-1]) + 1
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: Any) -> Any:
        if len(shape) < 2 or shape[-2] != shape[-1]:
            raise ValueError(f"expected square matrices, got shape {list(shape)}")
        return Size((*shape[:-2], math.comb(shape[-1], 2)))


class LowerCholeskyTransform(Transform):
    """The lower triangle of a matrix, with the exponential of its diagonal."""

    domain, codomain, _settings = _REAL_MATRIX, constraints.lower_cholesky, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain, codomain, _settings = _REAL_MATRIX, constraints.positive_definite, ()

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))
