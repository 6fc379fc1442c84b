"""The Muon optimizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, require

_RATE_FACTORS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: max(1, rows / columns) ** 0.5,
    "match_rms_adamw": lambda rows, columns: 0.2 * max(rows, columns) ** 0.5,
}


def _orthogonalised(matrix: Tensor, group: Group) -> Tensor:
    """`matrix` with its singular values driven towards 1 by a quintic Newton-Schulz iteration, in bfloat16."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.t(), group).t()
    linear, cubic, quintic = group["ns_coefficients"]
    x = matrix.bfloat16()
    x = x / x.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.t()
        x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(PerParameterOptimizer):
    """Momentum for matrices that steps along the nearest orthogonal matrix, found by `ns_steps` iterations.

    `adjust_lr_fn` names the way in which the rate follows a matrix's shape.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        require(adjust_lr_fn in (None, *_RATE_FACTORS), "adjust_lr_fn", f"one of {list(_RATE_FACTORS)}", adjust_lr_fn)
        require(len(ns_coefficients) == 3, "ns_coefficients", "three numbers", ns_coefficients)
        require(ns_steps < 100, "ns_steps", "below 100", ns_steps)
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)

    def _check_new_parameters(self, params: list[Any]) -> None:
        super()._check_new_parameters(params)
        for param in params:
            require(param.ndim == 2, "each parameter of Muon", "a matrix", f"shape {list(param.shape)}")

    def _initial_state(self, param: Tensor, group: Group) -> State:
        if param.is_complex():
            raise RuntimeError(f"Muon needs real parameters, got {param.dtype}")
        return {"momentum_buffer": rushlight.zeros_like(param)}

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        lr, momentum = group["lr"], group["momentum"]
        mean = state["momentum_buffer"].lerp_(grad, 1 - momentum)
        direction = _orthogonalised(grad.lerp(mean, momentum) if group["nesterov"] else mean, group)
        rate = lr * _RATE_FACTORS[group["adjust_lr_fn"] or "original"](*param.shape)
        param.mul_(1 - lr * group["weight_decay"]).sub_(direction, alpha=rate)
