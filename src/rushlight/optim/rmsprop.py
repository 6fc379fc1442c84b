"""The RMSprop optimizer."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, require


class RMSprop(PerParameterOptimizer):
    """Divides the gradient by its running root mean square, or if `centered` by its running standard deviation."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(alpha >= 0, "alpha", "at least 0", alpha)
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        wanted = {"square_avg": True, "momentum_buffer": group["momentum"] > 0, "grad_avg": group["centered"]}
        return counted_zeros(param, *(name for name in wanted if wanted[name]))

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        count_step(state)
        grad = descent(param, grad, group["weight_decay"], group["maximize"])
        taken = 1 - group["alpha"]
        spread = state["square_avg"].mul_(group["alpha"]).addcmul_(grad, grad, value=taken)
        if group["centered"]:
            mean = state["grad_avg"].lerp_(grad, taken)
            spread = spread.addcmul(mean, mean, value=-1)
        scale = spread.sqrt() + group["eps"]
        if group["momentum"] > 0:
            param.sub_(state["momentum_buffer"].mul_(group["momentum"]).addcdiv_(grad, scale), alpha=group["lr"])
        else:
            param.addcdiv_(grad, scale, value=-group["lr"])
