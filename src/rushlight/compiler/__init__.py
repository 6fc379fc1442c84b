"""`compile`, which runs a program as it is written and fuses its passes over memory. See `docs/compile.md`."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from rushlight import _core
from rushlight.autograd.grad_mode import ImmediateSwitch as _ImmediateSwitch
from rushlight.declare import layers
from rushlight.lazy import if_loaded as _if_loaded

T = TypeVar("T")

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_STANCES = (
    "default",
    "force_eager",
    "eager_on_recompile",
    "fail_on_recompile",
    "eager_then_compile",
    "aot_eager_then_compile",
)
_NEVER = 2**63 - 1  # as the least work that is worth deferring
_FUSING_BACKENDS, _PLAIN_BACKENDS = ("inductor",), ("aot_eager", "cudagraphs", "eager")


class _Wrapped(functools.partial[Any]):
    """A function that is called through another. Unlike a closure, it puts no frame between a program's own."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self.args[0]), "__get__")
        return types.MethodType(self, instance) if binds else self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        found = functools.reduce(
            lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if found is self else (_wrap, (self.func, *self.args))


def _wrap(caller: Callable[..., Any], model: Any) -> Any:
    if isinstance(model, _if_loaded("rushlight.nn.modules.module", "Module", ())):
        from rushlight.compiler.modules import OptimizedModule

        return OptimizedModule(caller, model)
    if isinstance(model, staticmethod | classmethod):
        return type(model)(_wrap(caller, model.__func__))
    if not callable(model):
        raise RuntimeError(f"compile(): expected a function or a module, got {type(model).__name__}")
    if isinstance(model, type):
        if "__call__" in dir(model):
            model.__call__ = _wrap(caller, model.__call__)  # type: ignore[method-assign]
        return model
    return functools.update_wrapper(_Wrapped(caller, model), model)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: Any = None,
) -> Any:
    """The function or module with its pointwise operators and reductions fused, or a decorator that gives that.

    No graph is captured, so none can break (`fullgraph`), and sizes are always arguments of the kernels (`dynamic`).
    Every `mode` makes the same kernels, and `options` tune a compiler that is not here. The back ends "eager",
    "aot_eager" and "cudagraphs" fuse nothing, and with `disable` the model is returned as it is. `name`,
    `recompile_limit`, `isolate_recompiles` and `shapes_spec` describe captured graphs, and so have nothing to apply to.
    """
    if mode is not None and options is not None:
        raise RuntimeError("compile(): give either mode or options, not both")
    if mode not in (None, *_MODES):
        raise RuntimeError(f"compile(): mode must be one of {_MODES}, got {mode!r}")
    if disable:
        return allow_in_graph if model is None else model
    if callable(backend):
        raise NotImplementedError("compile(): no graph is captured, so none can be given to a custom back end")
    if backend not in (None, *list_backends()):
        raise RuntimeError(f"compile(): backend must be one of {list_backends()}, got {backend!r}")
    importlib.import_module("rushlight.compiler.pending")  # which the core calls
    caller = operator.call if backend in _PLAIN_BACKENDS else _core.call_fused
    return functools.partial(_wrap, caller) if model is None else _wrap(caller, model)


def _call_unfused(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    was_on = bool(_core.layers_on() & layers.FUSION)
    try:
        layers.switch(layers.FUSION, False)
        return function(*args, **kwargs)
    finally:
        layers.switch(layers.FUSION, was_on)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """The function or module with fusion off while it runs, or a decorator that gives that.

    Operators do not know which frame called them, so that covers what it calls, `recursive` or not.
    """
    return functools.partial(_wrap, _call_unfused) if fn is None else _wrap(_call_unfused, fn)


class set_stance(_ImmediateSwitch):
    """Under "force_eager" compiled functions fuse nothing, on any thread: from now on, or in a block or a function.

    The other stances say when to capture a graph again, and none is ever captured.
    """

    _least_fused: ClassVar[int] = 0

    def __init__(
        self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: str | None = None
    ) -> None:
        if stance not in _STANCES:
            raise RuntimeError(f"set_stance(): stance must be one of {_STANCES}, got {stance!r}")
        if force_backend not in (None, *list_backends()):
            raise RuntimeError(f"set_stance(): force_backend must be one of {list_backends()}, got {force_backend!r}")
        super().__init__(stance == "force_eager" or force_backend in _PLAIN_BACKENDS)

    @staticmethod
    def _swap(is_eager: bool) -> bool:
        was_eager = _core.least_deferred() == _NEVER
        if is_eager and not was_eager:
            set_stance._least_fused = _core.swap_least_deferred(_NEVER)
        elif was_eager and not is_eager:
            _core.swap_least_deferred(set_stance._least_fused)
        return was_eager


def is_compiling() -> bool:
    """Whether the code is being traced instead of run. It never is, so a program takes its usual branches."""
    return False


def list_backends(exclude_tags: Any = ()) -> list[str]:
    """The names that `compile` accepts as `backend`. None of them has a tag."""
    return sorted((*_FUSING_BACKENDS, *_PLAIN_BACKENDS))


def allow_in_graph(fn: T) -> T:
    """Marks a function for a compiler that captures graphs. It is returned unchanged."""
    return fn


def reset() -> None:
    """Forgets how programs were divided into kernels. The cache on the disk is kept."""
    if forget_plans := _if_loaded("rushlight.compiler.running", "forget_plans"):
        forget_plans()


def cudagraph_mark_step_begin() -> None:
    """Marks an iteration for CUDA graphs, which are not used."""


assume_constant_result = nested_compile_region = allow_in_graph
is_dynamo_compiling = is_exporting = is_compiling
