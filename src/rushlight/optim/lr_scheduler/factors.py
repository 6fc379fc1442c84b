"""Schedulers that multiply the rate by a factor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, current_rates, per_group, state_of_callable
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.per_parameter import require


class _FunctionScheduler(LRScheduler):
    """Takes each group's factor from a function of the epoch."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be callable, got {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """The scheduler's state, with the attributes of callable objects. Plain functions are left out."""
        return super().state_dict() | {"lr_lambdas": [state_of_callable(function) for function in self.lr_lambdas]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from `state_dict`, with the functions that this scheduler was given."""
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [rate * function(self.last_epoch) for rate, function in zip(rates, self.lr_lambdas, strict=True)]


class LambdaLR(_FunctionScheduler):
    """Sets the rate to the initial rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionScheduler):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> list[Any]:
        rates = current_rates(self.optimizer)
        return rates if self._is_initial else self._scaled(rates)


class _FactorScheduler(LRScheduler):
    """Follows a curve of factors. Each epoch multiplies the rate that it finds, so such schedulers can be stacked."""

    def _factor_at(self, epoch: int) -> float:
        """The rate at `epoch` over the initial rate."""
        raise NotImplementedError

    def _change_at(self, epoch: int) -> float:
        """The rate at `epoch`, which is not the first, over the rate of the epoch before."""
        before = self._factor_at(epoch - 1)
        return self._factor_at(epoch) / before if before and not self._is_initial else 1

    def get_lr(self) -> list[Any]:
        change = self._factor_at(0) if self.last_epoch == 0 else self._change_at(self.last_epoch)
        return [rate * change for rate in current_rates(self.optimizer)]

    def _get_closed_form_lr(self) -> list[Any]:
        return [rate * self._factor_at(self.last_epoch) for rate in self.base_lrs]


class StepLR(_FactorScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        require(step_size > 0, "step_size", "positive", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change_at(self, epoch: int) -> float:
        return 1 if epoch % self.step_size else self.gamma


class MultiStepLR(_FactorScheduler):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return self.gamma ** sum(times for milestone, times in self.milestones.items() if 0 <= milestone <= epoch)

    def _change_at(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_FactorScheduler):
    """Multiplies the rate by `gamma` at every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change_at(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_FactorScheduler):
    """Holds the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1.0 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        require(0 <= factor <= 1, "factor", "in [0, 1]", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _change_at(self, epoch: int) -> float:
        return 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_FactorScheduler):
    """Takes the factor in a straight line from `start_factor` to `end_factor` over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < start_factor <= 1, "start_factor", "in (0, 1]", start_factor)
        require(0 <= end_factor <= 1, "end_factor", "in [0, 1]", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        if epoch >= self.total_iters:
            return self.end_factor
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters


class PolynomialLR(_FactorScheduler):
    """Takes the rate to zero over `total_iters` epochs, as the share of them left raised to `power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: int) -> float:
        return (1 - min(epoch / self.total_iters, 1)) ** self.power if self.total_iters else 1
