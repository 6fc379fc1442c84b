"""`compile` and its markers. Compiling may change only a program's speed, so running it as written is correct."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """The function or module itself, or a decorator that returns it. The options only tune a compiler."""
    if callable(backend) and not disable:
        raise NotImplementedError("compile(): no graph is captured, so none can be given to a custom back end")
    return allow_in_graph if model is None else model


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Marks a function as one that must run as written, as all do."""
    return allow_in_graph if fn is None else fn


def allow_in_graph(fn: T) -> T:
    """Marks a function for a graph compiler. It is returned unchanged."""
    return fn


def is_compiling() -> bool:
    """Whether the code is being traced instead of run, which it never is."""
    return False


def reset() -> None:
    """Forgets compiled code, of which there is none."""


assume_constant_result = allow_in_graph
is_dynamo_compiling = is_exporting = is_compiling
cudagraph_mark_step_begin = reset
