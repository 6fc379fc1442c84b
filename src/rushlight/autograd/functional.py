"""Jacobians, Hessians and their products with vectors, for functions of tensors.

Inputs and outputs are a tensor or a tuple of them, and results are nested to match. With `create_graph` the results can
be differentiated again. With `strict`, an output that does not depend on an input is an error instead of zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rushlight.autograd.engine import grad
from rushlight.autograd.grad_mode import enable_grad
from rushlight.declare import Tensor, ops

Group: TypeAlias = tuple[Tensor, ...]


def _group(values: Any, what: str) -> Group:
    group = values if isinstance(values, tuple) else (values,)
    for position, value in enumerate(group):
        if not isinstance(value, Tensor):
            raise TypeError(f"{what} must be a tensor or a tuple of tensors; item {position} is {type(value).__name__}")
    return group


def _nested_as(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


class _Evaluation:
    """A function, run once on inputs whose gradients are its own."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict, self.given = create_graph, strict, inputs
        self.inputs = tuple(
            ops.alias(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _group(inputs, "the inputs")
        )
        self.returned = func(*self.inputs)
        self.outputs = _group(self.returned, "what the function returns")

    def require_scalar(self) -> None:
        if isinstance(self.returned, tuple) or self.returned.numel() != 1:
            raise RuntimeError("the function must return a single tensor that has one element")

    def vector(self, v: Any, models: Group) -> Group:
        if v is None:
            if len(models) != 1 or models[0].numel() != 1:
                raise RuntimeError("the vector v can be left out only if it would have a single element")
            return (ops.ones_like(models[0]),)
        group = _group(v, "v")
        if [part.shape for part in group] != [model.shape for model in models]:
            shapes = [[list(part.shape) for part in parts] for parts in (models, group)]
            raise RuntimeError(f"v must have the shapes {shapes[0]}, got {shapes[1]}")
        return group

    def pull_back(self, outputs: Group, inputs: Group, weights: Group, keep_graph: bool = False) -> Group:
        """The product of `weights` with the Jacobian of `outputs` in `inputs`."""
        used = [i for i, output in enumerate(outputs) if output.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if used:
            roots, seeds = [outputs[i] for i in used], [weights[i] for i in used]
            found = grad(roots, inputs, seeds, True, self.create_graph or keep_graph, allow_unused=True)
        if self.strict and (len(used) < len(outputs) or any(part is None for part in found)):
            raise RuntimeError("an output or a derivative is independent of an input, which strict=True does not allow")
        return tuple(
            ops.zeros_like(input, requires_grad=self.create_graph) if part is None else part
            for part, input in zip(found, inputs, strict=True)
        )

    def push_forward(self, outputs: Group, tangents: Group) -> Group:
        """The Jacobian times `tangents`. Pulling back is linear in its weights, so it can be transposed."""
        weights = tuple(ops.zeros_like(output, requires_grad=True) for output in outputs)
        return self.pull_back(self.pull_back(outputs, self.inputs, weights, keep_graph=True), weights, tangents)

    def gradient(self) -> Group:
        self.require_scalar()
        return self.pull_back(self.outputs, self.inputs, (ops.ones_like(self.outputs[0]),), keep_graph=True)

    def blocks(self, output: Tensor) -> Any:
        """The Jacobian of one output in each input."""
        rows = []
        for position in range(output.numel()):
            unit = output.new_zeros(output.numel())
            unit[position] = 1
            rows.append(self.pull_back((output,), self.inputs, (unit.view(output.shape),)))
        blocks = [
            (ops.stack([row[i] for row in rows]) if rows else input.new_zeros(0)).view(output.shape + input.shape)
            for i, input in enumerate(self.inputs)
        ]
        return self.answer(self.given, blocks)

    def jacobian(self, model: Any, outputs: Group, vectorize: bool) -> Any:
        """The blocks of each of `outputs`, nested as `model`."""
        if not vectorize:
            return _nested_as(model, [self.blocks(output) for output in outputs])
        from rushlight.transforms.jacobians import by_rows

        rows = by_rows(lambda weights: self.pull_back(outputs, self.inputs, tuple(weights)), outputs, self.inputs)
        return _nested_as(model, [self.answer(self.given, row) for row in rows])

    def answer(self, model: Any, results: Sequence[Tensor]) -> Any:
        return _nested_as(model, [result if self.create_graph else result.detach() for result in results])

    def with_value(self, model: Any, product: Group) -> tuple[Any, Any]:
        return self.answer(self.returned, self.outputs), self.answer(model, product)


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's value, and `v` times its Jacobian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_value(inputs, at.pull_back(at.outputs, at.inputs, at.vector(v, at.outputs)))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The function's value, and its Jacobian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_value(at.returned, at.push_forward(at.outputs, at.vector(v, at.inputs)))


@enable_grad()
def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's value, and `v` times its Hessian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_value(inputs, at.pull_back(at.gradient(), at.inputs, at.vector(v, at.inputs)))


@enable_grad()
def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """A scalar function's value, and its Hessian times `v`. For a smooth function `vhp` is the same, and quicker."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.with_value(inputs, at.push_forward(at.gradient(), at.vector(v, at.inputs)))


def _in_forward_mode(func: Callable[..., Any], inputs: Any, create_graph: bool) -> Any:
    from rushlight.transforms.jacobians import by_columns

    returned = []

    def outputs(values: list[Tensor]) -> Group:
        returned.append(func(*values))
        return _group(returned[0], "what the function returns")

    rows = by_columns(outputs, _group(inputs, "the inputs"))
    blocks = [_nested_as(inputs, [block if create_graph else block.detach() for block in row]) for row in rows]
    return _nested_as(returned[0], blocks)


def _check_strategy(strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"expected the strategy 'reverse-mode' or 'forward-mode', got {strategy!r}")
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError("the strategy 'forward-mode' needs vectorize=True")
    if vectorize and strict:
        raise RuntimeError("strict=True cannot be combined with vectorize=True")


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian: for each output and input, a block with the output's shape followed by the input's.

    It takes a backward pass for each element of the outputs, or with `vectorize` one for all of them. The strategy
    "forward-mode", which needs `vectorize`, suits functions that have fewer inputs than outputs.
    """
    _check_strategy(strategy, vectorize, strict)
    if strategy == "forward-mode":
        return _in_forward_mode(func, inputs, create_graph)
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.jacobian(at.returned, at.outputs, vectorize)


@enable_grad()
def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Hessian of a scalar function: the Jacobian of its gradient."""
    _check_strategy(outer_jacobian_strategy, vectorize, strict)
    if outer_jacobian_strategy == "forward-mode":

        def gradient(*values: Tensor) -> Any:
            tracked = tuple(value if value.requires_grad else ops.alias(value).requires_grad_() for value in values)
            return _nested_as(inputs, _Evaluation(func, tracked, True, False).gradient())

        return _in_forward_mode(gradient, inputs, create_graph)
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.jacobian(inputs, at.gradient(), vectorize)
