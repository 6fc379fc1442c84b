"""The Rprop optimizer."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, filled_like, require


class Rprop(PerParameterOptimizer):
    """Gives each element a step size, which grows while its gradient keeps its sign and shrinks when that flips."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 < etas[0] < 1 < etas[1], "etas", "a factor between 0 and 1, then one above 1", etas)
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return counted_zeros(param, "prev") | {"step_size": filled_like(param, group["lr"])}

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        count_step(state)
        grad = descent(param, grad, 0, group["maximize"])
        shrink, grow = group["etas"]
        agreement = grad.detach() * state["prev"].detach()
        flipped = agreement < 0
        factors = rushlight.ones_like(agreement).masked_fill_(agreement > 0, grow).masked_fill_(flipped, shrink)
        sizes = state["step_size"].mul_(factors).clamp_(*group["step_sizes"])
        # An element whose sign has flipped rests for a step.
        kept = state["prev"].copy_(grad.masked_fill(flipped, 0))
        param.addcmul_(kept.sign(), sizes, value=-1)
