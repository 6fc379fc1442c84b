"""Backward hooks on modules. Two identity nodes, on the inputs and on the results, show the gradients to them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight import Tensor
from rushlight.autograd import Function
from rushlight.nn.modules import _hooks

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]


class BackwardHookFunction(Function):
    """The identity, whose gradients pass through `visit` on their way back."""

    @staticmethod
    def forward(ctx: Any, visit: Callable[[Gradients], Sequence[Tensor | None]], *tensors: Tensor) -> Any:
        ctx.visit = visit
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, *ctx.visit(grads)


def _tap(values: tuple[Any, ...], visit: Callable[[Gradients], Gradients]) -> tuple[Any, ...] | None:
    """`values` again, such that `visit` gets one gradient or None for each. None if no gradient can arrive."""
    count = len(values)
    places = [i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    if not places or not rushlight.is_grad_enabled():
        return None

    def visit_in_place(grads: Gradients) -> list[Tensor | None]:
        known = dict(zip(places, grads, strict=True))
        changed = visit(tuple(map(known.get, range(count))))
        return [changed[i] for i in places]

    tapped = dict(zip(places, BackwardHookFunction.apply(visit_in_place, *(values[i] for i in places)), strict=True))
    return tuple(tapped.get(i, value) for i, value in enumerate(values))


def _replaced(grads: Gradients, answer: Sequence[Tensor | None] | None) -> Gradients:
    if answer is None:
        return grads
    if len(answer) != len(grads):
        raise RuntimeError(f"a backward hook must return None or {len(grads)} gradients, got {len(answer)}")
    return tuple(answer)


class GradientWatcher:
    """The backward hooks of one call of one module."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.pre_hooks = [*_hooks._global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        self.full_hooks: list[_hooks.Hook] = []
        self.node_hooks: list[_hooks.Hook] = []
        for key, hook in _hooks._global_backward_hooks.items():
            (self.node_hooks if key in _hooks._global_node_hooks else self.full_hooks).append(hook)
        (self.full_hooks if module._is_full_backward_hook else self.node_hooks).extend(module._backward_hooks.values())
        self.input_count = 0
        self.inputs_tapped = False
        self.grad_output: Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments to call `forward` with."""
        tapped = _tap(args, self._at_inputs) if self.full_hooks else None
        self.input_count, self.inputs_tapped = len(args), tapped is not None
        return tapped or args

    def watch_result(self, result: Any) -> Any:
        """The result to hand to the caller."""
        if self.full_hooks or self.pre_hooks:
            if isinstance(result, Tensor):
                (result,) = _tap((result,), self._at_results) or (result,)
            elif not isinstance(result, tuple):
                warnings.warn(f"backward hooks need a tensor or a tuple, got {type(result).__name__}", stacklevel=4)
            elif tapped := _tap(result, self._at_results):
                result = type(result)(*tapped) if hasattr(result, "_fields") else type(result)(tapped)
        if self.node_hooks:
            first = result
            while not isinstance(first, Tensor):
                first = (
                    next(v for v in first.values() if isinstance(v, Tensor)) if isinstance(first, dict) else first[0]
                )
            if first.grad_fn is not None:
                for hook in self.node_hooks:
                    first.grad_fn.register_hook(partial(hook, self.module))
        return result

    def _at_results(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        if self.full_hooks:
            self.grad_output = grads
            if not self.inputs_tapped and any(g is not None for g in self._at_inputs((None,) * self.input_count)):
                raise RuntimeError("a backward hook returned a gradient, but no input of the module requires one")
        return grads

    def _at_inputs(self, grads: Gradients) -> Gradients:
        # A second derivative can reach the inputs without passing the results.
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is not None:
            for hook in self.full_hooks:
                grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads
