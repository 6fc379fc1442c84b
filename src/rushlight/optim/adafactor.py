"""The Adafactor optimizer."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.optim.optimizer import Group, ParamsT, State
from rushlight.optim.per_parameter import PerParameterOptimizer, count_step, counted_zeros, require, scalar


def _root_mean_square(values: Tensor) -> float:
    return 0.0 if values.is_meta else values.norm().item() / max(values.numel(), 1) ** 0.5


class Adafactor(PerParameterOptimizer):
    """Keeps the mean squared gradient of a matrix only by row and by column, and steps relative to the matrix's size.

    `eps` holds the least scale of a gradient (by default the dtype's epsilon) and the least size of a parameter.
    An update whose root mean square exceeds `d` is scaled down to it.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        require(beta2_decay <= 0, "beta2_decay", "at most 0", beta2_decay)
        require(d >= 1, "d", "at least 1", d)
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _initial_state(self, param: Tensor, group: Group) -> State:
        if param.is_complex():
            raise RuntimeError(f"Adafactor needs real parameters, got {param.dtype}")
        if param.ndim < 2:
            return counted_zeros(param, "variance")
        *batch, rows, columns = param.shape
        return {
            "step": scalar(0),
            "row_var": param.new_zeros((*batch, rows, 1)),
            "col_var": param.new_zeros((*batch, 1, columns)),
        }

    def _step_parameter(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        count, lr, (least_scale, least_size) = count_step(state), group["lr"], group["eps"]
        if least_scale is None:
            least_scale = rushlight.finfo(param.dtype).eps
        rate = max(least_size, _root_mean_square(param)) * min(lr, count**-0.5)
        if group["weight_decay"]:
            param.mul_(1 - lr * group["weight_decay"])

        taken, squares = count ** group["beta2_decay"], grad * grad
        if param.ndim < 2:
            variance = state["variance"].lerp_(squares, taken).clone()
        else:
            by_row = state["row_var"].lerp_(squares.mean(-1, keepdim=True), taken)
            by_column = state["col_var"].lerp_(squares.mean(-2, keepdim=True), taken)
            variance = (by_row * by_column).div_(by_row.mean(-2, keepdim=True).clamp_(min=least_scale))
        change = variance.clamp_(min=least_scale**2).rsqrt_().mul_(grad)
        rate /= max(1.0, _root_mean_square(change) / group["d"])
        param.add_(change, alpha=rate if group["maximize"] else -rate)
