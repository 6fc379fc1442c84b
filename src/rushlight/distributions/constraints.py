"""The sets in which parameters and samples must lie."""

from __future__ import annotations

from collections.abc import Callable

from rushlight import Tensor
from rushlight.declare import ops

_TOLERANCE = 1e-6


class Constraint:
    """A set of events, each of which is the last `event_dim` dimensions of a tensor."""

    event_dim, is_discrete = 0, False

    def check(self, value: Tensor) -> Tensor:
        """Whether each event is in the set."""
        raise NotImplementedError


class _Described(Constraint):
    def __init__(
        self, text: str, test: Callable[[Tensor], Tensor], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self._text, self._test, self.event_dim, self.is_discrete = text, test, event_dim, is_discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._text


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """The whole numbers between the bounds, inclusive."""
    return _Described(
        f"whole numbers from {lower_bound} to {upper_bound}",
        lambda value: (value % 1 == 0) & (value >= lower_bound) & (value <= upper_bound),
        is_discrete=True,
    )


def _is_positive_definite(value: Tensor) -> Tensor:
    is_symmetric = value.isclose(value.mT, atol=_TOLERANCE).all((-2, -1))
    return is_symmetric & (ops.linalg_cholesky_ex(value.detach()).info == 0)


def _is_cholesky_factor(value: Tensor) -> Tensor:
    return (value.tril() == value).all((-2, -1)) & (value.diagonal(0, -2, -1) > 0).all(-1)


real = _Described("real numbers", lambda value: ~value.isnan())
positive = _Described("positive numbers", lambda value: value > 0)
unit_interval = _Described("numbers from 0 to 1", lambda value: (value >= 0) & (value <= 1))
boolean = _Described("0 or 1", lambda value: (value == 0) | (value == 1), is_discrete=True)
real_vector = _Described("real vectors", lambda value: ~value.isnan().any(-1), 1)
simplex = _Described(
    "vectors of probabilities", lambda value: (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < _TOLERANCE), 1
)
positive_definite = _Described("positive definite matrices", _is_positive_definite, 2)
lower_cholesky = _Described("lower triangular matrices with a positive diagonal", _is_cholesky_factor, 2)
