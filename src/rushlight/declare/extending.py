"""How Python code adds to the core: methods for its types, and the functions that it calls back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight import _core

Supplied = TypeVar("Supplied", bound=Callable[..., Any])
_CLASS_FURNITURE = {"__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__qualname__"}
_CLASS_FURNITURE |= {"__firstlineno__", "__static_attributes__"}


def extend(target: type) -> Callable[[type], type]:
    """A class decorator that copies the class's functions and properties onto `target`."""

    def copy_members(source: type) -> type:
        for name, member in vars(source).items():
            if name not in _CLASS_FURNITURE:
                setattr(target, name, member)
        return source

    return copy_members


def supply(function: Supplied) -> Supplied:
    """Hands a function or class to the core, which asks for it by name."""
    _core.supplied[function.__name__] = function
    return function
