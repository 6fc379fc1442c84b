"""The Adamax optimizer."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros


class Adamax(PerParameterOptimizer):
    """Adam with a decaying maximum of the gradient's magnitude as the scale."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return counted_zeros(param, "exp_avg", "exp_inf")

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        grad = descent(param, grad, group["weight_decay"], group["maximize"])
        beta1, beta2 = group["betas"]
        mean, peak = state["exp_avg"].lerp_(grad, 1 - beta1), state["exp_inf"]
        peak.copy_(rushlight.maximum(peak * beta2, grad.abs() + group["eps"]))
        param.addcdiv_(mean, peak, value=-group["lr"] / (1 - beta1 ** count_step(state)))
