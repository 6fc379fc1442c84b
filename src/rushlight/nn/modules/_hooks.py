"""Hooks that apply to every module, and the way of a call that has hooks."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight.autograd.handles import RemovableHandle

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

# What PyTorch offers beside `Module`.
__all__ = [
    "_global_backward_hooks",
    "_global_backward_pre_hooks",
    "_global_forward_hooks",
    "_global_forward_pre_hooks",
    "_has_any_global_hook",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

Hook = Callable[..., Any]
Hooks = OrderedDict[int, Any]

# Not empty while there may be a global call hook. It is a list so that importers see it change.
maybe_global_hooks: list[bool] = []

_global_buffer_registration_hooks = Hooks()
_global_module_registration_hooks = Hooks()
_global_parameter_registration_hooks = Hooks()
_global_forward_pre_hooks = Hooks()
_global_forward_hooks = Hooks()
_global_forward_hooks_with_kwargs = Hooks()
_global_forward_hooks_always_called = Hooks()
_global_backward_pre_hooks = Hooks()
_global_backward_hooks = Hooks()
_global_node_hooks = Hooks()  # those of `_global_backward_hooks` that are of the older kind


def add_hook(hooks: Hooks, hook: Hook, *marks: tuple[Hooks, bool], prepend: bool = False) -> RemovableHandle:
    """Put `hook` in `hooks`, and its key in each mapping of `marks` that comes with a true value."""
    marked = [mapping for mapping, wanted in marks if wanted]
    handle = RemovableHandle(hooks, extra_dict=marked)
    hooks[handle.id] = hook
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    for mapping in marked:
        mapping[handle.id] = True
    return handle


def _add_global_hook(hooks: Hooks, hook: Hook, *marks: tuple[Hooks, bool]) -> RemovableHandle:
    handle = add_hook(hooks, hook, *marks)
    maybe_global_hooks[:] = [True]
    return handle


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a buffer is registered; it may return a replacement."""
    return add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, submodule)` whenever a submodule is registered; it may return a replacement."""
    return add_hook(_global_module_registration_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever a parameter is registered; it may return a replacement."""
    return add_hook(_global_parameter_registration_hooks, hook)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module, ahead of its own hooks."""
    return _add_global_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module, ahead of its own hooks."""
    marks = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return _add_global_hook(_global_forward_hooks, hook, *marks)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module, ahead of its own hooks."""
    return _add_global_hook(_global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module, ahead of its own hooks."""
    return _add_global_hook(_global_backward_hooks, hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_backward_hook` for every module, ahead of its own hooks."""
    return _add_global_hook(_global_backward_hooks, hook, (_global_node_hooks, True))


def _has_any_global_hook() -> bool:
    return bool(
        _global_forward_pre_hooks or _global_forward_hooks or _global_backward_pre_hooks or _global_backward_hooks
    )


def announce(hooks: Hooks, module: Module, name: str, member: Any) -> Any:
    """Show a new member to the registration hooks, and return what is to be registered."""
    for hook in tuple(hooks.values()):
        if (replacement := hook(module, name, member)) is not None:
            member = replacement
    return member


class _WrappedHook:
    """A hook that is passed its module first, without keeping the module alive."""

    def __init__(self, hook: Hook, module: Module | None = None) -> None:
        self.__setstate__({"hook": hook, "module": module})

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args) if self.module else self.hook(*args)

    def __getstate__(self) -> dict[str, Any]:
        return {"hook": self.hook, "with_module": bool(self.module), "module": self.module and self.module()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook = state["hook"]
        self.module = None if state.get("module") is None else weakref.ref(state["module"])


_WrappedHook.__module__ = "rushlight.nn.modules.module"  # where PyTorch's pickles look for it


def _apply_pre_hooks(module: Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    for key, hook in (*_global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()):
        if key not in module._forward_pre_hooks_with_kwargs:
            if (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        elif (changed := hook(module, args, kwargs)) is not None:
            if not isinstance(changed, tuple) or len(changed) != 2:
                raise RuntimeError(f"a pre-hook with keywords must return None or (args, kwargs), got {changed!r}")
            args, kwargs = changed
    return args, kwargs


def _apply_post_hook(module: Module, key: int, hook: Hook, args: Any, kwargs: Any, result: Any) -> Any:
    if key in module._forward_hooks_with_kwargs or key in _global_forward_hooks_with_kwargs:
        changed = hook(module, args, kwargs, result)
    else:
        changed = hook(module, args, result)
    return result if changed is None else changed


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `forward` between its hooks, and arrange for the backward hooks to run later."""
    result, watcher = None, None
    started = set()
    try:
        if module._backward_hooks or module._backward_pre_hooks or _global_backward_hooks or _global_backward_pre_hooks:
            from rushlight.nn.modules._gradient_hooks import GradientWatcher

            watcher = GradientWatcher(module)
        args, kwargs = _apply_pre_hooks(module, args, kwargs)
        if watcher:
            args = watcher.watch_inputs(args)
        result = module.forward(*args, **kwargs)
        for key, hook in (*_global_forward_hooks.items(), *module._forward_hooks.items()):
            started.add(key)
            result = _apply_post_hook(module, key, hook, args, kwargs, result)
        return watcher.watch_result(result) if watcher else result
    except Exception:
        owed = {*_global_forward_hooks_always_called, *module._forward_hooks_always_called} - started
        for key, hook in (*_global_forward_hooks.items(), *module._forward_hooks.items()):
            if key in owed:
                try:
                    result = _apply_post_hook(module, key, hook, args, kwargs, result)
                except Exception as error:
                    warnings.warn(f"a forward hook failed while another error was on its way: {error!r}", stacklevel=2)
        raise
