"""The distribution of a choice among classes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._parameters import Classes


class Categorical(Classes):
    """An index along the last dimension of `probs` or of `logits`, which need not be normalised."""

    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self._num_events - 1), is_discrete=True, event_dim=0
    )
    has_enumerate_support = True
    mean = variance = property(lambda self: self._param.new_full(self.batch_shape, math.nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._set_chances(probs, logits).shape[:-1], (), validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw_classes(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = rushlight.broadcast_shapes(value.shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return self._class_entropy()

    def _events(self) -> Tensor:
        return rushlight.arange(self._num_events, device=self._param.device)
