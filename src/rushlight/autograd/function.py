"""`Function`: an operation whose derivative the user writes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from rushlight import _core
from rushlight.declare import Tensor, journal, ops


class FunctionCtx(_core.Node):
    """The `ctx` of one call of a `Function`. It is also that call's node in the graph."""

    _function: ClassVar[type[Function]]
    needs_input_grad: tuple[bool, ...] = ()
    materialize_grads = True
    _is_tensor: tuple[bool, ...] = ()
    _to_save: tuple[Tensor | None, ...] = ()
    _for_forward: tuple[Tensor | None, ...] = ()
    _shown: tuple[Tensor | None, ...] | None = None
    _dirty: tuple[Tensor, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _count_saved = 0
    _records = False

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, which checks that nothing has written to them since."""
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` in `jvp`."""
        self._for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that `forward` wrote to. It must return each of them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros (the default) or None for an output that has no gradient."""
        self.materialize_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given; in `jvp`, what `save_for_forward` was."""
        return tuple(map(self._unpack, range(self._count_saved))) if self._shown is None else self._shown

    saved_variables = saved_tensors  # its older name

    def _kept_for_forward(self) -> tuple[Tensor | None, ...]:
        return self._for_forward or self._to_save

    def _with_saved(self, saved: tuple[Tensor | None, ...], method: Callable[..., Any], *args: Any) -> Any:
        """Calls a method of the Function, which finds these as its `saved_tensors`."""
        self._shown = saved
        try:
            return method(self, *args)
        finally:
            self._shown = None

    def _finish(self, args: tuple[Any, ...], returned: Any) -> Any:
        """Makes this node the history of what `forward` returned."""
        outputs, records = returned if isinstance(returned, tuple) else (returned,), self._records
        inputs, dirty, constant = (set(map(id, group)) for group in (args, self._dirty, self._constant))
        if not dirty <= set(map(id, outputs)):
            raise RuntimeError(f"{self._function.__name__} marked a tensor as dirty, but did not return it")
        results, seen = [], set()
        for output in outputs:
            result, key = output, id(output)
            differentiable = False
            if isinstance(output, Tensor):
                inexact = output.is_floating_point() or output.is_complex()
                differentiable = records and inexact and key not in constant
                result = _own_result(output, differentiable, key in dirty, key in inputs or key in seen)
                seen.add(key)
            self._add_result(result, differentiable, key in dirty)
            results.append(result)
        to_save = self._to_save
        self._to_save = self._for_forward = self._dirty = self._constant = ()
        for position, value in enumerate(to_save):
            if value is not None and not isinstance(value, Tensor):
                raise TypeError(f"save_for_backward(): argument {position} is a {type(value).__name__}, not a tensor")
        if records:
            self._save(to_save)
            self._count_saved = len(to_save)
        return tuple(results) if outputs is returned else results[0]

    def _run_backward(self, grads: tuple[Tensor | None, ...], needs: tuple[bool, ...]) -> list[Tensor | None]:
        """The engine calls this."""
        if self.materialize_grads and any(grad is None for grad in grads):
            grads = tuple(
                ops.zeros(info[0], dtype=info[1], device=info[2]) if grad is None and info else grad
                for grad, info in zip(grads, self._results, strict=True)
            )
        function, count = self._function, len(self._is_tensor)
        answer = (function.backward if function.vjp is Function.vjp else function.vjp)(self, *grads)
        results = answer if isinstance(answer, tuple) else (answer,)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{self.name()} returned an incorrect number of gradients (expected {count}, got {len(results)})"
            )
        pairs = list(zip(results, self._is_tensor, strict=False))
        for position, (result, is_tensor) in enumerate(pairs):
            if result is not None and not is_tensor:
                raise RuntimeError(f"{self.name()} returned a gradient for argument {position}, which is not a tensor")
        return [result for result, is_tensor in pairs if is_tensor]


def _own_result(output: Tensor, differentiable: bool, dirty: bool, shared: bool) -> Tensor:
    """The tensor whose history may be set for `output`: itself, unless others rely on the history that it has."""
    if dirty:
        if not differentiable and output.grad_fn is not None and _core.is_grad_enabled():
            output.detach_()
        return output
    if not differentiable:
        return output.detach() if output.requires_grad else output
    if not (shared or output.grad_fn is not None or (output.requires_grad and output._base is None)):
        return output
    recording = _core.swap_grad_enabled(False)
    try:
        return ops.alias(output)
    finally:
        _core.swap_grad_enabled(recording)


