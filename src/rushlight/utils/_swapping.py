"""Exchanging what two tensors are, for code that must change a parameter that others hold."""

from __future__ import annotations

import copyreg
import weakref
from typing import Any

from rushlight import Tensor
from rushlight.autograd.graph import get_gradient_edge, increment_version


def _slots(tensor: Tensor) -> list[str]:
    return copyreg._slotnames(type(tensor))  # type: ignore[attr-defined]


def _is_in_a_graph(leaf: Tensor) -> bool:
    """Only graphs keep a leaf's accumulator alive."""
    if not leaf.requires_grad:
        return False
    accumulator = weakref.ref(get_gradient_edge(leaf).node)
    return accumulator() is not None


def _taken_apart(tensor: Any) -> tuple[Any, ...]:
    slots = {name: getattr(tensor, name) for name in _slots(tensor) if hasattr(tensor, name)}
    history = tensor.requires_grad, tensor.grad, tensor._leaf_hooks
    return type(tensor), tensor.data, vars(tensor).copy(), slots, history


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Gives each of two leaves the other's class, attributes, elements, gradient and hooks."""
    if any(not tensor.is_leaf or tensor._base is not None for tensor in (t1, t2)):
        raise RuntimeError("swap_tensors(): expected two leaves, got a view or a tensor with a history; detach it")
    if _is_in_a_graph(t1) or _is_in_a_graph(t2):
        raise RuntimeError("swap_tensors(): a graph still leads to one of the tensors; delete its outputs first")
    if _slots(t1) != _slots(t2):
        raise RuntimeError(f"swap_tensors(): expected classes with the same slots, got {_slots(t1)} and {_slots(t2)}")
    for tensor, (kind, data, attributes, slots, history) in (t1, _taken_apart(t2)), (t2, _taken_apart(t1)):
        tensor.__class__, tensor.__dict__ = kind, attributes
        for name, value in slots.items():
            setattr(tensor, name, value)
        tensor.grad, tensor.requires_grad, tensor.data = None, False, data
        tensor.requires_grad, tensor.grad, tensor._leaf_hooks = history
    increment_version((t1, t2))  # a graph that saved either can no longer be run
