"""Top-level functions that ask about a tensor or set up the process, and are not operators."""

from __future__ import annotations

import operator
from typing import Any

from rushlight import _core
from rushlight._core import Tensor, UntypedStorage

__all__ = [
    "is_complex",
    "is_conj",
    "is_floating_point",
    "is_inference",
    "is_neg",
    "is_nonzero",
    "is_same_size",
    "is_signed",
    "is_storage",
    "is_tensor",
    "numel",
    "set_num_threads",
    "typename",
]
_MAX_THREADS = 1024


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def is_storage(obj: Any) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, UntypedStorage)


def typename(obj: Any) -> str:
    """A tensor's `type()`, or the dotted name of a function, a class or another object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _as_function(name: str) -> Any:
    method = getattr(Tensor, name)

    def function(input: Tensor, *args: Any) -> Any:
        if not isinstance(input, Tensor):
            raise TypeError(f"{name}(): the argument 'input' must be a tensor, not {type(input).__name__}")
        return method(input, *args)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = method.__doc__
    return function


numel = _as_function("numel")
is_complex = _as_function("is_complex")
is_conj = _as_function("is_conj")
is_floating_point = _as_function("is_floating_point")
is_inference = _as_function("is_inference")
is_neg = _as_function("is_neg")
is_nonzero = _as_function("is_nonzero")
is_same_size = _as_function("is_same_size")
is_signed = _as_function("is_signed")


def set_num_threads(count: int) -> None:
    """Sets how many threads a kernel may use. Results do not depend on it."""
    if not 0 < operator.index(count) <= _MAX_THREADS:
        raise RuntimeError(f"set_num_threads(): expected a count from 1 to {_MAX_THREADS}, got {count}")
    _core.set_num_threads(count)
