"""The Adadelta optimizer."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, require


class Adadelta(PerParameterOptimizer):
    """Scales the gradient by the ratio of the recent size of updates to the recent size of gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 <= rho <= 1, "rho", "in [0, 1]", rho)
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return counted_zeros(param, "square_avg", "acc_delta")

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        count_step(state)
        grad = descent(param, grad, group["weight_decay"], group["maximize"])
        rho, eps = group["rho"], group["eps"]
        grad_squares = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        change = (state["acc_delta"] + eps).sqrt_() / (grad_squares + eps).sqrt_() * grad
        state["acc_delta"].mul_(rho).addcmul_(change, change, value=1 - rho)
        param.sub_(change, alpha=group["lr"])
