"""What all schedulers share. Their attributes have PyTorch's names, because a state dict is those attributes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from rushlight import Tensor
from rushlight.optim.optimizer import Group, Optimizer


def snapshot(rate: Any) -> Any:
    """A rate as it is now. One that is a tensor is updated in place, so it is copied."""
    return rate.clone() if isinstance(rate, Tensor) else rate


def current_rates(optimizer: Optimizer) -> list[Any]:
    """The learning rate of each group."""
    return [snapshot(group["lr"]) for group in optimizer.param_groups]


def set_rate(group: Group, rate: Any) -> None:
    """Change a group's learning rate, in place if it is a tensor."""
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(float(rate))
    else:
        group["lr"] = rate


def per_group(optimizer: Optimizer, name: str, setting: Any) -> list[Any]:
    """A value for each group, from one for all or a list."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, got {type(optimizer).__name__}")
    count = len(optimizer.param_groups)
    values = list(setting) if isinstance(setting, list | tuple) else [snapshot(setting) for _ in range(count)]
    if len(values) != count:
        raise ValueError(f"{name} needs one value for each of the {count} parameter groups, got {len(values)}")
    return values


def state_of_callable(function: Any) -> dict[str, Any] | None:
    """What a state dict keeps of a user's callable: the attributes of an object, and nothing of a function."""
    return None if function is None or isinstance(function, FunctionType) else dict(getattr(function, "__dict__", {}))


class LRScheduler:
    """The base of schedulers. A subclass defines `get_lr`; making one sets the rates for epoch `last_epoch` + 1."""

    _get_lr_called_within_step = False
    # True during the constructor's step, when a resumed optimizer may already have the right rates.
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an Optimizer, got {type(optimizer).__name__}")
        for number, group in enumerate(optimizer.param_groups):
            if "initial_lr" in group:
                continue
            if last_epoch != -1:
                raise KeyError(f"to resume, load the optimizer's state first: group {number} has no 'initial_lr'")
            group["initial_lr"] = snapshot(group["lr"])
        self.optimizer = optimizer
        self.base_lrs = [snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def state_dict(self) -> dict[str, Any]:
        """Everything about the scheduler but its optimizer."""
        state = dict(vars(self))
        state.pop("optimizer", None)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from `state_dict`. The rates themselves come back with the optimizer's state."""
        vars(self).update(state_dict)

    def get_last_lr(self) -> list[Any]:
        """The rate that this scheduler last gave each group."""
        return self._last_lr

    def get_lr(self) -> list[Any]:
        """The rates for `last_epoch`, for `step` to set. To read the present ones, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch. Jumping to a given `epoch` is deprecated."""
        if self._step_count == 1 and not getattr(self.optimizer, "_opt_called", True):
            warnings.warn(
                "lr_scheduler.step() came before optimizer.step(), so the first rate of the schedule is never used",
                stacklevel=2,
            )
        if epoch is not None:
            warnings.warn("passing an epoch to a scheduler's step() is deprecated; call it once an epoch", stacklevel=2)
        self._step_count += 1
        self._go_to(epoch)

    def _go_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        # `get_lr` may build on the rates of the epoch before, which a jump does not have.
        compute = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._get_lr_called_within_step = True
        try:
            self._set_rates(compute())
        finally:
            self._get_lr_called_within_step = False

    def _set_rates(self, rates: Iterable[Any]) -> None:
        # A group added since the scheduler was made may have no rate here, and keeps its own.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            set_rate(group, rate)
        self._last_lr = current_rates(self.optimizer)


class _LRScheduler(LRScheduler):
    """The earlier name of `LRScheduler`, which many programs still subclass."""
