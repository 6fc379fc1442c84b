"""The SparseAdam optimizer."""

from __future__ import annotations

import math

import rushlight
from rushlight import Tensor
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, require, stored_places


class SparseAdam(PerParameterOptimizer):
    """Adam for strided parameters with sparse gradients. Only the elements that a gradient stores, and their moments,
    change.
    """

    _scalar_state = ()  # the step count is a Python number

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})
        require(lr > 0, "lr", "positive", lr)
        require(eps > 0, "eps", "positive", eps)
        for param in (param for group in self.param_groups for param in group["params"]):
            is_plain = param.layout is rushlight.strided and not param.is_complex()
            require(is_plain, "a parameter", "strided and real", f"{param.layout} and {param.dtype}")

    def _initial_state(self, param: Tensor, group: Group) -> State:
        if param.grad is not None and param.grad.layout is rushlight.strided:
            return {}
        return {"step": 0, "exp_avg": rushlight.zeros_like(param), "exp_avg_sq": rushlight.zeros_like(param)}

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise RuntimeError("SparseAdam does not support dense gradients; use Adam")

    def _check_sparse(self, group: Group) -> None:
        """Every setting goes with a sparse gradient."""

    def _step_sparse(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        (beta1, beta2), (places, values) = group["betas"], stored_places(grad)
        step = state["step"] = state["step"] + 1
        mean = state["exp_avg"][places].lerp_(-values if group["maximize"] else values, 1 - beta1)
        square = state["exp_avg_sq"][places].lerp_(values * values, 1 - beta2)
        state["exp_avg"][places], state["exp_avg_sq"][places] = mean, square
        rate = group["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        param[places] = param[places].addcdiv_(mean, square.sqrt().add_(group["eps"]), value=-rate)
