"""The frame of the optimizers that update each parameter from its own gradient and state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import rushlight
from rushlight import Tensor
from rushlight._core import strided, swap_grad_enabled
from rushlight.operators.optimizer_steps import descent
from rushlight.optim.optimizer import Group, Optimizer, ParamsT, State

# Settings that no optimizer takes below zero.
_NON_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay", "initial_accumulator_value")


def require(holds: Any, name: str, requirement: str, value: Any) -> None:
    """Refuse a setting that is out of range."""
    if not holds:
        raise ValueError(f"{name} must be {requirement}, got {value}")


def scalar(value: float) -> Tensor:
    """A number in an optimizer's state. It stays on the CPU, where reading it costs no wait."""
    wide = rushlight.get_default_dtype() == rushlight.float64
    return rushlight.full((), value, dtype=rushlight.float64 if wide else rushlight.float32, device="cpu")


def filled_like(param: Tensor, value: float) -> Tensor:
    """State that starts at `value`, in both parts if `param` is complex."""
    return rushlight.full_like(param, complex(value, value) if param.is_complex() else value)


def counted_zeros(param: Tensor, *names: str) -> State:
    """State made of a step count and, under each of `names`, zeros like `param`."""
    return {"step": scalar(0)} | {name: rushlight.zeros_like(param) for name in names}


def count_step(state: State) -> float:
    """Add one to the step count, and return it."""
    return state["step"].add_(1).item()


def update_moments(param: Tensor, grad: Tensor, state: State, group: Group) -> tuple[Tensor, Tensor, Tensor]:
    """Apply weight decay as Adam's variants do. Returns the gradient, and the running means of it and its square."""
    decay, (beta1, beta2) = group["weight_decay"], group["betas"]
    if decay and group["decoupled_weight_decay"]:
        param.mul_(1 - group["lr"] * decay)
        decay = 0
    grad = descent(param, grad, decay, group["maximize"])
    squares = state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    return grad, state["exp_avg"].lerp_(grad, 1 - beta1), squares


def stored_places(grad: Tensor) -> tuple[Any, Tensor]:
    """A subscript for the distinct places of a sparse gradient, and its values there."""
    grad = grad.to_sparse().coalesce()
    return tuple(grad.indices()) or None, grad.values()


def as_real(value: Any) -> Any:
    """A complex tensor as pairs of real numbers, and anything else as it is."""
    return rushlight.view_as_real(value) if isinstance(value, Tensor) and value.is_complex() else value


class PerParameterOptimizer(Optimizer):
    """A subclass gives the state that a parameter starts with, and the update of one parameter.

    `foreach`, `fused` and `capturable` choose among PyTorch's implementations of the same update. There is one here,
    so they are only checked and kept for state dicts. `differentiable` lets autograd record the step.
    """

    # Whether the update sees a complex tensor as pairs of real numbers.
    _splits_complex: ClassVar[bool] = True

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        lr = defaults["lr"]
        require(not isinstance(lr, Tensor) or lr.numel() == 1, "lr", "a single number", lr)
        for name in _NON_NEGATIVE:
            setting = defaults.get(name, 0)
            for value in setting if isinstance(setting, tuple | list) else [setting]:
                require(value is None or value >= 0, name, "at least 0", setting)
        if "betas" in defaults:
            betas = defaults["betas"]
            require(len(betas) == 2 and all(0 <= beta < 1 for beta in betas), "betas", "two numbers in [0, 1)", betas)
        for other in ("foreach", "differentiable"):
            if defaults.get("fused") and defaults.get(other):
                raise RuntimeError(f"fused and {other} exclude each other, got both")
        super().__init__(params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Older checkpoints lack the newer settings, and count steps in Python numbers.
        for group in self.param_groups:
            group.update({key: value for key, value in self.defaults.items() if key not in group})
            for entry in filter(None, map(self.state.get, group["params"])):
                for name in self._scalar_state:
                    if isinstance(entry.get(name), int | float):
                        entry[name] = scalar(entry[name])

    def _initial_state(self, param: Tensor, group: Group) -> State:
        raise NotImplementedError

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError

    def _step_sparse(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        """The update for a gradient that is not strided."""
        raise NotImplementedError

    def _check_sparse(self, group: Group) -> None:
        """Refuses a gradient that is not strided, before anything has changed."""
        raise RuntimeError(f"{type(self).__name__} does not support sparse gradients; use SGD, Adagrad or SparseAdam")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. `closure`, if given, is called first and its result returned."""
        loss = None
        if closure is not None:
            with rushlight.enable_grad():
                loss = closure()
        for group in self.param_groups:
            recorded = bool(group.get("differentiable"))
            if isinstance(lr := group["lr"], Tensor):
                group = group | {"lr": lr.reshape(()) if recorded else lr.item()}
            # A `with` block would cost as much as updating a small parameter.
            before = swap_grad_enabled(recorded)
            try:
                self._step_group(group, recorded)
            finally:
                swap_grad_enabled(before)
        return loss

    def _step_group(self, group: Group, recorded: bool) -> None:
        states, step_parameter = self.state, self._step_parameter
        for param in group["params"]:
            grad = param.grad
            if grad is None:
                continue
            is_sparse = grad.layout is not strided
            if is_sparse:
                self._check_sparse(group)
            state: Any = states.get(param)
            if not state:
                if state := self._initial_state(param, group):
                    states[param] = state
            elif recorded:
                # The graph of the last step may have saved these, so it must keep them as they are.
                state.update({key: value.clone() for key, value in state.items() if isinstance(value, Tensor)})
            if is_sparse:
                self._step_sparse(param, grad, state, group)
            elif param.is_complex() and self._splits_complex:
                parts = {key: as_real(value) for key, value in state.items()}
                step_parameter(as_real(param), as_real(grad.resolve_conj()), parts, group)
            else:
                step_parameter(param, grad, state, group)
