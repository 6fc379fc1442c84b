"""A choice among classes, as a vector."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Classes
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F
from rushlight.operators._lapack import identity


class OneHotCategorical(Classes):
    """Zeros, with a one at the position that `Categorical` would draw."""

    support, has_enumerate_support = constraints.one_hot, True
    mean = property(attrgetter("probs"))
    mode = property(lambda self: F.one_hot(self.probs.argmax(-1), self._num_events).to(self.probs.dtype))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        shape = self._set_chances(probs, logits).shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return F.one_hot(self._draw_classes(sample_shape), self._num_events).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        return logits.gather(-1, value.max(-1, True).indices).squeeze(-1)

    def entropy(self) -> Tensor:
        return self._class_entropy()

    def _events(self) -> Tensor:
        return identity(self._param, self._num_events)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its draws have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
