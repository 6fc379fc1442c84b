"""The SGD optimizer."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.declare import ops
from rushlight.operators.optimizer_steps import plain_sgd_step
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer


class SGD(PerParameterOptimizer):
    """Stochastic gradient descent, with classical or Nesterov momentum."""

    _splits_complex = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"nesterov needs a positive momentum and no dampening, got {momentum} and {dampening}")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        return {}

    def _check_sparse(self, group: Group) -> None:
        """Any gradient will do, as long as it can be added to its parameter."""

    def _step_sparse(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if group["weight_decay"] and param.layout is rushlight.strided:
            raise RuntimeError("weight_decay would make a sparse gradient dense")
        self._step_parameter(param, grad, state, group)

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        momentum, dampening = group["momentum"], group["dampening"]
        velocity = state.get("momentum_buffer") if momentum else None
        if momentum and velocity is None:
            # The first gradient enters whole.
            velocity = self.state[param]["momentum_buffer"] = rushlight.zeros_like(
                param if grad.layout is param.layout else grad
            )
            dampening = 0
        update = plain_sgd_step if group["differentiable"] else ops.sgd_step
        update(
            param,
            grad,
            velocity,
            group["lr"],
            momentum,
            dampening,
            group["weight_decay"],
            bool(group["nesterov"]),
            bool(group["maximize"]),
        )
