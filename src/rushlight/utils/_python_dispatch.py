"""Dispatch modes, at the path where PyTorch's users look for them."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.interception.dispatch_modes import TorchDispatchMode, modes_set_aside

__all__ = ["TorchDispatchMode", "is_traceable_wrapper_subclass", "return_and_correct_aliasing"]

_disable_current_modes = modes_set_aside


def _get_current_dispatch_mode() -> TorchDispatchMode | None:
    return next(reversed(TorchDispatchMode._stack.modes), None)


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether `t` is a wrapper tensor that can be taken apart and put together again."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def return_and_correct_aliasing(func: Any, args: Any, kwargs: Any, out: Any) -> Any:
    """`out`, as it is: the dispatcher itself ties a wrapper's views and in-place results to their inputs."""
    return out
