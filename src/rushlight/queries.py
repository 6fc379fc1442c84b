"""Top-level functions that ask about a tensor or set up the process, and are not operators."""

from __future__ import annotations

import operator
from typing import Any

from rushlight import _core
from rushlight._core import Tensor, UntypedStorage

__all__ = [
    "detach_",
    "get_device",
    "get_num_interop_threads",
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
    "resize_as_",
    "set_flush_denormal",
    "set_num_interop_threads",
    "set_num_threads",
    "typename",
    "zero_",
]
_MAX_THREADS = 1024
_interop_threads = [1]


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def is_storage(obj: Any) -> bool:
    """Whether `obj` is a storage."""
    from rushlight.tensors.typed_storages import TypedStorage

    return isinstance(obj, UntypedStorage | TypedStorage)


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
detach_ = _as_function("detach_")
resize_as_ = _as_function("resize_as_")
zero_ = _as_function("zero_")
get_device = _as_function("get_device")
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


def set_num_interop_threads(count: int) -> None:
    """Sets the most threads that may run operators side by side. Each runs on its caller's, so any limit is kept."""
    if operator.index(count) <= 0:
        raise RuntimeError(f"set_num_interop_threads(): expected a positive count, got {count}")
    _interop_threads[0] = operator.index(count)


def get_num_interop_threads() -> int:
    """The limit that `set_num_interop_threads` sets."""
    return _interop_threads[0]


def set_flush_denormal(mode: bool) -> bool:
    """Returns whether the request could be met. Subnormal numbers are never flushed to zero, so only False can."""
    return not mode
