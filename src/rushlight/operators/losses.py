"""Losses that compare an input with its target element by element, and what all losses share."""

from __future__ import annotations

import math
import warnings

from rushlight.declare import Operand, Tensor, broadcast_shapes, composite, ops, pointwise, primitive
from rushlight.declare.maths import exp, log, log1p, maximum, minimum
from rushlight.operators._precision import in_full_precision

REDUCTIONS = ("mean", "sum", "none")

# Binary cross-entropy keeps its value and its slope finite at 0 and 1.
_LOWEST_LOG = -100.0
_LEAST_VARIANCE = 1e-12


@composite(forms="")
def legacy_reduction(size_average: bool | None, reduce: bool | None) -> str:
    """The `reduction` that the two deprecated flags stand for, with a warning."""
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warnings.warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}", stacklevel=3)
    return reduction


def chosen_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    """The reduction that a loss was asked for, in either spelling."""
    if size_average is not None or reduce is not None:
        return ops.legacy_reduction(size_average, reduce)
    if reduction in REDUCTIONS:
        return reduction
    if reduction != "elementwise_mean":
        raise ValueError(f"expected the reduction 'mean', 'sum' or 'none', got {reduction!r}")
    warnings.warn("the reduction 'elementwise_mean' is deprecated; pass 'mean'", stacklevel=3)
    return "mean"


