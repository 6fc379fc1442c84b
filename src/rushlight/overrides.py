"""Taking over calls with `__torch_function__`, and letting functions written in Python be taken over too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from rushlight.interception.function_modes import TorchFunctionMode, handle_torch_function, has_torch_function

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "resolve_name",
    "wrap_torch_function",
]


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that lets every call through."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function`, with the values as separate arguments."""
    return has_torch_function(relevant_args)


has_torch_function_unary = has_torch_function_variadic


def is_tensor_like(inp: Any) -> bool:
    """Whether the value is a tensor, or can stand in for one."""
    return hasattr(type(inp), "__torch_function__")


def resolve_name(f: Any) -> str | None:
    """The dotted name by which PyTorch's users know a function that a mode was given."""
    module = getattr(f, "__module__", None) or getattr(getattr(f, "__objclass__", None), "__module__", "")
    package, _, rest = module.partition(".")
    return ".".join(filter(None, ("torch", rest, f.__qualname__))) if package in ("rushlight", "torch") else None


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that makes a function overridable. `dispatcher` picks the relevant values from its arguments."""

    def decorate(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate
