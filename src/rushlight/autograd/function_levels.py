"""A custom `Function` under the transforms: one level takes the call, and applies the Function again for the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight import _core
from rushlight.autograd.function import Function, FunctionCtx
from rushlight.autograd.grad_mode import no_grad, set_grad_enabled
from rushlight.declare import Tensor, ops
from rushlight.transforms import Batch, Forward, Reverse
from rushlight.transforms.forward import Dual
from rushlight.transforms.levels import Args, is_inexact, map_tensors, results_in
from rushlight.transforms.mapping import dims_of_leaves
from rushlight.utils._pytree import tree_flatten


class VmapInfo(NamedTuple):
    """The first argument of a Function's `vmap`."""

    batch_size: int
    randomness: str


def apply(function: type[Function], args: Args) -> Any:
    """`function.apply`, for arguments that a transform has touched."""
    args = tuple(_core.live_part(arg) if isinstance(arg, Tensor) else arg for arg in args)
    level = _core.top_level(args)
    if level is None:
        ctx, output = function._evaluate(args)
        return ctx._finish(args, output)
    if isinstance(level, Forward):
        with level.suspended():
            return _with_tangents(level, function, args)
    _require_setup_context(function)
    return _recorded(level, function, args) if isinstance(level, Reverse) else _batched(level, function, args)


def _require_setup_context(function: type[Function]) -> None:
    if function.setup_context is Function.setup_context:
        raise RuntimeError(
            f"to be used with vmap, grad and their kin, {function.__name__} must override the setup_context "
            "staticmethod, and its forward must not take ctx: each level needs a context of its own"
        )


