"""Dispatch modes, at the path where PyTorch's users look for them."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.interception.dispatch_modes import TorchDispatchMode

__all__ = ["TorchDispatchMode", "is_traceable_wrapper_subclass", "return_and_correct_aliasing"]


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether `t` is a wrapper tensor that can be taken apart and put together again."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def return_and_correct_aliasing(func: Any, args: Any, kwargs: Any, out: Any) -> Any:
    """`out`, as it is: the dispatcher itself ties a wrapper's views and in-place results to their inputs."""
    return out
