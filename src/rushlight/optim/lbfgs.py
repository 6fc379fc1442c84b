"""The limited-memory BFGS optimizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.optim.line_search import Point, WolfeSearch
from rushlight.optim.optimizer import Optimizer, ParamsT, State
from rushlight.optim.per_parameter import require


def _real(values: Tensor) -> Tensor:
    return rushlight.view_as_real(values.resolve_conj()) if values.is_complex() else values


def _largest(values: Tensor) -> float:
    return values.abs().max().item()


class _Objective:
    """The loss as a function of all the parameters, laid end to end. Counts its evaluations."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any]) -> None:
        self.params, self.closure, self.evaluations = params, closure, 0

    def evaluate(self) -> tuple[Any, Tensor]:
        with rushlight.enable_grad():
            loss = self.closure()
        self.evaluations += 1
        grads = (rushlight.zeros_like(param) if param.grad is None else param.grad.to_dense() for param in self.params)
        return loss, rushlight.cat([_real(grad).reshape(-1) for grad in grads])

    def move(self, direction: Tensor, step: float) -> None:
        params = [_real(param) for param in self.params]
        for param, part in zip(params, direction.split([param.numel() for param in params]), strict=True):
            param.add_(part.view(param.shape), alpha=step)

    def search(self, direction: Tensor, start: Point, step: float, retries: int) -> Point:
        """Find a good step along `direction`, leaving the parameters where they are."""
        origins = [param.clone() for param in self.params]

        def point_at(trial: float) -> Point:
            self.move(direction, trial)
            try:
                loss, grad = self.evaluate()
                return Point(trial, float(loss), grad.dot(direction).item(), grad)
            finally:
                for param, origin in zip(self.params, origins, strict=True):
                    param.copy_(origin)

        return WolfeSearch(point_at, start, retries).find(step, _largest(direction))


def _remember_curvature(state: State, grad: Tensor, history_size: int) -> None:
    """Add the last move and the change of gradient across it to the history, unless they show no curvature."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature.item() > 1e-10:
        for key, newest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], newest][-history_size:]
        state["H_diag"] = curvature / change.dot(change)


def _quasi_newton_direction(state: State, grad: Tensor, history_size: int) -> Tensor:
    """Minus the estimated inverse Hessian times `grad`, by the two-loop recursion."""
    history = list(enumerate(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True)))
    shares = state["al"] = [None] * history_size
    direction = -grad
    for age, (change, move, weight) in reversed(history):
        shares[age] = move.dot(direction) * weight
        direction.sub_(change, alpha=shares[age])
    direction.mul_(state["H_diag"])
    for age, (change, move, weight) in history:
        direction.add_(move, alpha=shares[age] - change.dot(direction) * weight)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method that estimates curvature from the last `history_size` moves. It takes one group.

    A step makes up to `max_iter` moves and about `max_eval` evaluations. It ends sooner once no element of the
    gradient exceeds `tolerance_grad`, or the loss or the parameters change by less than `tolerance_change`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require(not isinstance(lr, Tensor) or lr.numel() == 1, "lr", "a single number", lr)
        require(lr >= 0, "lr", "at least 0", lr)
        require(history_size >= 1, "history_size", "at least 1", history_size)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def _check_new_parameters(self, params: list[Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector and so takes one group, got a second")
        super()._check_new_parameters(params)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Make several moves, calling `closure` for each loss and its gradients. Returns the first loss."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        group = self.param_groups[0]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"line_search_fn must be None or 'strong_wolfe', got {group['line_search_fn']!r}")
        # The state of the whole vector is filed under its first parameter.
        state = self.state[group["params"][0]]
        state.update({key: state.get(key, 0) for key in ("func_evals", "n_iter")})
        objective = _Objective(group["params"], closure)
        with rushlight.no_grad():
            first_loss, grad = objective.evaluate()
            if not _largest(grad) <= group["tolerance_grad"]:
                self._descend(objective, state, float(first_loss), grad)
        state["func_evals"] += objective.evaluations
        return first_loss

    def _descend(self, objective: _Objective, state: State, loss: float, grad: Tensor) -> None:
        group = self.param_groups[0]
        least_change = group["tolerance_change"]
        for moves_left in reversed(range(group["max_iter"])):
            step = float(group["lr"])
            if state["n_iter"] == 0:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                direction = -grad
                step /= max(1.0, grad.abs().sum().item())
            else:
                _remember_curvature(state, grad, group["history_size"])
                direction = _quasi_newton_direction(state, grad, group["history_size"])
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=step, prev_flat_grad=grad, prev_loss=loss)

            start = Point(0.0, loss, grad.dot(direction).item(), grad)
            if start.slope > -least_change:
                return
            if group["line_search_fn"]:
                step, loss, _, grad = objective.search(
                    direction, start, step, group["max_eval"] - objective.evaluations
                )
                state["t"] = step
            objective.move(direction, step)
            if not moves_left:
                return
            if not group["line_search_fn"]:
                value, grad = objective.evaluate()
                loss = float(value)

            stalled = _largest(direction) * abs(step) <= least_change or abs(loss - start.loss) < least_change
            if stalled or _largest(grad) <= group["tolerance_grad"] or objective.evaluations >= group["max_eval"]:
                return
