"""The NAdam optimizer."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, scalar, update_moments


class NAdam(PerParameterOptimizer):
    """Adam with Nesterov momentum, which rises towards the first beta at a pace set by `momentum_decay`."""

    _scalar_state = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return {"step": scalar(0), "mu_product": scalar(1)} | counted_zeros(param, "exp_avg", "exp_avg_sq")

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        grad, mean, squares = update_moments(param, grad, state, group)
        count, lr, (beta1, beta2) = count_step(state), group["lr"], group["betas"]
        now, following = (beta1 * (1 - 0.5 * 0.96 ** (t * group["momentum_decay"])) for t in (count, count + 1))
        product = state["mu_product"].mul_(now).item()
        scale = (squares / (1 - beta2**count)).sqrt_() + group["eps"]
        param.addcdiv_(grad, scale, value=-lr * (1 - now) / (1 - product))
        param.addcdiv_(mean, scale, value=-lr * following / (1 - product * following))