def reduced(losses: Tensor, reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> Tensor:
    """The mean or the sum of `losses`, or all of them."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def raised_to(input: Tensor, least: float) -> Tensor:
    """`input` clamped from below, with its gradient left as it is."""
    result = input.clone()
    result.detach().clamp_(min=least)
    return result


def _paired(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """`input` and `target` in one shape. Having to broadcast them is usually a mistake, so it draws a warning."""
    if input.shape == target.shape:
        return input, target
    warnings.warn(
        f"the target of shape {list(target.shape)} is broadcast against an input of shape {list(input.shape)}, "
        "which is seldom intended",
        stacklevel=3,
    )
    shape = broadcast_shapes(input.shape, target.shape)
    return input.expand(shape), target.expand(shape)


def _weighted(losses: Tensor, weight: Tensor) -> Tensor:
    if weight.shape != losses.shape:
        raise ValueError(f"expected a weight of the input's shape {list(losses.shape)}, got {list(weight.shape)}")
    return losses * weight


def _reduced_by_weight(losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    losses = _weighted(losses, weight)
    return losses.sum() / weight.sum() if reduction == "mean" else reduced(losses, reduction)


# Regression.


@pointwise(forms="", dtypes="float")
def squared_error(input: Tensor, target: Tensor) -> Tensor:
    """The square of the difference."""
    return (input - target) * (input - target)


@pointwise(
    forms="",
    dtypes="float",
    grads={
        "factor": lambda grad, input, target, scale: ops.scaled_error(grad, input, target, scale),
        "input": lambda grad, factor, scale: grad * factor * scale,
        "target": lambda grad, factor, scale: grad * factor * -scale,
    },
)
def scaled_error(factor: Tensor, input: Tensor, target: Tensor, scale: float) -> Tensor:
    """The difference, times two factors."""
    return (input - target) * scale * factor


def _squared_error_grad(grad: Tensor, input: Tensor, target: Tensor, reduction: str) -> Tensor:
    return ops.scaled_error(grad, input, target, 2 / (input.numel() or 1) if reduction == "mean" else 2.0)


@primitive(
    forms="",
    node="MseLossBackward0",
    grads={
        "input": _squared_error_grad,
        "target": lambda grad, input, target, reduction: _squared_error_grad(grad, target, input, reduction),
    },
)
def reduced_squared_error(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    """`mse_loss` of two tensors of one shape, as a single step of the graph."""
    return reduced(ops.squared_error(input, target), reduction)


def _unweighted_in_float32(weight: Tensor | None) -> str:
    return "float32" if weight is None else "keep"


@composite(forms="functional", autocast=_unweighted_in_float32)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With a `weight` for each element, the mean is the weighted one."""
    input, target = _paired(input, target)
    reduction = chosen_reduction(reduction, size_average, reduce)
    if weight is None:
        return ops.reduced_squared_error(input, target, reduction)
    return _reduced_by_weight(ops.reduced_squared_error(input, target, "none"), weight, reduction)


@composite(forms="functional", autocast=_unweighted_in_float32)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With a `weight` for each element, the mean is the weighted one."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    input, target = _paired(input, target)
    losses = (input - target).abs()
    return reduced(losses, reduction) if weight is None else _reduced_by_weight(losses, weight, reduction)


def _huber_curvature(grad: Tensor, factor: Tensor, input: Tensor, target: Tensor, delta: float, scale: float) -> Tensor:
    return (grad * factor * scale).masked_fill((input - target).abs() >= delta, 0)


@pointwise(
    forms="",
    dtypes="float",
    grads={
        "factor": lambda grad, input, target, delta, scale: ops.huber_slope(grad, input, target, delta, scale),
        "input": _huber_curvature,
        "target": lambda grad, factor, input, target, delta, scale: _huber_curvature(
            grad, factor, input, target, delta, -scale
        ),
    },
)
def huber_slope(factor: Tensor, input: Tensor, target: Tensor, delta: float, scale: float) -> Tensor:
    """The difference, kept within `delta` of zero, times two factors."""
    return minimum(maximum(input - target, -delta), delta) * scale * factor


@pointwise(
    forms="",
    dtypes="float",
    node="HuberLossBackward0",
    grads={
        "input": lambda grad, input, target, delta, scale: ops.huber_slope(grad, input, target, delta, scale),
        "target": lambda grad, input, target, delta, scale: ops.huber_slope(grad, target, input, delta, scale),
    },
)
def huber_error(input: Tensor, target: Tensor, delta: float, scale: float) -> Tensor:
    """Half the squared difference, continued as a straight line beyond `delta`, times `scale`."""
    gap = abs(input - target)
    slope = gap if gap < delta else delta
    return slope * scale * (gap - 0.5 * slope)


@composite(forms="functional", autocast="float32")
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, with its corner rounded by a parabola within `beta` of zero."""
    if beta < 0:
        raise RuntimeError(f"expected a beta of at least 0, got {beta}")
    input, target = _paired(input, target)
    losses = ops.huber_error(input, target, beta, 1 / beta) if beta else (input - target).abs()
    return reduced(losses, reduction, size_average, reduce)


@composite(forms="functional", autocast="float32")
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference, continued as a straight line beyond `delta`."""
    if not delta > 0:
        raise RuntimeError(f"expected a positive delta, got {delta}")
    losses = ops.huber_error(*_paired(input, target), delta, 1.0)
    if input.is_floating_point():
        losses = losses.to(input.dtype)
    return reduced(losses if weight is None else _weighted(losses, weight), reduction)


# Likelihoods.


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"expected a target of the input's shape {list(input.shape)}, got {list(target.shape)}")


def _spread(weight: Tensor, input: Tensor) -> Tensor:
    """A `weight` that is known not to enlarge the result."""
    if broadcast_shapes(weight.shape, input.shape) != input.shape:
        raise RuntimeError(f"expected weights that broadcast to shape {list(input.shape)}, got {list(weight.shape)}")
    return weight


