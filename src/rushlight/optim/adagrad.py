"""The Adagrad optimizer."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, as_real, count_step, filled_like, scalar, stored_places


class Adagrad(PerParameterOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        # The state exists from the start, so that it can be shared before any process has stepped.
        for group in self.param_groups:
            self.state.update({param: self._initial_state(param, group) for param in group["params"]})

    def share_memory(self) -> None:
        """Move the sums to shared memory, for training in several processes at once."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return {"step": scalar(0), "sum": filled_like(param, self.defaults["initial_accumulator_value"])}

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        grad = descent(param, grad, group["weight_decay"], group["maximize"])
        rate = group["lr"] / (1 + (count_step(state) - 1) * group["lr_decay"])
        squares = state["sum"].addcmul_(grad, grad)
        param.addcdiv_(grad, squares.sqrt() + group["eps"], value=-rate)

    def _check_sparse(self, group: Group) -> None:
        if group["weight_decay"]:
            raise RuntimeError("weight_decay would make a sparse gradient dense")

    def _step_sparse(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        places, values = stored_places(grad)
        squares, moved = state["sum"][places], param[places]
        parts = {"step": state["step"], "sum": as_real(squares)}
        self._step_parameter(as_real(moved), as_real(values), parts, group)
        state["sum"][places], param[places] = squares, moved
