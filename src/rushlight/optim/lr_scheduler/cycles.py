"""Schedulers that take the rate down and up again, along cosines or straight lines."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, current_rates, per_group, set_rate, state_of_callable
from rushlight.optim.optimizer import Group, Optimizer
from rushlight.optim.per_parameter import require


def _cosine_share(progress: float) -> float:
    """Falls from 1 to 0 along half a cosine as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


def _uses_betas(optimizer: Optimizer) -> bool:
    """Whether the momentum to cycle is the first of the betas."""
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(f"cycle_momentum needs an optimizer with momentum or betas, got {type(optimizer).__name__}")
    return "betas" in optimizer.defaults


def _set_momentum(group: Group, momentum: float, use_beta1: bool) -> None:
    group.update({"betas": (momentum, *group["betas"][1:])} if use_beta1 else {"momentum": momentum})


def _store(optimizer: Optimizer, **settings: list[Any]) -> None:
    """Put one value of each setting into each group."""
    for key, values in settings.items():
        for group, value in zip(optimizer.param_groups, values, strict=True):
            group[key] = value


class CosineAnnealingLR(LRScheduler):
    """Takes the rate to `eta_min` along half a cosine of `T_max` epochs, and then back up along the other half."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        rates, floor = current_rates(self.optimizer), self.eta_min
        if self._is_initial:
            return rates
        if self._step_count == 1 and self.last_epoch > 0:
            return self._get_closed_form_lr()
        before, now = (_cosine_share(epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:
            # At the bottom there is no height left to scale.
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        share = _cosine_share(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * share for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Takes the rate to `eta_min` along half a cosine of `T_0` epochs, then restarts with `T_mult` times as many."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        require(isinstance(T_0, int) and T_0 > 0, "T_0", "a positive integer", T_0)
        require(isinstance(T_mult, int) and T_mult > 0, "T_mult", "a positive integer", T_mult)
        require(isinstance(eta_min, int | float), "eta_min", "a number", eta_min)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        # The length of the present run, and how far into it we are.
        self.T_i = T_0
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        share = _cosine_share(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * share for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or go to `epoch`, which may have a fraction."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        else:
            epoch = epoch or 0
            require(epoch >= 0, "epoch", "at least 0", epoch)
            self.T_i, self.T_cur = self.T_0, epoch
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        self._go_to(math.floor(epoch))


class CyclicLR(LRScheduler):
    """Takes the rate from `base_lr` to `max_lr` and back in straight lines, with the momentum going the other way.

    The height stays ("triangular"), halves each cycle ("triangular2") or shrinks by `gamma` each step ("exp_range").
    `scale_fn` gives it instead, from the number of the "cycle" or of the "iterations", as `scale_mode` says.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        if scale_fn is None:
            modes = ("triangular", "triangular2", "exp_range")
            require(mode in modes, "mode", f"one of {modes}", mode)
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _uses_betas(optimizer)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                set_rate(group, rate)
            if cycle_momentum:
                _store(optimizer, max_momentum=self.max_momentums, base_momentum=self.base_momentums)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The share of the full height that is reached in cycle, or at iteration, `x`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        finished, position = divmod(self.last_epoch / self.total_size, 1)
        height = position / self.step_ratio if position <= self.step_ratio else (1 - position) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                _set_momentum(group, high - (high - low) * height, self.use_beta1)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """The scheduler's state, with the attributes of `scale_fn` if that is an object."""
        return super().state_dict() | {"_scale_fn_custom": state_of_callable(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from `state_dict`, with the `scale_fn` that this scheduler was given."""
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(attributes)


class OneCycleLR(LRScheduler):
    """One rise from `max_lr / div_factor` to `max_lr`, then a fall to the first rate over `final_div_factor`.

    The rise takes `pct_start` of the steps, and the momentum goes the other way. With `three_phase` the rate comes
    back as fast as it rose, and then falls the rest of the way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = per_group(optimizer, "max_lr", max_lr)
        counts: dict[str, Any] = {"total_steps": total_steps}
        if total_steps is None:
            counts = {"epochs": epochs, "steps_per_epoch": steps_per_epoch}
        for name, count in counts.items():
            require(isinstance(count, int) and count > 0, name, "a positive integer", count)
        require(0 <= pct_start <= 1, "pct_start", "in [0, 1]", pct_start)
        require(anneal_strategy in ("cos", "linear"), "anneal_strategy", "'cos' or 'linear'", anneal_strategy)
        self.total_steps: int = math.prod(counts.values())
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum

        # Each turning point is a step, and the keys under which a group holds its rate and its momentum there.
        rise = float(pct_start * self.total_steps)
        turns = [(0.0, "initial_lr", "max_momentum"), (rise - 1, "max_lr", "base_momentum")]
        if three_phase:
            turns.append((2 * rise - 2, "initial_lr", "max_momentum"))
        turns.append((self.total_steps - 1, "min_lr", "max_momentum"))
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": step, "start_lr": lr0, "end_lr": lr1, "start_momentum": momentum0, "end_momentum": momentum1}
            for (_, lr0, momentum0), (step, lr1, momentum1) in pairwise(turns)
        ]

        if cycle_momentum:
            self.use_beta1 = _uses_betas(optimizer)
        if last_epoch == -1:
            starts = [peak / div_factor for peak in peaks]
            _store(optimizer, initial_lr=starts, max_lr=peaks, min_lr=[start / final_div_factor for start in starts])
            if cycle_momentum:
                _store(optimizer, max_momentum=per_group(optimizer, "max_momentum", max_momentum))
                _store(optimizer, base_momentum=per_group(optimizer, "base_momentum", base_momentum))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"the cycle has {self.total_steps} steps, but step {self.last_epoch} was asked for")
        start, phases = 0, self._schedule_phases
        for phase in phases:
            if self.last_epoch <= phase["end_step"] or phase is phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        progress = (self.last_epoch - start) / length if length else 1
        left = _cosine_share(progress) if self._anneal_func_type == "cos" else 1 - progress

        def between(group: Group, setting: str) -> Any:
            first, last = group[phase[f"start_{setting}"]], group[phase[f"end_{setting}"]]
            return last + (first - last) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, between(group, "momentum"), self.use_beta1)
        return [between(group, "lr") for group in self.optimizer.param_groups]
