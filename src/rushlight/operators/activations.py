"""Smooth activations. Those that training leans on have a formula for their gradient too."""

from __future__ import annotations

import math
from typing import Literal

from rushlight.declare import Tensor, composite, maths, ops, pointwise, wrap_dim
from rushlight.declare.maths import conj, exp, expm1, log, log1p, minimum, normal_cdf
from rushlight.operators.arithmetic import ALL_FORMS

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The approximate GELU is `x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x ** 3)`.
GELU_LINEAR = math.sqrt(8 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


@pointwise(
    forms="function method inplace inplace_function out functional",
    aliases=("special.expit",),
    promote="float",
    grads={"input": lambda grad, result: ops.sigmoid_backward(grad, result)},
)
def sigmoid(input: Tensor) -> Tensor:
    """The logistic function, `1 / (1 + exp(-input))`."""
    return maths.sigmoid(input)


@pointwise(
    forms="",
    dtypes="float complex",
    aten=".default",
    grads={
        "upstream": lambda grad, value: ops.sigmoid_backward(grad, value.conj()),
        "value": lambda grad, upstream, value: grad.conj() * upstream * (1 - 2 * value.conj()),
    },
)
def sigmoid_backward(upstream: Tensor, value: Tensor) -> Tensor:
    """The gradient that passes through `sigmoid` where it gave `value`."""
    return upstream * conj((1 - value) * value)


def _logit_grad(grad: Tensor, input: Tensor, eps: float | None) -> Tensor:
    margin, outside = (0, math.nan) if eps is None else (eps, 0)
    return ops.where((input < margin) | (input > 1 - margin), outside, grad / (input * (1 - input)))


@pointwise(
    forms=ALL_FORMS,
    aliases=("special.logit",),
    promote="float",
    dtypes="float",
    grads={"input": _logit_grad},
)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`, after moving each element at least `eps` inside the interval from 0 to 1."""
    if eps is None:
        return log(input / (1 - input))
    held = eps if input < eps else minimum(input, 1 - eps)
    return log(held / (1 - held))


@pointwise(
    forms="functional out",
    dtypes="float",
    node="LogSigmoidBackward0",
    aten="log_sigmoid",
    grads={"input": lambda grad, input: ops.softplus_backward(grad, input, -1, math.inf)},
)
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, without underflow."""
    return minimum(input, 0) - log1p(exp(-abs(input)))


@pointwise(
    forms="functional out",
    dtypes="float",
    aten_call=lambda input, approximate: ((input,), {} if approximate == "none" else {"approximate": approximate}),
    grads={"input": lambda grad, input, approximate: ops.gelu_backward(grad, input, approximate)},
)
def gelu(input: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`input` times the chance that a standard normal number is below it, exactly or by the `"tanh"` approximation."""
    if approximate == "tanh":
        return input * maths.sigmoid(input * (GELU_LINEAR + GELU_CUBIC * input * input))
    return input * normal_cdf(input)


def _gelu_curvature(input: Tensor, approximate: str) -> Tensor:
    squared = input * input
    if approximate == "none":
        return NORMAL_PEAK * (-0.5 * squared).exp() * (2 - squared)
    gate = (input * (GELU_LINEAR + GELU_CUBIC * squared)).sigmoid()
    rate = GELU_LINEAR + 3 * GELU_CUBIC * squared
    return gate * (1 - gate) * (2 * rate + 6 * GELU_CUBIC * squared + input * rate * rate * (1 - 2 * gate))


@pointwise(
    forms="",
    dtypes="float",
    aten=".default",
    aten_call=lambda grad, input, approximate: ((grad, input), {"approximate": approximate}),
    grads={
        "upstream": lambda grad, input, approximate: ops.gelu_backward(grad, input, approximate),
        "input": lambda grad, upstream, input, approximate: grad * upstream * _gelu_curvature(input, approximate),
    },
)
def gelu_backward(upstream: Tensor, input: Tensor, approximate: Literal["none", "tanh"]) -> Tensor:
    """The gradient that passes through `gelu`."""
    if approximate == "tanh":
        gate = maths.sigmoid(input * (GELU_LINEAR + GELU_CUBIC * input * input))
        return upstream * (gate + input * gate * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * input * input))
    return upstream * (normal_cdf(input) + NORMAL_PEAK * input * exp(-0.5 * input * input))


@pointwise(
    forms="functional inplace_flag",
    dtypes="float complex",
    grads={"input": lambda grad, input: ops.silu_backward(grad, input)},
)
def silu(input: Tensor) -> Tensor:
    """`input * sigmoid(input)`."""
    return input / (1 + exp(-input))


def _silu_curvature(input: Tensor) -> Tensor:
    gate = input.sigmoid()
    return gate * (1 - gate) * (2 + input * (1 - 2 * gate))


@pointwise(
    forms="",
    dtypes="float",
    aten=".default",
    grads={
        "upstream": lambda grad, input: ops.silu_backward(grad, input),
        "input": lambda grad, upstream, input: grad * upstream * _silu_curvature(input),
    },
)
def silu_backward(upstream: Tensor, input: Tensor) -> Tensor:
    """The gradient that passes through `silu`."""
    gate = maths.sigmoid(input)
    return upstream * gate * (1 + input * (1 - gate))


def _mish_grad(grad: Tensor, input: Tensor) -> Tensor:
    gate = ops.softplus(input).tanh()
    return grad * gate.addcmul(input, ops.tanh_backward(input.sigmoid(), gate))


@pointwise(forms="functional inplace_flag", dtypes="float", grads={"input": _mish_grad})
def mish(input: Tensor) -> Tensor:
    """`input * tanh(softplus(input))`."""
    rise = exp(input)
    grown = rise * (rise + 2)  # expm1(2 * softplus(input))
    return input if input > 20 else input * (grown / (grown + 2))


def _softplus_curvature(input: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = input * beta
    return ops.where(scaled > threshold, 0, beta * scaled.sigmoid() * (-scaled).sigmoid())


@pointwise(
    forms="",
    dtypes="float",
    grads={
        "upstream": lambda grad, input, beta, threshold: ops.softplus_backward(grad, input, beta, threshold),
        "input": lambda grad, upstream, input, beta, threshold: (
            grad * upstream * _softplus_curvature(input, beta, threshold)
        ),
    },
)
def softplus_backward(upstream: Tensor, input: Tensor, beta: float, threshold: float) -> Tensor:
    """The gradient that passes through `softplus`."""
    scaled = input * beta
    return upstream if scaled > threshold else upstream * maths.sigmoid(scaled)


@pointwise(
    forms="functional out",
    dtypes="float",
    autocast_cuda="float32",
    grads={"input": lambda grad, input, beta, threshold: ops.softplus_backward(grad, input, beta, threshold)},
)
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input` is above `threshold`."""
    scaled = input * beta
    return input if scaled > threshold else log1p(exp(scaled)) / beta


@pointwise(
    forms="functional inplace_flag inplace_function",
    dtypes="float",
    grads={"input": lambda grad, input, alpha: ops.elu_backward(grad, input, 1, alpha, 1)},
)
def elu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Negative elements become `alpha * expm1(input)`."""
    return input if input > 0 else alpha * expm1(input)


@pointwise(
    forms="function inplace_function functional inplace_flag",
    dtypes="float",
    node="EluBackward0",
    grads={"input": lambda grad, input: ops.elu_backward(grad, input, SELU_SCALE, SELU_SCALE * SELU_ALPHA, 1)},
)
def selu(input: Tensor) -> Tensor:
    """`elu`, scaled so that standard normal inputs give a mean of 0 and a variance of 1."""
    return SELU_SCALE * (input if input > 0 else SELU_ALPHA * expm1(input))


@pointwise(
    forms="function inplace_function functional inplace_flag",
    dtypes="float",
    grads={"input": lambda grad, input, alpha: ops.elu_backward(grad, input, 1, 1, 1 / alpha)},
)
def celu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Negative elements become `alpha * expm1(input / alpha)`, so the slope is continuous."""
    if alpha == 0:
        raise RuntimeError("ZeroDivisionError: alpha must not be zero")
    return input if input > 0 else alpha * expm1(input / alpha)


@pointwise(
    forms="",
    dtypes="float",
    grads={
        "upstream": lambda grad, input, right, left, rate: ops.elu_backward(grad, input, right, left, rate),
        "input": lambda grad, upstream, input, left, rate: ops.elu_backward(
            grad * upstream, input, 0, left * rate, rate
        ),
    },
)
def elu_backward(upstream: Tensor, input: Tensor, right: float, left: float, rate: float) -> Tensor:
    """The gradient through a slope of `right` above zero and of `left * exp(rate * input)` elsewhere."""
    return upstream * (right if input > 0 else left * exp(rate * input))


@composite(forms="functional", aten=".default")
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `input` along `dim`, times the `sigmoid` of the second."""
    if not input.ndim or input.shape[wrap_dim(dim, input.ndim)] % 2:
        raise RuntimeError(f"expected an even size in dimension {dim}, got shape {list(input.shape)}")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


@composite(forms="functional")
def softsign(input: Tensor) -> Tensor:
    """`input / (1 + abs(input))`."""
    return input / (1 + input.abs())


@composite(forms="functional")
def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    return input - input.tanh()
