"""Putting a call of a defined operator in autograd's graph, with a derivative that may deal in lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.autograd import Function
from rushlight.declare import Tensor
from rushlight.utils import _pytree as pytree


def _one_each(ctx: Any, answer: Any) -> tuple[Any, ...]:
    """A gradient for each argument. A derivative may leave off the end those that are not needed."""
    given, count = answer if isinstance(answer, tuple) else (answer,), len(ctx.needs_input_grad)
    if len(given) == count:
        return given
    if any(pytree.tree_leaves(ctx.needs_input_grad[len(given) :])) or any(g is not None for g in given[count:]):
        raise RuntimeError(f"{ctx.name()} must return {count} gradients, got {len(given)}")
    return (*given, *[None] * count)[:count]


class Recorded(Function):
    """Each operator has a subclass, which names its nodes. The last two arguments are what to run."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        ctx.needs_input_grad, ctx._derivative = ctx.needs_input_grad[:-2], args[-1]
        return args[-2](ctx)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return *ctx._derivative(ctx, *grads), None, None


def record(function: type[Recorded], inputs: Sequence[Any], forward: Any, backward: Callable[..., Any]) -> Any:
    """Runs `forward(ctx)`, whose derivative with respect to `inputs` is `backward(ctx, *grads)`."""
    return function.apply(*inputs, forward, lambda ctx, *grads: _one_each(ctx, backward(ctx, *grads)))


def record_under_transforms(name: str, values: Sequence[Any], forward: Any, setup_context: Any, backward: Any) -> Any:
    """As `record`, for levels, each of which runs `forward(values)` and `setup_context(ctx, values, output)` anew."""
    if any(map(_holds_tensors, values)):
        raise NotImplementedError(f"{name} takes a list of tensors, so function transforms cannot differentiate it")
    methods = {
        "forward": staticmethod(lambda *given: forward(given)),
        "setup_context": staticmethod(setup_context),
        "backward": staticmethod(lambda ctx, *grads: _one_each(ctx, backward(ctx, *grads))),
        "generate_vmap_rule": True,
    }
    function: Any = type(name, (Function,), methods)
    return function.apply(*values)


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value)


def record_with_lists(function: type[Recorded], inputs: Sequence[Any], forward: Any, backward: Any) -> Any:
    """As `record`. A list of tensors has a list of gradients, or None for all of them."""
    tree = tuple(list(value) if _holds_tensors(value) else value for value in inputs)
    leaves, spec = pytree.tree_flatten(tree, lambda node: node is not tree and not _holds_tensors(node))
    result_spec = pytree.treespec_leaf()

    def flat_forward(ctx: Any) -> tuple[Any, ...]:
        nonlocal result_spec
        ctx.needs_input_grad = spec.unflatten(ctx.needs_input_grad)
        results, result_spec = pytree.tree_flatten(forward(ctx))
        return tuple(results)

    def flat_backward(ctx: Any, *grads: Any) -> list[Any]:
        arranged = result_spec.unflatten(grads)
        answer = backward(ctx, *(arranged if result_spec.type is tuple else (arranged,)))
        flat: list[Any] = []
        for child, grad in zip(spec.children(), _one_each(ctx, answer), strict=True):
            if grad is None or (child.is_leaf() and not pytree.tree_any(lambda leaf: leaf is not None, grad)):
                flat += [None] * child.num_leaves
            else:
                flat += child.flatten_up_to(grad if child.is_leaf() else list(grad))
        return flat

    results = function.apply(*leaves, flat_forward, flat_backward)
    return result_spec.unflatten(results)
