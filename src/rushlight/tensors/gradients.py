"""The methods through which a tensor reaches autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.autograd import engine, hooks
from rushlight.declare import Tensor, extend


@extend(Tensor)
class _Gradients:
    @property
    def _grad(self: Any) -> Tensor | None:
        """`grad`. Programs that share a model between processes hand gradients over by this name."""
        return self.grad

    @_grad.setter
    def _grad(self: Any, grad: Tensor | None) -> None:
        self.grad = grad

    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of the leaves that it was computed from."""
        engine.backward((self,), (gradient,), retain_graph, create_graph, inputs=inputs)

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        """Sets `requires_grad`, and returns the tensor."""
        if not (requires_grad is True and self.grad_fn):
            self.requires_grad = requires_grad
        return self

    def detach_(self: Any) -> Tensor:
        """Cuts the tensor off from the graph, making it a leaf."""
        _core.forget_history(self)
        return self

    def retain_grad(self: Any) -> None:
        """Makes backward fill the `.grad` of this tensor, though it is not a leaf."""
        hooks.retain_grad(self)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> Any:
        """Calls `hook` with each gradient of this tensor; a tensor that it returns replaces the gradient."""
        return hooks.add_tensor_hook(self, hook)

    def register_post_accumulate_grad_hook(self: Any, hook: Callable[[Tensor], None]) -> Any:
        """Calls `hook` with this leaf whenever its `.grad` has been updated."""
        return hooks.add_accumulation_hook(self, hook)
