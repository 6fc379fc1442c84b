"""Schedulers made of other schedulers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from rushlight.optim.lr_scheduler.base import LRScheduler, current_rates, set_rate
from rushlight.optim.lr_scheduler.plateau import ReduceLROnPlateau
from rushlight.optim.optimizer import Optimizer


class _Combination(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one scheduler, got none")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"expected a scheduler at position {number}, got {type(scheduler).__name__}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(
                    f"{type(self).__name__} has no metric to give the ReduceLROnPlateau at position {number}"
                )
            optimizer = optimizer or scheduler.optimizer
            if scheduler.optimizer is not optimizer:
                raise ValueError(
                    f"all schedulers must drive one optimizer, but the one at position {number} has another"
                )
        self.optimizer, self._schedulers = schedulers[0].optimizer, schedulers

    def state_dict(self) -> dict[str, Any]:
        """The state of this scheduler and of its parts."""
        return super().state_dict() | {"_schedulers": [part.state_dict() for part in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from `state_dict`, in this scheduler and in its parts."""
        for part, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            part.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})

    def _refuse_jump(self, epoch: int | None) -> None:
        if epoch is not None:
            raise TypeError(f"{type(self).__name__} moves one epoch at a time, got epoch={epoch}")


class ChainedScheduler(_Combination):
    """Steps all of `schedulers` at each epoch, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)
        self._last_lr = current_rates(self.optimizer)

    def step(self, epoch: int | None = None) -> None:
        """Move every part on by one epoch."""
        self._refuse_jump(epoch)
        for part in self._schedulers:
            part.step()
        self._last_lr = current_rates(self.optimizer)

    def _go_to(self, epoch: int | None) -> None:
        # The closed forms of the parts would each overwrite the last, so the chain is replayed from its start.
        _reset_rates(self.optimizer)
        _rewind(self)
        self._initial_step()
        for _ in range(epoch or 0):
            self.step()

    def _initial_step(self) -> None:
        for part in self._schedulers:
            part._initial_step()
        self._last_lr = current_rates(self.optimizer)


class SequentialLR(_Combination):
    """Follows `schedulers` one after another. Each starts afresh at its epoch in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, got {len(milestones)}"
            )
        self._milestones, self.last_epoch = milestones, last_epoch
        # Every part took a step when it was made, but only the first should have.
        _reset_rates(optimizer)
        for part in schedulers:
            _rewind(part)
        self._initial_step()

    def _initial_step(self) -> None:
        self.last_epoch += 1
        self._schedulers[0]._initial_step()
        self._last_lr = self._schedulers[0].get_last_lr()

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch, changing scheduler at a milestone."""
        self._refuse_jump(epoch)
        if self.last_epoch + 1 in self._milestones:
            self._go_to(self.last_epoch + 1)
            return
        self.last_epoch += 1
        part = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        part.step()
        self._last_lr = part.get_last_lr()

    def _go_to(self, epoch: int | None) -> None:
        self.last_epoch = epoch or 0
        phase = bisect_right(self._milestones, self.last_epoch)
        part = self._schedulers[phase]
        part._go_to(self.last_epoch - (self._milestones[phase - 1] if phase else 0))
        self._last_lr = part.get_last_lr()


def _reset_rates(optimizer: Optimizer) -> None:
    for group in optimizer.param_groups:
        set_rate(group, group["initial_lr"])


def _rewind(scheduler: LRScheduler) -> None:
    """Put a scheduler back to before its first epoch."""
    if not isinstance(scheduler, ChainedScheduler):
        scheduler.last_epoch = -1
    for part in getattr(scheduler, "_schedulers", ()):
        _rewind(part)
