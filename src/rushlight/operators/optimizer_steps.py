"""The updates of SGD and Adam for one parameter, each a single pass over memory.

The plain forms also take hyperparameters that are tensors, so that a step can be differentiated with respect to them.
"""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, kernels, ops, primitive


def descent(param: Tensor, grad: Tensor, weight_decay: Any, maximize: bool) -> Tensor:
    """The gradient to descend along: reversed when maximising, and with the L2 penalty's added."""
    if maximize:
        grad = -grad
    if isinstance(weight_decay, Tensor):
        # The product may save its operand, which the step then overwrites.
        return grad + weight_decay * param.clone()
    return grad.add(param, alpha=weight_decay) if weight_decay else grad


def plain_sgd_step(
    param: Tensor,
    grad: Tensor,
    momentum_buffer: Tensor | None,
    lr: Any,
    momentum: Any,
    dampening: Any,
    weight_decay: Any,
    nesterov: bool,
    maximize: bool,
) -> None:
    """`sgd_step` in ordinary operators."""
    direction = descent(param, grad, weight_decay, maximize)
    if momentum_buffer is not None:
        momentum_buffer.mul_(momentum).add_((1 - dampening) * direction)
        direction = direction + momentum * momentum_buffer if nesterov else momentum_buffer
    param.sub_(lr * direction)


@primitive(forms="", mutates=("param", "momentum_buffer"), decomposition=plain_sgd_step)
def sgd_step(
    param: Tensor,
    grad: Tensor,
    momentum_buffer: Tensor | None,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    maximize: bool,
) -> None:
    """Move `param` against `grad`, by way of `momentum_buffer` if there is one."""
    kernels.sgd_step(param, grad, momentum_buffer, lr, momentum, dampening, weight_decay, nesterov, maximize)


def plain_adam_step(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    max_exp_avg_sq: Tensor | None,
    step: Tensor,
    lr: Any,
    beta1: Any,
    beta2: Any,
    eps: Any,
    weight_decay: Any,
    decoupled: bool,
    maximize: bool,
) -> None:
    """`adam_step` in ordinary operators."""
    count = step.add_(1).item()
    grad = descent(param, grad, 0 if decoupled else weight_decay, maximize)
    if decoupled:
        param.mul_(1 - lr * weight_decay)
    exp_avg.add_((1 - beta1) * (grad - exp_avg))
    scale = exp_avg_sq.mul_(beta2).add_((1 - beta2) * grad * grad)
    if max_exp_avg_sq is not None:
        scale = max_exp_avg_sq.copy_(ops.maximum(max_exp_avg_sq.clone(), scale))
    denominator = scale.sqrt() / (1 - beta2**count) ** 0.5 + eps
    param.sub_(lr / (1 - beta1**count) * exp_avg / denominator)


@primitive(
    forms="", mutates=("param", "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"), decomposition=plain_adam_step
)
def adam_step(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    max_exp_avg_sq: Tensor | None,
    step: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
    maximize: bool,
) -> None:
    """Count one more `step`, take `grad` into the moments, and move `param`. `max_exp_avg_sq` makes it AMSGrad."""
    kernels.adam_step(
        param, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay, decoupled, maximize
    )
