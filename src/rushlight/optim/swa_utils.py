"""Averaging a model's weights over training: stochastic weight averaging, and exponential moving averages."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeAlias

import rushlight
from rushlight import Tensor
from rushlight.nn import Module
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.optim.lr_scheduler.base import LRScheduler, per_group
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.per_parameter import require

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both take the average so far, the newest value, and how many values the average holds.
Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
AverageInPlace: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _equal_average(average: Tensor, newest: Tensor, count: Any) -> Tensor:
    return average + (newest - average) / (count + 1)


def _decaying_average(decay: float, average: Tensor, newest: Tensor, count: Any) -> Tensor:
    if average.is_floating_point() or average.is_complex():
        return average.lerp(newest, 1 - decay)
    return decay * average + (1 - decay) * newest


def _average_each(function: Average, averages: Sequence[Tensor], newest: Sequence[Tensor], count: Any) -> None:
    with rushlight.no_grad():
        for average, value in zip(averages, newest, strict=True):
            average.copy_(function(average, value, count))


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that weighs all values alike."""
    return _equal_average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that keeps `decay` of the average at each update."""
    require(0 <= decay <= 1, "decay", "in [0, 1]", decay)
    return partial(_decaying_average, decay)


def get_swa_multi_avg_fn() -> AverageInPlace:
    """A `multi_avg_fn` that weighs all values alike."""
    return partial(_average_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageInPlace:
    """A `multi_avg_fn` that keeps `decay` of the average at each update."""
    return partial(_average_each, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose parameters are the average of those given to `update_parameters`.

    `avg_fn` returns the new average of one tensor; `multi_avg_fn` updates a list of them in place. By default all
    values weigh alike. Buffers are averaged too if `use_buffers`, and otherwise copied from the model.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, got both")
        self.module = deepcopy(model) if device is None else deepcopy(model).to(device)
        self.register_buffer("n_averaged", rushlight.zeros((), dtype=rushlight.int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run the averaged model."""
        return self.module(*args, **kwargs)

    def _averaged_tensors(self, model: Module) -> list[Tensor]:
        return [tensor.detach() for tensor in (*model.parameters(), *(model.buffers() if self.use_buffers else ()))]

    def update_parameters(self, model: Module) -> None:
        """Take the present parameters of `model` into the average."""
        batches: dict[Any, tuple[list[Tensor], list[Tensor]]] = {}
        for average, value in zip(self._averaged_tensors(self.module), self._averaged_tensors(model), strict=True):
            averages, newest = batches.setdefault((average.device, average.dtype), ([], []))
            averages.append(average)
            newest.append(value.to(average.device))
        if self.n_averaged.item() == 0:
            update: AverageInPlace = partial(_average_each, lambda average, newest, count: newest)
        else:
            update = self.multi_avg_fn or partial(_average_each, self.avg_fn or _equal_average)
        for (device, _), (averages, newest) in batches.items():
            update(averages, newest, self.n_averaged.to(device))
        if not self.use_buffers:
            for ours, theirs in zip(self.module.buffers(), model.buffers(), strict=True):
                ours.detach().copy_(theirs.detach())
        self.n_averaged.add_(1)


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Recompute the running statistics of every batch norm in `model` from one pass over `loader`.

    A batch is the input itself, or a list or tuple that starts with it.
    """
    norms = [(module, module.momentum) for module in model.modules() if isinstance(module, _BatchNorm)]
    if not norms:
        return
    training = model.training
    try:
        for norm, _ in norms:
            norm.reset_running_stats()
            norm.momentum = None  # every batch weighs the same
        model.train()
        with rushlight.no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in norms:
            norm.momentum = momentum
        model.train(training)


class SWALR(LRScheduler):
    """Takes the rate to `swa_lr` over `anneal_epochs` epochs, along a "cos" or "linear" curve, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy", "'cos' or 'linear'", anneal_strategy)
        require(isinstance(anneal_epochs, int) and anneal_epochs >= 0, "anneal_epochs", "a whole number", anneal_epochs)
        for rate, group in zip(per_group(optimizer, "swa_lr", swa_lr), optimizer.param_groups, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _share_left(self, epoch: int) -> float:
        progress = min(max(epoch / self.anneal_epochs, 0), 1)
        return (1 + math.cos(math.pi * progress)) / 2 if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[Any]:
        epoch = self._step_count - 1
        kept = self._share_left(epoch) / self._share_left(epoch - 1) if epoch < self.anneal_epochs else 0
        return [group["swa_lr"] * (1 - kept) + group["lr"] * kept for group in self.optimizer.param_groups]
