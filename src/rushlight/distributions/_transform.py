"""What all transforms share, and those that are made of others. `transforms` is their public home."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Self

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import _unknown
from rushlight.distributions.utils import _sum_rightmost


def widened(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    """The constraint on events of at least `event_dim` dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


def _same(a: Any, b: Any) -> bool:
    return bool(rushlight.as_tensor(a == b).all())


class Transform:
    """A map from `domain` to `codomain`, which a subclass gives as `_call`, and as `_inverse` if it has one.

    With `cache_size=1` the last pair is remembered, so that going back is exact, and possible without an inverse.
    """

    domain: Any
    codomain: Any
    bijective: Any = False
    sign: Any = _unknown("sign")
    inv: Any = property(lambda self: _InverseTransform(self))
    _settings: tuple[str, ...] | None = None  # the attributes that make two of a class equal; if unknown, none are

    def __init__(self, cache_size: int = 0) -> None:
        self._start_cache(cache_size)
        super().__init__()

    def _start_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"expected a cache_size of 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    @property
    def event_dim(self) -> int:
        """How many dimensions an event has, if that is the same on both sides."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("the events differ in rank; ask domain.event_dim or codomain.event_dim")
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same transform with that size of cache."""
        if cache_size == self._cache_size:
            return self
        new = copy.copy(self)
        new._start_cache(cache_size)
        for name in self._settings or ():
            value = getattr(self, name)
            if isinstance(value, Transform):
                setattr(new, name, value.with_cache(cache_size))
            elif isinstance(value, list) and all(isinstance(part, Transform) for part in value):
                setattr(new, name, [part.with_cache(cache_size) for part in value])
        return new

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of how much it stretches volumes about each event `x`, which it takes to `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Any) -> Any:
        """The shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        """The shape of the input for a result of this shape."""
        return shape

    def __eq__(self, other: object) -> bool:
        if self is other or self._settings is None or type(self) is not type(other):
            return self is other
        return all(_same(getattr(self, name), getattr(other, name)) for name in self._settings)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    """It has no cache of its own."""

    _settings = ("_inv",)
    inv = property(attrgetter("_inv"))
    domain, codomain = property(attrgetter("_inv.codomain")), property(attrgetter("_inv.domain"))
    bijective, sign = property(attrgetter("_inv.bijective")), property(attrgetter("_inv.sign"))

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Any) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


def _cached(parts: Iterable[Transform], cache_size: int) -> list[Transform]:
    return [part.with_cache(cache_size) if cache_size else part for part in parts]


def _rank_change(part: Transform) -> int:
    return part.codomain.event_dim - part.domain.event_dim


class ComposeTransform(Transform):
    """The `parts`, one after another."""

    _settings = ("parts",)
    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))
    inv = property(lambda self: ComposeTransform([part.inv for part in reversed(self.parts)]))
    codomain = property(attrgetter("inv.domain"))

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = _cached(parts, cache_size)

    @property
    def domain(self) -> constraints.Constraint:
        """That of the first part, over events that are large enough for all."""
        event_dim = 0
        for part in reversed(self.parts):
            event_dim = max(event_dim - _rank_change(part), part.domain.event_dim)
        return widened(self.parts[0].domain, event_dim) if self.parts else constraints.real

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, event_dim = None, self.domain.event_dim
        for position, part in enumerate(self.parts, 1):
            image = y if position == len(self.parts) else part(x)
            term = _sum_rightmost(part.log_abs_det_jacobian(x, image), event_dim - part.domain.event_dim)
            total, x, event_dim = term if total is None else total + term, image, event_dim + _rank_change(part)
        return rushlight.zeros_like(x) if total is None else total

    def forward_shape(self, shape: Any) -> Any:
        return functools.reduce(lambda shape, part: part.forward_shape(shape), self.parts, shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """`base_transform`, with `reinterpreted_batch_ndims` further dimensions taken as part of each event."""

    _settings = ("base_transform", "reinterpreted_batch_ndims")
    bijective, sign = property(attrgetter("base_transform.bijective")), property(attrgetter("base_transform.sign"))
    domain = property(lambda self: constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims))
    codomain = property(
        lambda self: constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)
    )

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.base_transform,) = _cached([base_transform], cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _call(self, x: Tensor) -> Tensor:
        require_rank(x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        require_rank(y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


def require_rank(shape: Sequence[int], least: int) -> None:
    """Refuses a shape that is too short to hold an event."""
    if len(shape) < least:
        raise ValueError(f"expected at least {least} dimensions, got shape {list(shape)}")


class _SideBySide(Transform):
    """A transform for each piece along `dim`. A subclass says how to cut and to join."""

    bijective = property(lambda self: all(part.bijective for part in self.transforms))
    _cut: Any
    _join: Any

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim

    def _pieces(self, *tensors: Tensor) -> Iterable[tuple[Any, ...]]:
        return zip(self.transforms, *map(self._cut, tensors), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in self._pieces(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in self._pieces(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = max(part.domain.event_dim for part in self.transforms)
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pair), event_dim - part.domain.event_dim)
            for part, *pair in self._pieces(x, y)
        ]
        dim = self.dim % x.ndim
        return self._join(terms, dim) if dim < x.ndim - event_dim else functools.reduce(rushlight.add, terms)


class CatTransform(_SideBySide):
    """A transform for each run, of the given `lengths`, along `dim`."""

    _settings = ("transforms", "dim", "lengths")
    domain = property(lambda self: constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths))
    codomain = property(
        lambda self: constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)
    )
    length = property(lambda self: sum(self.lengths))
    _join = staticmethod(rushlight.cat)

    def __init__(
        self, tseq: Iterable[Transform], dim: int = 0, lengths: Iterable[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)

    def _cut(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.split(self.lengths, self.dim)


class StackTransform(_SideBySide):
    """A transform for each slice along `dim`."""

    _settings = ("transforms", "dim")
    domain = property(lambda self: constraints.stack([part.domain for part in self.transforms], self.dim))
    codomain = property(lambda self: constraints.stack([part.codomain for part in self.transforms], self.dim))
    _join = staticmethod(rushlight.stack)

    def _cut(self, tensor: Tensor) -> Sequence[Tensor]:
        return tensor.unbind(self.dim)
