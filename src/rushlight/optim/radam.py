"""The RAdam optimizer."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, update_moments


class RAdam(PerParameterOptimizer):
    """Adam that scales its steps only once it has seen enough gradients for the scale to be reliable."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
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
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return counted_zeros(param, "exp_avg", "exp_avg_sq")

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        _, mean, squares = update_moments(param, grad, state, group)
        count, (beta1, beta2) = count_step(state), group["betas"]
        rate, seen = group["lr"] / (1 - beta1**count), 1 - beta2**count
        # The length of the plain moving average that the mean of squares is worth: in the end, and now.
        longest = 2 / (1 - beta2) - 1
        length = longest - 2 * count * beta2**count / seen
        if length <= 5:
            param.sub_(mean, alpha=rate)
            return
        rectifier = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        param.addcdiv_(mean, squares.sqrt() + group["eps"], value=-rate * (rectifier * seen) ** 0.5)
