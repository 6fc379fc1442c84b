"""The transform from unconstrained values into each constraint's set.

`biject_to` gives a bijection with a Jacobian, as sampling needs. `transform_to` gives one that suits optimisation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Number
from typing import Any

from rushlight.distributions import constraints
from rushlight.distributions._transform import (
    CatTransform,
    ComposeTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    identity_transform,
)
from rushlight.distributions.transforms import (
    AffineTransform,
    CorrCholeskyTransform,
    ExpTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StickBreakingTransform,
)


class ConstraintRegistry:
    """Maps each kind of constraint to a function that makes a transform from one of that kind."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """Enters `factory` for a constraint's class, or for that of a constraint. Without it, this is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"expected a constraint or the class of one, got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {type(constraint).__name__}")
        return self._registry[type(constraint)](constraint)


def _from_bound(bound: Any, direction: int) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(bound, direction)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if isinstance(low, Number) and isinstance(high, Number) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _registry_with(own: dict[Any, Callable[[Any], Transform]]) -> ConstraintRegistry:
    registry = ConstraintRegistry()
    shared: dict[Any, Callable[[Any], Transform]] = {
        constraints.real: lambda _: identity_transform,
        constraints.greater_than: lambda c: _from_bound(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _from_bound(c.lower_bound, 1),
        constraints.less_than: lambda c: _from_bound(c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda _: CorrCholeskyTransform(),
        constraints.independent: lambda c: IndependentTransform(
            registry(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: CatTransform(map(registry, c.cseq), c.dim, c.lengths),
        constraints.stack: lambda c: StackTransform(map(registry, c.cseq), c.dim),
    }
    for constraint, factory in (shared | own).items():
        registry.register(constraint, factory)
    return registry


biject_to = _registry_with({constraints.simplex: lambda _: StickBreakingTransform()})
transform_to = _registry_with(
    {
        constraints.simplex: lambda _: SoftmaxTransform(),
        constraints.lower_cholesky: lambda _: LowerCholeskyTransform(),
        constraints.positive_definite: lambda _: PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda _: PositiveDefiniteTransform(),
    }
)
