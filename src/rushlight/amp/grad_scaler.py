"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight import Tensor, cuda

if TYPE_CHECKING:
    from rushlight.optim import Optimizer


def _require_factors(growth: float, backoff: float) -> None:
    if not backoff < 1 < growth:
        raise AssertionError(f"GradScaler needs backoff_factor < 1 < growth_factor, got {backoff} and {growth}")


def _accessors(option: str) -> tuple[Callable[[Any], Any], Callable[[Any, Any], None]]:
    def read(scaler: Any) -> Any:
        """The present value of the constructor's option of this name."""
        return getattr(scaler, f"_{option}")

    def write(scaler: Any, value: Any, /) -> None:
        """Changes the constructor's option of this name."""
        setattr(scaler, f"_{option}", value)

    return read, write


class GradScaler:
    """Multiplies the loss by a large number, and divides the gradients by it before the optimiser sees them.

    A step whose gradients overflowed is skipped, and the scale shrinks by `backoff_factor`. After `growth_interval`
    good steps in a row it grows by `growth_factor`. Each iteration calls `scale(loss).backward()`, `step` and `update`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not cuda.is_available():
            warnings.warn('GradScaler is off, as there is no CUDA device; pass device="cpu" to use it', stacklevel=2)
            enabled = False
        self._enabled = enabled
        if enabled:
            _require_factors(growth_factor, backoff_factor)
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval, self._good_steps = growth_interval, 0
        self._set_scale(init_scale)
        self._has_scaled = False
        # Since the last update, by the optimiser's id: whether its unscaled gradients overflowed, and who has stepped.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def _set_scale(self, value: float) -> None:
        # A new tensor each time, since graphs that are still alive have saved the old one.
        self._scale = rushlight.full((), value, dtype=rushlight.float32, device="cpu")

    def _require_scaled(self, action: str) -> None:
        if not self._has_scaled:
            raise AssertionError(f"GradScaler.{action}() must come after a call of scale(loss)")

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of an iterable of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._has_scaled = True
            return outputs * self._scale.to(outputs.device)
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"GradScaler.scale(): expected a tensor or an iterable, got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the optimiser's gradients by the scale, so that they can be clipped or inspected before `step`."""
        if not self._enabled:
            return
        self._require_scaled("unscale_")
        if id(optimizer) in self._overflowed:
            raise RuntimeError("GradScaler.unscale_(): these gradients have been unscaled since the last update()")
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype is rushlight.float16 for grad in grads):
            raise ValueError("GradScaler cannot unscale float16 gradients; keep the parameters in float32")
        inverse = self._scale.double().reciprocal().float().item()
        with rushlight.no_grad():
            # The total is finite unless an element is not, or, rarely, the sum itself overflows.
            finite = all(
                math.isfinite(grad.sum().item()) or not (grad.isnan().any() or grad.isinf().any()) for grad in grads
            )
            for grad in grads:
                grad.mul_(inverse)
        if grads:
            self._overflowed[id(optimizer)] = not finite

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients if that is still to do, and steps the optimiser unless they overflowed."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step(): a closure cannot be used while scaling is on")
        self._require_scaled("step")
        if id(optimizer) in self._stepped:
            raise RuntimeError("GradScaler.step(): this optimiser has stepped since the last update()")
        if id(optimizer) not in self._overflowed:
            self.unscale_(optimizer)
        if id(optimizer) not in self._overflowed:
            raise AssertionError("GradScaler.step(): none of this optimiser's parameters has a gradient")
        result = None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)
        self._stepped.add(id(optimizer))
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration: adjusts the scale, or sets it to `new_scale`."""
        if not self._enabled:
            return
        self._require_scaled("update")
        if new_scale is not None:
            self._set_scale(float(new_scale))
        elif not self._overflowed:
            raise AssertionError("GradScaler.update() must come after step() or unscale_()")
        elif any(self._overflowed.values()):
            self._set_scale(self.get_scale() * self._backoff_factor)
            self._good_steps = 0
        else:
            self._good_steps += 1
            if self._good_steps == self._growth_interval:
                self._good_steps = 0
                if (grown := self.get_scale() * self._growth_factor) <= rushlight.finfo(rushlight.float32).max:
                    self._set_scale(grown)
        self._overflowed, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        """Whether it scales. If not, every method passes its work through unchanged."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, or 1 if scaling is off."""
        return float(self._scale) if self._enabled else 1.0

    get_growth_factor, set_growth_factor = _accessors("growth_factor")
    get_backoff_factor, set_backoff_factor = _accessors("backoff_factor")
    get_growth_interval, set_growth_interval = _accessors("growth_interval")

    def state_dict(self) -> dict[str, Any]:
        """Its settings and progress, for a checkpoint. It is empty if scaling is off."""
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes up what `state_dict` gave."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("GradScaler.load_state_dict(): the state is empty, as that of a disabled scaler is")
        self._set_scale(state_dict["scale"])
        self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
        self._growth_interval, self._good_steps = state_dict["growth_interval"], state_dict["_growth_tracker"]
