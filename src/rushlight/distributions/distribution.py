"""What all distributions share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import rushlight
from rushlight import Size, Tensor
from rushlight.distributions.constraints import Constraint


def broadcast_all(*values: Tensor | float) -> Sequence[Tensor]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    like = next((value for value in values if isinstance(value, Tensor)), rushlight.empty(()))
    return rushlight.broadcast_tensors(*(x if isinstance(x, Tensor) else like.new_tensor(x) for x in values))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept far enough from 0 and 1 to have finite logits."""
    margin = rushlight.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def only_one(**choices: Any) -> tuple[str, Any]:
    """The name and the value of the one argument that is not None."""
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"expected exactly one of {', '.join(choices)}, got {len(given)}")
    return given[0]


def _require(constraint: Constraint, name: str, value: Tensor) -> None:
    if not constraint.check(value).all():
        raise ValueError(f"expected {constraint} as {name}, got {value}")


class Distribution:
    """A batch of distributions, of `batch_shape`, over tensors of `event_shape`."""

    arg_constraints: Mapping[str, Constraint] = MappingProxyType({})
    support: Constraint
    has_rsample = False
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._given().items():
                _require(self.arg_constraints[name], name, value)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and samples, unless they are told."""
        Distribution._validate_args = value

    @property
    def stddev(self: Any) -> Tensor:
        """The standard deviation."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, without history."""
        with rushlight.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"samples of {type(self).__name__} cannot be differentiated")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, of each event."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def _given(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor) or value.shape[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(f"expected a tensor whose shape ends in {list(self.event_shape)}, got {value!r}")
        pairs = zip(reversed(value.shape), reversed(self._extended_shape()), strict=False)
        if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(f"expected a shape that fits {list(self._extended_shape())}, got {list(value.shape)}")
        _require(self.support, "the value", value)

    def __repr__(self) -> str:
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in self._given().items())
        return f"{type(self).__name__}({', '.join(shown)})"
