"""What all distributions share: shapes, validation, expansion and printing, all driven by `arg_constraints`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import rushlight
from rushlight import Size, Tensor
from rushlight._core import all_samples
from rushlight.distributions import constraints
from rushlight.distributions.utils import lazy_property

# While we stand in for PyTorch, our classes give the second as their module.
_PACKAGES = ("rushlight.distributions.", "torch.distributions.")


def _unknown(fact: str) -> Any:
    def refuse(self: Distribution) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no {fact}")

    return property(refuse)


class Distribution:
    """A batch of distributions, of `batch_shape`, over tensors of `event_shape`.

    A family keeps each parameter that `arg_constraints` names with the whole batch's shape in front, or in a
    distribution that it is made from. That is all that `expand` needs.
    """

    arg_constraints: Any = _unknown("arg_constraints")
    support: Any = _unknown("support")
    mean: Any = _unknown("mean")
    mode: Any = _unknown("mode")
    variance: Any = _unknown("variance")
    stddev: Any = property(lambda self: self.variance.sqrt())
    batch_shape = property(attrgetter("_batch_shape"))
    event_shape = property(attrgetter("_event_shape"))
    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._declared("arg_constraints") or {}).items():
                if not constraints.is_dependent(constraint) and (name in vars(self) or not self._is_lazy(name)):
                    self._require(constraint, f"the parameter {name}", getattr(self, name))
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and samples, unless they are told."""
        if value not in (True, False):
            raise ValueError(f"expected True or False, got {value!r}")
        Distribution._validate_args = value

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distribution for a larger batch, without copies. A subclass may hand in an instance to be filled."""
        ours = next(base for base in type(self).__mro__ if base.__module__.startswith(_PACKAGES))
        new = self._get_checked_instance(ours, _instance)
        batch, ndim = Size(batch_shape), len(self.batch_shape)
        new._batch_shape = batch
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and name in self.arg_constraints:
                value = value.expand(batch + value.shape[ndim:])
            elif self._is_lazy(name):
                continue
            elif isinstance(value, Distribution):
                value = value.expand(batch + value.batch_shape[ndim:])
            vars(new).setdefault(name, value)
        return new

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, without history."""
        with rushlight.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"samples of {type(self).__name__} cannot be differentiated")

    def sample_n(self, n: int) -> Tensor:
        """The older `sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, of each event."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw up to `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise NotImplementedError(f"{type(self).__name__} has no icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every event, along a new first dimension. Without `expand`, the batch's dimensions have size 1."""
        events = self._events()
        events = events.view(len(events), *(1 for _ in self.batch_shape), *self.event_shape)
        return events.expand(self._extended_shape((-1,))) if expand else events

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def _events(self) -> Tensor:
        raise NotImplementedError(f"the support of {type(self).__name__} cannot be enumerated")

    def _is_lazy(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), lazy_property)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type[Any], _instance: Any = None) -> Any:
        """An instance for `cls.expand` to fill, unless a subclass has state of which that knows nothing."""
        if _instance is None and (cls is Distribution or type(self).__init__ is not cls.__init__):
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, so it needs its own expand")
        return object.__new__(type(self)) if _instance is None else _instance

    def _declared(self, fact: str) -> Any:
        try:
            return getattr(self, fact)
        except NotImplementedError as error:
            warnings.warn(f"{error} to validate with; define it, or pass validate_args=False", stacklevel=3)
            return None

    def _require(self, constraint: constraints.Constraint, name: str, value: Tensor) -> None:
        holds = rushlight.as_tensor(constraint.check(value))
        if not holds.is_meta and not all_samples(holds).all():
            raise ValueError(f"expected {name} of {type(self).__name__} to satisfy {constraint}, got {value}")

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor) or value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(f"expected a tensor whose shape ends in {list(self.event_shape)}, got {value!r}")
        pairs = zip(reversed(value.shape), reversed(self._extended_shape()), strict=False)
        if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(f"expected a shape that fits {list(self._extended_shape())}, got {list(value.shape)}")
        if support := self._declared("support"):
            self._require(support, "a value", value)

    def __repr__(self) -> str:
        given = ((name, vars(self)[name]) for name in self.arg_constraints if name in vars(self))
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in given)
        return f"{type(self).__name__}({', '.join(shown)})"
