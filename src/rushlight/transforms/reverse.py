"""The level of a `grad` or a `vjp`: a graph of its own, which the ordinary engine runs once the level has closed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor
from rushlight.transforms.levels import REVERSE, Level, Rules, batch_levels


class Reverse(Level):
    """Inside its block, what is done with its `leaves` is recorded, whatever the grad mode outside."""

    kind, name, rules = REVERSE, "grad", Rules()

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.leaves: tuple[Tensor, ...] = self.wrap(tuple(inputs))
        for leaf in self.leaves:
            leaf.requires_grad = True

    def __enter__(self) -> Reverse:
        self._modes = _core.swap_grad_enabled(True), _core.swap_inference_mode(False)
        return self

    def __exit__(self, *exception: object) -> None:
        _core.swap_grad_enabled(self._modes[0])
        _core.swap_inference_mode(self._modes[1])
        self.close()

    def value(self, tensor: Tensor) -> Tensor:
        """What a tensor is to the code outside the block."""
        inner = self.unwrap(tensor)
        inner = _core.live_part(tensor) if inner is None else inner
        return inner if self.records_outside or not inner.requires_grad else inner.detach()

    def trace(self, outputs: Sequence[Tensor]) -> Pullback:
        """The way back from some results of the block to the leaves. Call it inside the block."""
        followed = [self.unwrap(output) is not None and output.requires_grad for output in outputs]
        edges = {i: _core.gradient_edge(_core.live_part(outputs[i])) for i in range(len(outputs)) if followed[i]}
        return Pullback(self.leaves, [self.value(output) for output in outputs], edges)


class Pullback:
    """Carries cotangents of `values` back to the leaves."""

    def __init__(self, leaves: tuple[Tensor, ...], values: list[Tensor], edges: dict[int, Any]) -> None:
        self.inputs = [leaf._inner for leaf in leaves]
        self.values, self._leaves, self._edges = values, leaves, edges

    def __call__(self, cotangents: Sequence[Tensor], retain_graph: bool, create_graph: bool) -> list[Tensor | None]:
        """The gradient of each leaf, or None if no value depends on it."""
        if not self._edges or not self._leaves:
            return [None] * len(self._leaves)
        seeds = []
        for position in self._edges:
            seed = cotangents[position]
            # A derivative may write values of the forward pass into a buffer that it makes from its gradient.
            for level in batch_levels(self.values[position]):
                seed = level.batched(seed)
            seeds.append(seed)
        grads = _core.run_backward(tuple(self._edges.values()), seeds, self._leaves, retain_graph, create_graph, False)
        return [None if grad is None else _core.live_part(grad) for grad in grads]
