"""The ASGD optimizer."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, scalar


class ASGD(PerParameterOptimizer):
    """Gradient descent at a falling rate that also keeps, as "ax", the average of the parameters from step `t0` on."""

    _scalar_state = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return {"step": scalar(0), "eta": scalar(group["lr"]), "mu": scalar(1), "ax": rushlight.zeros_like(param)}

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        grad = descent(param, grad, group["weight_decay"], group["maximize"])
        lr, lambd = group["lr"], group["lambd"]
        rate, share = state["eta"].item(), state["mu"].item()
        param.mul_(1 - lambd * rate).sub_(grad, alpha=rate)
        average = state["ax"]
        if share == 1:
            average.copy_(param)
        else:
            average.add_(param - average, alpha=share)
        count = count_step(state)
        state["eta"].fill_(lr / (1 + lambd * lr * count) ** group["alpha"])
        state["mu"].fill_(1 / max(1, count - group["t0"]))
