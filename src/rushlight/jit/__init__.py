"""TorchScript's markers, which behave as they do in PyTorch with `PYTORCH_JIT=0`: code runs as the Python it is."""

from __future__ import annotations

from typing import Any, Final, TypeVar

from rushlight.compiler import allow_in_graph, is_compiling

T = TypeVar("T")

is_scripting = is_tracing = is_compiling
export = interface = script_if_tracing = script_method = unused = allow_in_graph


def script(obj: T, optimize: object = None, _frames_up: int = 0, _rcb: object = None, example_inputs: Any = None) -> T:
    """The function, class or module itself."""
    return obj


def ignore(drop: Any = False, **kwargs: object) -> Any:
    """Marks a function that TorchScript is to leave as Python. It works with or without parentheses."""
    return drop if callable(drop) else allow_in_graph


def annotate(the_type: object, the_value: T) -> T:
    """The value, whose type only a compiler needs."""
    return the_value


class TracerWarning(Warning):
    """What a tracer would warn with. Libraries filter it."""


def Attribute(value: T, type: object) -> T:
    """The value of a module's attribute, whose type only a compiler needs."""
    return value
