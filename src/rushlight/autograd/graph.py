"""The backward graph as Python sees it: nodes, edges, and what happens to saved tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight import _core
from rushlight._core import Node as Node
from rushlight.autograd.handles import RemovableHandle
from rushlight.autograd.hooks import Hook, add_node_hook, add_tensor_hook
from rushlight.declare import Tensor, extend, ops


def _saved_names(node: Node) -> list[str]:
    """The attribute for each saved value. PyTorch calls an operator's first argument `self`."""
    names = (
        [capture.name for capture in node._operator.declaration.derivative_plan().captures] if node._operator else []
    )
    return [f"_saved_{'self' if name == 'input' else name}" for name in names]


@extend(Node)
class _NodeMethods:
    def name(self: Any) -> str:
        """The name of the node's type."""
        return type(self).__name__

    @property
    def metadata(self: Any) -> dict[Any, Any]:
        """A dict for anything that should stay with the node."""
        return vars(self).setdefault("_metadata", {})

    def register_prehook(self: Any, hook: Hook) -> RemovableHandle:
        """Calls `hook(grad_outputs)` before the node runs; a tuple that it returns replaces them."""
        return add_node_hook(self, hook, before=True)

    def register_hook(self: Any, hook: Hook) -> RemovableHandle:
        """Calls `hook(grad_inputs, grad_outputs)` after the node runs; a tuple that it returns replaces the first."""
        return add_node_hook(self, hook, before=False)

    def __call__(self: Any, *grads: Tensor | None) -> Any:
        results = self._apply(grads, tuple(node is not None for node, _ in self.next_functions))
        return results[0] if len(results) == 1 else results

    def __getattr__(self: Any, name: str) -> Any:
        if name.startswith("_saved_") and name in (names := _saved_names(self)):
            return self._unpack(names.index(name))
        if name == "variable" and self._leaf is not None:
            return self._leaf
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self: Any) -> list[str]:
        return [*object.__dir__(self), *_saved_names(self), *["variable"] * (self._leaf is not None)]

    def __repr__(self: Any) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class GradientEdge(NamedTuple):
    """Where a tensor's gradient goes. It may stand for the tensor in `backward` and `grad`."""

    node: Node
    output_nr: int


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """The edge that the gradient of `tensor`, as it is now, will arrive at."""
    node, index = _core.gradient_edge(tensor)
    if node is None:
        raise RuntimeError("get_gradient_edge(): the tensor does not require grad")
    return GradientEdge(node, index)


def increment_version(tensor: Tensor | Sequence[Tensor]) -> None:
    """Tells autograd of a write that it could not see, such as one through NumPy."""
    for written in (tensor,) if isinstance(tensor, Tensor) else tensor:
        if not written.is_inference():
            _core.count_write(written)


class saved_tensors_hooks:
    """Inside the block, autograd keeps `pack_hook(tensor)` for each tensor that it saves, and later unpacks that."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        self._outer.append(_core.swap_saved_tensor_hooks((self.pack_hook, self.unpack_hook)))

    def __exit__(self, *exception: object) -> None:
        _core.swap_saved_tensor_hooks(self._outer.pop())


class save_on_cpu(saved_tensors_hooks):
    """Keeps saved tensors on the CPU. With `pin_memory`, those from an accelerator of `device_type` are pinned."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[Any, Tensor]:
            can_pin = not tensor.is_cpu and tensor.device.type == device_type and tensor.layout is _core.strided
            if pin_memory and can_pin:
                return tensor.device, ops.empty_like(tensor, device=_core.cpu, pin_memory=True).copy_(tensor.detach())
            return tensor.device, tensor.detach().cpu()

        super().__init__(pack, lambda kept: kept[1].to(kept[0], non_blocking=pin_memory))


class _HandleGroup:
    def __init__(self, handles: list[RemovableHandle]) -> None:
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(tensors: Sequence[Tensor], fn: Callable[..., None], *, mode: str = "all") -> Any:
    """Calls `fn` once in each pass: with the first of the tensors' gradients ("any"), or a list of them ("all")."""
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook(): expected the mode 'all' or 'any', got {mode!r}")
    nodes = [get_gradient_edge(tensor).node for tensor in tensors]
    state: dict[str, Any] = {"pass": None}

    def arrive(position: int, grad: Tensor | None) -> None:
        if state["pass"] != _core.current_backward_pass():
            expected = sum(map(_core.will_reach, nodes)) if mode == "all" else 1
            state.update({"pass": _core.current_backward_pass(), "grads": [None] * len(nodes), "left": expected})
        state["left"] -= 1
        if state["left"] >= 0:
            state["grads"][position] = grad
        if state["left"] == 0:
            grads = state.pop("grads")
            fn(grads if mode == "all" else grad)

    return _HandleGroup([add_tensor_hook(t, lambda grad, i=i: arrive(i, grad)) for i, t in enumerate(tensors)])
