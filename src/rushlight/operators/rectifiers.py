"""Activations that are made of straight pieces, or nearly."""

from __future__ import annotations

from rushlight.declare import Operand, Scalar, Tensor, composite, float64, ops, pointwise
from rushlight.declare.maths import element, maximum, minimum
from rushlight.operators.rounding import largest_finite

_FUNCTIONAL = "functional inplace_flag"


def _no_slope(grad: Tensor) -> Tensor:
    return ops.zeros_like(grad)


@pointwise(
    forms="function method inplace inplace_function functional inplace_flag",
    dtypes="integer float",
    refuses={"bool": "expected numbers, got bools"},
    grads={"input": lambda grad, result: ops.threshold_backward(grad, result, 0)},
)
def relu(input: Tensor) -> Tensor:
    """Negative elements become zero."""
    return element(0 if input < 0 else input)


@pointwise(
    forms="function inplace_function functional inplace_flag",
    dtypes="integer float",
    grads={"input": lambda grad, input, threshold: ops.threshold_backward(grad, input, threshold)},
)
def threshold(input: Tensor, threshold: Scalar, value: Scalar) -> Tensor:
    """Elements at or below `threshold` become `value`."""
    return value if input <= threshold else input


@pointwise(
    forms="",
    dtypes="float",
    aten=".default",
    grads={
        "upstream": lambda grad, input, threshold: ops.threshold_backward(grad, input, threshold),
        "input": _no_slope,
    },
)
def threshold_backward(upstream: Tensor, input: Tensor, threshold: Scalar) -> Tensor:
    """The gradient that passes where `input` is above `threshold`."""
    return element(0 if input <= threshold else upstream)


@pointwise(
    forms="functional inplace_flag inplace_function",
    dtypes="float",
    grads={"input": lambda grad, input, negative_slope: ops.leak(grad, input, negative_slope)},
)
def leaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Negative elements are multiplied by `negative_slope`."""
    return input if input > 0 else input * negative_slope


@pointwise(
    forms="",
    dtypes="float",
    node="PreluKernelBackward0",
    grads={
        "values": lambda grad, input, slope: ops.leak(grad, input, slope),
        "input": _no_slope,
        "slope": lambda grad, values, input: ops.where(input > 0, 0, grad * values),
    },
)
def leak(values: Tensor, input: Tensor, slope: Operand) -> Tensor:
    """`values`, multiplied by `slope` where `input` is not positive: a leaky rectifier, and also its gradient."""
    return values if input > 0 else values * slope


@composite(forms="function method functional", autocast="lower")
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with slopes that can be learnt: one in all, or one for each channel."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.dtype is not input.dtype or weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"expected 1 or {channels} slopes of {input.dtype}, got {weight.dtype} of shape {list(weight.shape)}"
        )
    slopes = weight.reshape(-1, *[1] * (input.ndim - 2)) if input.ndim else weight.reshape(())
    return ops.leak(input, input.detach(), slopes)


@composite(forms="function inplace_function functional inplace_flag")
def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    """`leaky_relu` with each slope drawn from between `lower` and `upper` in training, and otherwise their mean."""
    if lower > upper:
        raise RuntimeError(f"expected lower to be at most upper, got {lower} and {upper}")
    if not training:
        return ops.leaky_relu(input, (lower + upper) / 2)
    # Only the elements that need a slope draw one, as in PyTorch's stream.
    leaking = input <= 0
    drawn = input.new_empty(0 if input.is_meta else int(leaking.sum()), dtype=float64).uniform_(lower, upper)
    return input * ops.ones_like(input).masked_scatter(leaking, drawn.to(input.dtype))


@pointwise(
    forms="functional inplace_flag inplace_function",
    dtypes="integer float",
    grads={"input": lambda grad, input, min_val, max_val: ops.hardtanh_backward(grad, input, min_val, max_val)},
)
def hardtanh(input: Tensor, min_val: Scalar = -1.0, max_val: Scalar = 1.0) -> Tensor:
    """Hold each element between `min_val` and `max_val`. Unlike `clamp`, it has no gradient at the bounds."""
    if min_val > max_val:
        raise ValueError("expected min_val to be at most max_val")
    return minimum(max_val, maximum(min_val, input))


@pointwise(
    forms="",
    dtypes="float",
    aten=".default",
    grads={
        "upstream": lambda grad, input, low, high: ops.hardtanh_backward(grad, input, low, high),
        "input": _no_slope,
    },
)
def hardtanh_backward(upstream: Tensor, input: Tensor, low: Scalar, high: Scalar) -> Tensor:
    """The gradient that passes where `input` is strictly between the bounds."""
    return element(0 if input <= low or input >= high else upstream)


@pointwise(
    forms=_FUNCTIONAL,
    dtypes="integer float",
    node="HardtanhBackward0",
    grads={"input": lambda grad, input: ops.hardtanh_backward(grad, input, 0, 6)},
)
def relu6(input: Tensor) -> Tensor:
    """Hold each element between 0 and 6."""
    return minimum(6, maximum(0, input))


@pointwise(
    forms=_FUNCTIONAL, dtypes="float", grads={"input": lambda grad, input: ops.hardsigmoid_backward(grad, input)}
)
def hardsigmoid(input: Tensor) -> Tensor:
    """`relu6(input + 3) / 6`: a straight rise from 0 to 1 between -3 and 3."""
    return minimum(6, maximum(0, input + 3)) / 6


@pointwise(forms="", dtypes="float", grads={"upstream": lambda grad, input: ops.hardsigmoid_backward(grad, input)})
def hardsigmoid_backward(upstream: Tensor, input: Tensor) -> Tensor:
    """The gradient that passes through `hardsigmoid`."""
    return element(upstream / 6 if abs(input) < 3 else 0)


@pointwise(forms=_FUNCTIONAL, dtypes="float", grads={"input": lambda grad, input: ops.hardswish_backward(grad, input)})
def hardswish(input: Tensor) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return input * minimum(6, maximum(0, input + 3)) / 6


@pointwise(
    forms="",
    dtypes="float",
    aten=".default",
    grads={
        "upstream": lambda grad, input: ops.hardswish_backward(grad, input),
        "input": lambda grad, upstream, input: ops.where(input.abs() < 3, grad * upstream / 3, 0),
    },
)
def hardswish_backward(upstream: Tensor, input: Tensor) -> Tensor:
    """The gradient that passes through `hardswish`."""
    return element(0 if input <= -3 else upstream * (input / 3 + 0.5) if input < 3 else upstream)


@composite(forms="function method functional out")
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Elements within `lambd` of zero become zero."""
    return ops.where(input.abs() <= lambd, 0, input)


@composite(forms="functional out")
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Each element moves `lambd` towards zero, and stops there."""
    if not 0 <= lambd <= largest_finite(input.dtype):
        raise RuntimeError(f"expected a lambd of at least zero that {input.dtype} can hold, got {lambd}")
    return input - input.clamp(-lambd, lambd)