class Function:
    """Subclass this with static methods `forward` and `backward`, and call `apply`.

    Either `forward(ctx, *args)` fills `ctx` itself, or `forward(*args)` leaves that to `setup_context`. The
    transforms of `func` need the second form; forward mode also needs `jvp`, and `vmap` needs `vmap` or, if all the
    methods are written in operators, `generate_vmap_rule = True`.
    """

    _backward_cls: ClassVar[type[FunctionCtx]]
    generate_vmap_rule = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = {"_function": cls, "_forward_cls": cls, "__module__": cls.__module__}
        cls._backward_cls = type(f"{cls.__name__}Backward", (FunctionCtx,), members)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called through an instance; use {type(self).__name__}.apply(...)")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the outputs. Nothing that it does is recorded."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Saves what `backward` needs, if `forward` takes no `ctx`."""
        raise NotImplementedError("this Function does not define setup_context")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each output, one (or None) for each argument of `forward`."""
        raise NotImplementedError("a Function must define backward, or vjp, to be differentiated")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """From a tangent for each argument of `forward`, one for each output."""
        raise NotImplementedError("a Function must implement the jvp function to be used in forward mode")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> Any:
        """`(outputs, out_dims)` for batches that lie along `in_dims`. `info` has `batch_size` and `randomness`."""
        raise NotImplementedError("this Function does not define vmap")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and records the call if an argument requires a gradient."""
        if not journal.is_open():
            return cls._run_forward(args, kwargs)
        with journal.span(cls.__name__, tensors=args):
            return cls._run_forward(args, kwargs)

    @classmethod
    def _run_forward(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        separate = cls.setup_context is not Function.setup_context
        if kwargs or separate:
            args = _positional(cls.forward, args, kwargs, takes_ctx=not separate)
        if _core.any_transformed(args):
            from rushlight.autograd import function_levels

            return function_levels.apply(cls, args)
        ctx, output = cls._evaluate(args)
        return ctx._finish(args, output)

    @classmethod
    def _context(cls, args: tuple[Any, ...]) -> FunctionCtx:
        ctx = cls._backward_cls()
        ctx._is_tensor = tuple(isinstance(arg, Tensor) for arg in args)
        ctx.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
        if any(ctx.needs_input_grad) and _core.is_grad_enabled() and not _core.is_inference_mode_enabled():
            ctx._records = True
            ctx._link([arg for arg in args if isinstance(arg, Tensor)])
        return ctx

    @classmethod
    def _evaluate(cls, args: tuple[Any, ...]) -> tuple[FunctionCtx, Any]:
        """A context that is filled but not finished, and what `forward` returned."""
        ctx = cls._context(args)
        recording = _core.swap_grad_enabled(False)
        try:
            if cls.setup_context is Function.setup_context:
                output = cls.forward(ctx, *args)
            else:
                output = cls.forward(*args)
                cls.setup_context(ctx, args, output)
        finally:
            _core.swap_grad_enabled(recording)
        for tensor in ctx._dirty:
            _core.count_write(tensor)
        return ctx, output


def _positional(
    forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], takes_ctx: bool
) -> tuple[Any, ...]:
    """Every argument of `forward`, defaults included, in order."""
    code = getattr(forward, "__code__", None)
    if (
        code
        and not kwargs
        and not code.co_kwonlyargcount
        and len(args) + takes_ctx == code.co_argcount
        and not hasattr(forward, "__wrapped__")
    ):
        return args
    import inspect

    bound = inspect.signature(forward).bind(*[None] * takes_ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"apply(): forward cannot have keyword-only parameters, got {list(bound.kwargs)}")
    return bound.args[takes_ctx:]


class _NoSecondDerivative(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(count: int, *tensors: Any) -> Any:
        return tuple(None if tensor is None else tensor.detach() for tensor in tensors[:count])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that autograd cannot follow, so that asking for a second derivative raises."""

    @functools.wraps(backward)
    def unrecorded(ctx: Any, *grads: Any) -> Any:
        recording = _core.swap_grad_enabled(False)
        try:
            answer = backward(ctx, *grads)
        finally:
            _core.swap_grad_enabled(recording)
        if not recording:
            return answer
        results = answer if isinstance(answer, tuple) else (answer,)
        return _NoSecondDerivative.apply(len(results), *results, *grads)

    return unrecorded