def _probability_grad(grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
    wide = in_full_precision(input)
    return grad * (wide - target) / (wide * (1 - wide)).clamp(min=_LEAST_VARIANCE)


@pointwise(
    forms="",
    dtypes="float",
    node="BinaryCrossEntropyBackward0",
    grads={"input": _probability_grad, "target": lambda grad, input: grad * ((-input).log1p() - input.log())},
)
def probability_entropy(input: Tensor, target: Tensor) -> Tensor:
    """The cross-entropy of two probabilities, and NaN for anything else: raising here would keep the loop scalar."""
    loss = (target - 1) * maximum(log1p(-input), _LOWEST_LOG) - target * maximum(log(input), _LOWEST_LOG)
    return loss + (0 if target * (1 - target) >= 0 else math.nan)


@composite(forms="functional", autocast="float32")
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of the probabilities `input` against those of `target`. Logarithms stop at -100."""
    _check_same_shape(input, target)
    if target.dtype is not input.dtype:
        raise RuntimeError(f"expected a target of the input's dtype {input.dtype}, got {target.dtype}")
    losses = ops.probability_entropy(input, target)
    if not losses.is_meta and losses.detach().sum().isnan():
        raise RuntimeError("expected every element of the input and the target to lie between 0 and 1")
    if weight is not None:
        losses = (losses * _spread(weight, input)).to(input.dtype)
    return reduced(losses, reduction, size_average, reduce)


def _logit_grad(grad: Tensor, input: Tensor, target: Tensor, pos_weight: Tensor | float) -> Tensor:
    if isinstance(pos_weight, Tensor):
        return grad * ((1 - target) * input.sigmoid() - pos_weight * target * (-input).sigmoid())
    return grad * (input.sigmoid() - target)


def _logit_target_grad(grad: Tensor, input: Tensor, pos_weight: Tensor | float) -> Tensor:
    return grad * ((1 - pos_weight) * ops.logsigmoid(input) - input)


@pointwise(
    forms="",
    dtypes="float",
    node="BinaryCrossEntropyWithLogitsBackward0",
    grads={
        "input": _logit_grad,
        "target": _logit_target_grad,
        "pos_weight": lambda grad, input, target: -grad * target * ops.logsigmoid(input),
    },
)
def logit_entropy(input: Tensor, target: Tensor, pos_weight: Operand) -> Tensor:
    """The cross-entropy of a logit against a probability. `pos_weight` is a tensor or 1."""
    tail = log1p(exp(-abs(input)))
    return (1 - target) * (maximum(input, 0) + tail) + pos_weight * target * (maximum(-input, 0) + tail)


@composite(forms="functional", autocast="float32")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, accurate at any size. `pos_weight` scales the positive part."""
    _check_same_shape(input, target)
    if not target.is_floating_point():
        raise RuntimeError(f"expected a floating-point target, got {target.dtype}")
    losses = ops.logit_entropy(input, target, 1 if pos_weight is None else _spread(pos_weight, input))
    if weight is not None:
        losses = losses * _spread(weight, input)
    return reduced(losses.to(target.dtype), reduction, size_average, reduce)


@composite(forms="functional", autocast="float32")
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The terms of the Kullback-Leibler divergence of the log-probabilities `input` from `target`.

    The reduction "batchmean" gives the divergence itself, averaged over the first dimension.
    """
    if size_average is not None or reduce is not None:
        reduction = ops.legacy_reduction(size_average, reduce)
    elif reduction == "mean":
        warnings.warn("reduction='mean' averages over classes too; 'batchmean' gives the divergence", stacklevel=2)
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"expected floating-point tensors, got {input.dtype} and {target.dtype}")
    losses = target.exp() * (target - input) if log_target else ops.xlogy(target, target) - target * input
    if reduction == "batchmean":
        return losses.sum() / input.shape[0] if input.ndim else losses.sum()
    return reduced(losses, reduction)


@composite(forms="functional", autocast="float32")
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of the counts `target` at the rates `input`; `full` adds Stirling's log-factorial."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        small = target <= 1
        counts = target.masked_fill(small, 1)
        stirling = counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()
        losses = losses + stirling.masked_fill(small, 0)
    return reduced(losses, reduction, size_average, reduce)


def _variance_for(input: Tensor, var: Tensor) -> Tensor:
    """`var` ready to broadcast: it may lack the last dimension, or be shared along any one."""
    if var.shape == input.shape:
        return var
    if var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    if var.ndim != input.ndim or [own for own, size in zip(var.shape, input.shape, strict=True) if own != size] != [1]:
        raise ValueError(
            f"expected a var of shape {list(input.shape)}, or shared along one dimension, got {list(var.shape)}"
        )
    return var


@composite(forms="functional")
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Operand, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """Minus the log-likelihood of `target` under normal distributions; `full` includes the constant term."""
    variance = _variance_for(input, var) if isinstance(var, Tensor) else input.new_full((), var)
    if not variance.is_meta and (variance < 0).any():
        raise ValueError("expected variances of at least 0, got a negative one")
    variance = raised_to(variance, eps)
    losses = 0.5 * (variance.log() + (input - target).square() / variance)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