def _like(output: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(output, tuple) else items[0]


def _unwrapped(level: Any, value: Any) -> Any:
    inner = level.unwrap(value)
    return value if inner is None else inner


def _recorded(level: Reverse, function: type[Function], args: Args) -> Any:
    inner = [_unwrapped(level, arg) for arg in args]
    # To this level, a tensor of an earlier one is a constant.
    args = tuple(
        level.wrap(arg) if arg is held and isinstance(arg, Tensor) and arg.requires_grad else arg
        for arg, held in zip(args, inner, strict=True)
    )
    ctx = function._context(args)
    with set_grad_enabled(_core.is_grad_enabled() and level.records_outside):
        output = apply(function, tuple(inner))
    given = {id(held): arg for arg, held in zip(args, inner, strict=True) if isinstance(arg, Tensor)}
    results = [
        given[id(result)] if id(result) in given else level.wrap(result) if is_inexact(result) else result
        for result in results_in(output)
    ]
    with no_grad():
        function.setup_context(ctx, args, _like(output, results))
    for position, result in enumerate(results):
        if is_inexact(result) and level.unwrap(result) is None:  # a constant argument, which came back
            if any(result is each for each in ctx._dirty):
                level.adopt(result)
            else:
                results[position] = level.wrap(result)
    return ctx._finish(args, _like(output, results))


def _with_tangents(level: Forward, function: type[Function], args: Args) -> Any:
    tangents = [level.tangent(arg) for arg in args]
    if _core.top_level(args) is None:
        ctx, output = function._evaluate(args)
        kept, dirty, constant = ctx._kept_for_forward(), ctx._dirty, ctx._constant
        made, output = output, ctx._finish(args, output)
    else:
        _require_setup_context(function)
        made = output = apply(function, args)
        ctx = function._backward_cls()
        ctx.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
        with no_grad():
            function.setup_context(ctx, args, output)
        kept, dirty, constant = ctx._kept_for_forward(), ctx._dirty, ctx._constant
    if _core.is_inference_mode_enabled() or all(tangent is None for tangent in tangents):
        return output
    for position, (arg, tangent) in enumerate(zip(args, tangents, strict=True)):
        if tangent is None and isinstance(arg, Tensor) and ctx.materialize_grads:
            tangents[position] = ops.zeros_like(arg)
        elif tangent is not None and any(arg is each for each in dirty):
            tangents[position] = tangent.clone()  # `jvp` updates it in place
    found = results_in(ctx._with_saved(kept, function.jvp, *tangents))
    results = list(results_in(output))
    if len(found) != len(results):
        raise RuntimeError(
            f"{function.__name__}.jvp returned an invalid number of forward gradients (expected {len(results)}, "
            f"got {len(found)})"
        )
    for position, (source, result, tangent) in enumerate(zip(results_in(made), results, found, strict=True)):
        if not is_inexact(result):
            continue
        tangent = None if any(source is each for each in constant) else _checked_tangent(function, tangent, result)
        if any(source is each for each in dirty):
            level.write(result, tangent)
        elif any(result is arg for arg in args):
            results[position] = level.paired(result, tangent)
        else:
            level.attach(result, Dual(tangent))
    return _like(output, results)


def _checked_tangent(function: type[Function], tangent: Any, result: Tensor) -> Tensor | None:
    if tangent is not None and (not isinstance(tangent, Tensor) or tangent.shape != result.shape):
        found = f"shape {list(tangent.shape)}" if isinstance(tangent, Tensor) else type(tangent).__name__
        raise RuntimeError(f"{function.__name__}.jvp must give a tangent of shape {list(result.shape)}, got {found}")
    return None if tangent is None else tangent.to(result.dtype)


def _batched(level: Batch, function: type[Function], args: Args) -> Any:
    has_rule = function.vmap is not Function.vmap
    if has_rule == function.generate_vmap_rule:
        raise RuntimeError(
            f"to be used with vmap, {function.__name__} needs either a vmap staticmethod or generate_vmap_rule = True, "
            f"but it {'has both' if has_rule else 'does not have vmap support'}"
        )

    def generated(info: VmapInfo, in_dims: Args, *batches: Any) -> tuple[Any, Args]:
        output = _Mapped.apply(_Plan(function, info, in_dims), *batches)
        return output, _like(output, [0 if isinstance(each, Tensor) else None for each in results_in(output)])

    return by_vmap_rule(level, function.__name__, function.vmap if has_rule else generated, args)


def by_vmap_rule(level: Batch, name: str, rule: Callable[..., Any], args: Args) -> Any:
    """Runs a user's `rule(info, in_dims, *batches)`, which returns `(output, out_dims)`."""
    leaves, spec = tree_flatten(args)
    in_dims = spec.unflatten([None if level.unwrap(leaf) is None else 0 for leaf in leaves])
    with level.set_aside():
        batches = spec.unflatten([_unwrapped(level, leaf) for leaf in leaves])
        answer = rule(VmapInfo(level.size, level.randomness), in_dims, *batches)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise RuntimeError(
            f"the vmap rule of {name} must have two returns, (output, out_dims), got {type(answer).__name__}"
        )
    results, spec = tree_flatten(answer[0])
    dims = dims_of_leaves(answer[1], spec)
    if dims is None:
        raise RuntimeError(f"the vmap rule of {name} gave out_dims {answer[1]!r}, incompatible with its output {spec}")
    # An argument that comes back, as one that was written to must, stays itself.
    given = {id(level.unwrap(leaf)): leaf for leaf in leaves if level.unwrap(leaf) is not None}
    for position, (result, dim) in enumerate(zip(results, dims, strict=True)):
        if dim is not None:
            is_given = not dim and id(result) in given
            results[position] = given[id(result)] if is_given else level.wrap(result.movedim(dim, 0) if dim else result)
    return spec.unflatten(results)


class _Plan:
    """How one call of a Function with `generate_vmap_rule` is batched."""

    def __init__(self, function: type[Function], info: VmapInfo, in_dims: Args) -> None:
        self.function, self.info, self.in_dims = function, info, in_dims

    def level(self) -> Batch:
        return Batch(*self.info)

    def wrapped(self, level: Batch, values: Sequence[Any], dims: Sequence[Any]) -> Args:
        pairs = zip(values, dims, strict=True)
        return tuple(level.wrap(value) if dim == 0 and value is not None else value for value, dim in pairs)


def _dims_of(level: Batch, tensors: Sequence[Any]) -> list[int | None]:
    return [None if level.unwrap(each) is None else 0 for each in tensors]


class _Mapped(Function):
    """Maps each of another Function's methods. All its results are batched."""

    generate_vmap_rule = True

    @staticmethod
    def forward(plan: _Plan, *args: Any) -> Any:
        with plan.level() as level:
            return map_tensors(level.spread, plan.function.forward(*plan.wrapped(level, args, plan.in_dims)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Args, output: Any) -> None:
        plan, inner = inputs[0], inputs[0].function._backward_cls()
        inner.needs_input_grad = ctx.needs_input_grad[1:]
        with plan.level() as level:
            plan.function.setup_context(
                inner, plan.wrapped(level, inputs[1:], plan.in_dims), map_tensors(level.wrap, output)
            )
            groups = inner._to_save, inner._kept_for_forward(), inner._dirty, inner._constant
            ctx.saved_dims, ctx.forward_dims = _dims_of(level, groups[0]), _dims_of(level, groups[1])
            plain = [tuple(_unwrapped(level, each) for each in group) for group in groups]
        ctx._to_save, ctx._for_forward, ctx._dirty, ctx._constant = plain
        inner._to_save = inner._for_forward = inner._dirty = inner._constant = ()
        ctx.plan, ctx.inner, ctx.materialize_grads = plan, inner, inner.materialize_grads

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        function = ctx.plan.function
        method = function.backward if function.vjp is Function.vjp else function.vjp
        found = _mapped_method(ctx, method, ctx.saved_dims, grads, [0] * len(grads))
        # An argument that the samples share gets the sum of their gradients.
        dims = (*ctx.plan.in_dims, *[0] * len(found))
        return None, *[
            each if dim == 0 or each is None else each.sum(0) for each, dim in zip(found, dims, strict=False)
        ]

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        return _mapped_method(ctx, ctx.plan.function.jvp, ctx.forward_dims, tangents, ctx.plan.in_dims)


def _mapped_method(ctx: Any, method: Callable[..., Any], saved_dims: Any, values: Args, dims: Any) -> Args:
    inner: FunctionCtx = ctx.inner
    with ctx.plan.level() as level:
        saved = ctx.plan.wrapped(level, ctx.saved_tensors, saved_dims)
        answer = inner._with_saved(saved, method, *ctx.plan.wrapped(level, values, dims))
        return map_tensors(lambda each: level.spread(_core.live_part(each)), results_in(answer))
