"""The larger or smaller of two elements, and holding elements within bounds."""

from __future__ import annotations

from rushlight.declare import Scalar, Tensor, composite, maths, ops, pointwise
from rushlight.operators.arithmetic import ALL_FORMS

_UNORDERED = {"complex": "complex numbers have no order"}


def _share(grad: Tensor, tied: Tensor, lost: Tensor) -> Tensor:
    return ops.where(lost, 0, ops.where(tied, grad / 2, grad))


@pointwise(
    forms="function method out",
    dtypes="bool integer float",
    refuses=_UNORDERED,
    grads={
        "input": lambda grad, input, other: _share(grad, input == other, input < other),
        "other": lambda grad, input, other: _share(grad, input == other, other < input),
    },
)
def maximum(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair, or NaN if either is."""
    return maths.maximum(input, other)


@pointwise(
    forms="function method out",
    dtypes="bool integer float",
    refuses=_UNORDERED,
    grads={
        "input": lambda grad, input, other: _share(grad, input == other, input > other),
        "other": lambda grad, input, other: _share(grad, input == other, other > input),
    },
)
def minimum(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair, or NaN if either is."""
    return maths.minimum(input, other)


@composite(name="max.other", forms="function method out", aten=".other", aten_out=".out")
def max_other(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair: `maximum`."""
    return ops.maximum(input, other)


@composite(name="min.other", forms="function method out", aten=".other", aten_out=".out")
def min_other(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair: `minimum`."""
    return ops.minimum(input, other)


@composite(forms="function method out")
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The larger of each pair, ignoring a NaN unless both are."""
    return ops.where((input >= other) | other.isnan(), input, other)


@composite(forms="function method out")
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The smaller of each pair, ignoring a NaN unless both are."""
    return ops.where((input <= other) | other.isnan(), input, other)


@pointwise(
    name="clamp_min.tensor",
    forms=ALL_FORMS,
    dtypes="bool integer float",
    node="ClampMinBackward1",
    aten=".Tensor",
    grads={
        "input": lambda grad, input, min: ops.where(input >= min, grad, 0),
        "min": lambda grad, input, min: ops.where(input < min, grad, 0),
    },
)
def clamp_min_tensor(input: Tensor, min: Tensor) -> Tensor:
    """Raise each element to at least its `min`."""
    return maths.maximum(min, input)


@composite(forms=ALL_FORMS)
def clamp_min(input: Tensor, min: Scalar) -> Tensor:
    """Raise each element to at least `min`."""
    return ops.clamp(input, min)


@pointwise(
    name="clamp_max.tensor",
    forms=ALL_FORMS,
    dtypes="bool integer float",
    node="ClampMaxBackward1",
    aten=".Tensor",
    grads={
        "input": lambda grad, input, max: ops.where(input <= max, grad, 0),
        "max": lambda grad, input, max: ops.where(input > max, grad, 0),
    },
)
def clamp_max_tensor(input: Tensor, max: Tensor) -> Tensor:
    """Lower each element to at most its `max`."""
    return maths.minimum(max, input)


@composite(forms=ALL_FORMS)
def clamp_max(input: Tensor, max: Scalar) -> Tensor:
    """Lower each element to at most `max`."""
    return ops.clamp(input, None, max)


@pointwise(
    name="clamp.tensors",
    forms=ALL_FORMS,
    aliases=("clip",),
    dtypes="integer float",
    aten=".Tensor",
    grads={
        "input": lambda grad, input, min, max: ops.where((input >= min) & (input <= max), grad, 0),
        "min": lambda grad, input, min, max: ops.where((input < min) & (min < max), grad, 0),
        "max": lambda grad, input, min, max: ops.where((input > max) | (max < min), grad, 0),
    },
)
def clamp_tensors(input: Tensor, min: Tensor, max: Tensor) -> Tensor:
    """Hold each element between its `min` and its `max`. Where those cross, `max` wins."""
    return maths.minimum(max, maths.maximum(min, input))


@composite(name="clamp.above", forms=ALL_FORMS, aliases=("clip",), aten=".Tensor")
def clamp_above(input: Tensor, min: Tensor, max: None = None) -> Tensor:
    """Raise each element to at least its `min`."""
    return ops.clamp_min(input, min)


@composite(name="clamp.below", forms=ALL_FORMS, aliases=("clip",), aten=".Tensor")
def clamp_below(input: Tensor, min: None = None, max: Tensor | None = None) -> Tensor:
    """Lower each element to at most its `max`."""
    if max is None:
        raise RuntimeError("expected a min, a max or both")
    return ops.clamp_max(input, max)


def _clamp_grad(grad: Tensor, input: Tensor, min: Scalar | None, max: Scalar | None) -> Tensor:
    inside = input <= max if min is None else input >= min if max is None else (input >= min) & (input <= max)
    return ops.where(inside, grad, 0)


@pointwise(
    forms=ALL_FORMS,
    aliases=("clip",),
    dtypes="integer float",
    weak=("min", "max"),
    node="ClampBackward1",
    grads={"input": _clamp_grad},
)
def clamp(input: Tensor, min: Scalar | None = None, max: Scalar | None = None) -> Tensor:
    """Hold each element between `min` and `max`, either of which may be left out. If they cross, `max` wins."""
    if min is None:
        return maths.minimum(max, input)
    if max is None:
        return maths.maximum(min, input)
    return maths.minimum(max, maths.maximum(min, input))
