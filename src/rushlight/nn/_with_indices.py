"""The max pools under the names that always give the indices too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.declare import Tensor, ops


def _with_indices(name: str, place: int) -> Callable[..., tuple[Tensor, Tensor]]:
    """`place` is the position of `return_indices`, which the name overrules."""

    def pool(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place:
            return getattr(ops, name)(*args[:place], True, *args[place + 1 :], **kwargs)
        return getattr(ops, name)(*args, **kwargs | {"return_indices": True})

    pool.__name__ = pool.__qualname__ = f"{name}_with_indices"
    pool.__doc__ = f"`{name}`, giving both the maxima and their indices."
    return pool


max_pool1d_with_indices = _with_indices("max_pool1d", 6)
max_pool2d_with_indices = _with_indices("max_pool2d", 6)
max_pool3d_with_indices = _with_indices("max_pool3d", 6)
adaptive_max_pool1d_with_indices = _with_indices("adaptive_max_pool1d", 2)
adaptive_max_pool2d_with_indices = _with_indices("adaptive_max_pool2d", 2)
adaptive_max_pool3d_with_indices = _with_indices("adaptive_max_pool3d", 2)
fractional_max_pool2d_with_indices = _with_indices("fractional_max_pool2d", 4)
fractional_max_pool3d_with_indices = _with_indices("fractional_max_pool3d", 4)

__all__ = [
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d_with_indices",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d_with_indices",
    "max_pool1d_with_indices",
    "max_pool2d_with_indices",
    "max_pool3d_with_indices",
]
