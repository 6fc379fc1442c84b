"""Limits on the size of gradients. `foreach` chooses among PyTorch's equivalent implementations; here there is one."""

from __future__ import annotations

from collections.abc import Iterable

import rushlight
from rushlight import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

OneOrMany = Tensor | Iterable[Tensor]


def _listed(tensors: OneOrMany) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: OneOrMany) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def get_total_norm(
    tensors: OneOrMany, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of all the elements of `tensors`, as if they were one vector."""
    order, parts = float(norm_type), _listed(tensors)
    if not parts:
        return rushlight.tensor(0.0)
    norm, device = rushlight.linalg.vector_norm, parts[0].device
    with rushlight.no_grad():
        total = norm(rushlight.stack([norm(part, order).to(device) for part in parts]), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the total norm is {total.item()}, which is not finite")
    return total


def clip_grads_with_norm_(
    parameters: OneOrMany, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale down gradients whose norm is known to be `total_norm`, so that it is at most `max_norm`."""
    with rushlight.no_grad():
        factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        # Reading the factor is free on the CPU, and usually saves a pass over every gradient.
        if factor.device.type != "cpu" or factor.item() != 1:
            for grad in _gradients(parameters):
                grad.mul_(factor.to(grad.device))


def clip_grad_norm_(
    parameters: OneOrMany,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down, all by one factor, to a norm of at most `max_norm`. Returns the norm they had."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: OneOrMany, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of each gradient to within `clip_value` of zero."""
    with rushlight.no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))


clip_grad_norm = clip_grad_norm_
