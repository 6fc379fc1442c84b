"""Updating a tensor with a Python function, one element at a time. It is slow, and autograd cannot follow it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.declare import Tensor, extend, ops


def _update(name: str, function: Callable[..., Any], tensor: Tensor, *others: Tensor) -> Tensor:
    if not all(isinstance(other, Tensor) and other.dtype is tensor.dtype for other in others):
        raise TypeError(f"{name}(): expected every argument to be a tensor of {tensor.dtype}")
    if any(each.requires_grad for each in (tensor, *others)):
        raise RuntimeError(f"{name}(): a tensor requires grad; call detach() on it first")
    if tensor.is_meta:
        return tensor
    shape = tensor.shape
    columns = [each.expand(shape).flatten().tolist() for each in (tensor, *others)]
    return tensor.copy_(ops.tensor(list(map(function, *columns)), dtype=tensor.dtype).view(shape))


@extend(Tensor)
class _Callbacks:
    def apply_(self: Any, callable: Callable[..., Any]) -> Tensor:
        """Replaces each element by `callable(element)`."""
        return _update("apply_", callable, self)

    def map_(self: Any, other: Tensor, callable: Callable[..., Any]) -> Tensor:
        """Replaces each element by `callable(element, other's element)`."""
        return _update("map_", callable, self, other)

    def map2_(self: Any, x: Tensor, y: Tensor, callable: Callable[..., Any]) -> Tensor:
        """Replaces each element by `callable(element, x's element, y's element)`."""
        return _update("map2_", callable, self, x, y)
