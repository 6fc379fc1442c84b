"""The scheduler that follows a measured quantity instead of the clock."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, current_rates, per_group
from rushlight.optim.optimizer import Optimizer
from rushlight.optim.per_parameter import require


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs.

    An improvement must exceed `threshold`, a share of the best value ("rel") or an amount ("abs"). After a cut,
    `cooldown` epochs pass uncounted. No rate goes below `min_lr`, and a cut of `eps` or less is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        require(factor < 1, "factor", "below 1", factor)
        require(mode in ("min", "max"), "mode", "'min' or 'max'", mode)
        require(threshold_mode in ("rel", "abs"), "threshold_mode", "'rel' or 'abs'", threshold_mode)
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.optimizer, self.factor, self.eps = optimizer, factor, eps
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.patience, self.cooldown = patience, cooldown
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = current_rates(optimizer)

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs without improvement are going uncounted after a cut."""
        return self.cooldown_counter > 0

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's value of the metric, and cut the rates if it is time."""
        value = float(metrics)
        if epoch is not None:
            warnings.warn("passing an epoch to a scheduler's step() is deprecated; call it once an epoch", stacklevel=2)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        improved = self._is_better(value, self.best)
        if improved:
            self.best = value
        self.num_bad_epochs = 0 if improved or self.in_cooldown else self.num_bad_epochs + 1
        self.cooldown_counter = max(0, self.cooldown_counter - 1)
        rates = current_rates(self.optimizer)
        if self.num_bad_epochs > self.patience:
            rates = self._cut(rates)
            self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
        self._set_rates(rates)

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def _cut(self, rates: list[Any]) -> list[Any]:
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(f"min_lrs has {len(self.min_lrs)} values, but there are now {len(rates)} groups")
            self.min_lrs = [self.default_min_lr] * len(rates)
        lowered = [max(float(rate) * self.factor, floor) for rate, floor in zip(rates, self.min_lrs, strict=True)]
        return [low if rate - low > self.eps else rate for rate, low in zip(rates, lowered, strict=True)]
