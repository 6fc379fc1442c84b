"""Hooks on tensors and nodes. The engine hands over to this file for any node or leaf that has some."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight import _core
from rushlight.autograd.handles import RemovableHandle
from rushlight.declare import Tensor, supply

Gradients: TypeAlias = tuple[Tensor | None, ...]
Hook: TypeAlias = Callable[..., Any]


def _add(hooks: OrderedDict[int, Any], hook: Any) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def _checked(hook: Hook, old: Tensor | None, new: Any) -> Any:
    name = getattr(hook, "__name__", type(hook).__name__)
    if new is not None and not isinstance(new, Tensor):
        raise TypeError(f"the hook {name} must return tensors or None, got {type(new).__name__}")
    if new is not None and old is not None and (new.shape, new.dtype, new.device) != (old.shape, old.dtype, old.device):
        raise RuntimeError(
            f"the hook {name} has changed the size, type or device of a gradient: "
            f"from {old.dtype} {list(old.shape)} on {old.device} to {new.dtype} {list(new.shape)} on {new.device}"
        )
    return new


def _replaced(hook: Hook, old: Gradients, new: Any) -> Gradients:
    if new is None:
        return old
    if not isinstance(new, tuple) or len(new) != len(old):
        raise RuntimeError(f"a node's hook must return None or a tuple of {len(old)} gradients, got {new!r}")
    return tuple(_checked(hook, before, after) for before, after in zip(old, new, strict=True))


class Hooks:
    """The hooks of one node or one leaf. Each list is copied before it runs, since a hook may add or remove others."""

    def __init__(self) -> None:
        self.on_tensors: OrderedDict[int, tuple[int, Hook]] = OrderedDict()  # each with its result's index
        self.retained: dict[int, weakref.ref[Tensor]] = {}
        self.before: OrderedDict[int, Hook] = OrderedDict()
        self.after: OrderedDict[int, Hook] = OrderedDict()
        self.accumulated: OrderedDict[int, Hook] = OrderedDict()
        self.node: weakref.ref[_core.Node] | None = None
        self.watch: Callable[[_core.Node, Callable[[], Gradients]], Gradients] | None = None  # anomaly detection's

    def on_gradients(self, given: Gradients) -> list[Tensor | None]:
        """Runs the tensors' hooks, even if the node itself will not run."""
        grads = list(given)
        for index, hook in list(self.on_tensors.values()):
            if (new := hook(grads[index])) is not None:
                grads[index] = _checked(hook, grads[index], new)
        for index, reference in list(self.retained.items()):
            tensor, grad = reference(), grads[index]
            # A tensor that was written to since has a newer node, which now fills its `.grad`.
            if tensor is not None and grad is not None and self.node and tensor.grad_fn is self.node():
                tensor.grad = grad.clone() if tensor.grad is None else tensor.grad + grad
        return grads

    def after_accumulating(self, leaf: Tensor) -> None:
        for hook in list(self.accumulated.values()):
            if hook(leaf) is not None:
                raise RuntimeError("a post-accumulate hook must return None")


def hooks_of(node: _core.Node) -> Hooks:
    if node._hooks is None:
        node._hooks = Hooks()
        node._hooks.node = weakref.ref(node)
    return node._hooks


@supply
def apply_with_hooks(node: _core.Node, grads: Gradients, needs: tuple[bool, ...]) -> Gradients:
    """Runs a node between its own hooks."""
    hooks = hooks_of(node)
    for hook in list(hooks.before.values()):
        grads = _replaced(hook, grads, hook(grads))
    results = hooks.watch(node, lambda: node._apply(grads, needs)) if hooks.watch else node._apply(grads, needs)
    for hook in list(hooks.after.values()):
        results = _replaced(hook, results, hook(results, grads))
    return results


def _tensor_hooks(name: str, tensor: Tensor) -> Hooks:
    if not tensor.requires_grad:
        raise RuntimeError(f"{name}(): the tensor does not require grad")
    if tensor.grad_fn is not None:
        return hooks_of(tensor.grad_fn)
    if tensor._leaf_hooks is None:
        tensor._leaf_hooks = Hooks()
    return tensor._leaf_hooks


def add_tensor_hook(tensor: Tensor, hook: Hook) -> RemovableHandle:
    return _add(_tensor_hooks("register_hook", tensor).on_tensors, (tensor.output_nr, hook))


def add_accumulation_hook(tensor: Tensor, hook: Hook) -> RemovableHandle:
    if tensor.grad_fn is not None:
        raise RuntimeError("register_post_accumulate_grad_hook(): only a leaf accumulates a gradient")
    return _add(_tensor_hooks("register_post_accumulate_grad_hook", tensor).accumulated, hook)


def add_node_hook(node: _core.Node, hook: Hook, *, before: bool) -> RemovableHandle:
    return _add(hooks_of(node).before if before else hooks_of(node).after, hook)


def retain_grad(tensor: Tensor) -> None:
    if not tensor.requires_grad:
        raise RuntimeError("retain_grad(): the tensor does not require grad")
    if tensor.grad_fn is not None:
        _core.set_retains_grad(tensor)
        retain_gradient(tensor)


@supply
def retain_gradient(tensor: Tensor) -> None:
    """Has the tensor's present node fill its `.grad`. The core calls this again whenever that node changes."""
    if tensor.grad_fn is not None:
        hooks_of(tensor.grad_fn).retained[tensor.output_nr] = weakref.ref(tensor)
