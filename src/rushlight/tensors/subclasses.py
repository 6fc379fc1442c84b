"""Subclasses of Tensor: those that survive operators, and wrappers that hold their elements elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import DType, Layout, MemoryFormat, Tensor, extend, layers, ops, supply
from rushlight.interception.function_modes import DisableTorchFunctionSubclass, overrides_functions

_NO_INTERCEPTION = layers.FUNCTION_MODES | layers.OVERRIDES | layers.OBSERVERS


@supply
def layers_of_class(kind: type[Tensor]) -> int:
    """The layers that every call with a tensor of this class goes through."""
    found = layers.OVERRIDES if overrides_functions(kind) else 0
    if kind.__torch_dispatch__ is Tensor.__torch_dispatch__:
        return found
    import rushlight.interception.dispatch_modes  # noqa: F401  # it is the layer's handler

    # A class that takes over the primitives makes its own results, unless it overrides the public calls too.
    inherits_default = getattr(kind.__torch_function__, "__func__", None) is vars(Tensor)["__torch_function__"].__func__
    return layers.OBSERVERS | (0 if inherits_default else found)


def is_wrapper(tensor: Tensor) -> bool:
    """Whether the tensor came from `_make_wrapper_subclass`, and so has no elements of its own."""
    return bool(layers_of_class(type(tensor)) & layers.OBSERVERS) and not tensor.untyped_storage().nbytes()


def _rewrapped(result: Any, cls: type) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    if isinstance(result, list | tuple) and any(isinstance(item, Tensor) for item in result):
        return type(result)(_rewrapped(item, cls) for item in result)
    return result


@extend(Tensor)
class _Subclassing:
    @classmethod
    def __torch_function__(cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs the call as for plain tensors, and gives its results this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with DisableTorchFunctionSubclass():
            return _rewrapped(func(*args, **(kwargs or {})), cls)

    @staticmethod
    def __torch_dispatch__(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs a primitive on the tensors' own elements, without offering it to anything again."""
        with layers.Off(layers.OBSERVERS):
            return func(*args, **(kwargs or {}))

    @staticmethod
    def _make_subclass(cls: Any, data: Tensor, require_grad: bool = False) -> Any:
        """A leaf of the subclass `cls` that shares the elements of `data`."""
        with layers.Off(_NO_INTERCEPTION):
            made = _core.make_subclass(cls, ops.detach(data))
        made.requires_grad = require_grad
        return made

    @staticmethod
    def _make_wrapper_subclass(
        cls: Any,
        size: Sequence[int],
        strides: Sequence[int] | None = None,
        storage_offset: int | None = None,
        memory_format: MemoryFormat | None = None,
        dtype: DType | None = None,
        layout: Layout = _core.strided,
        device: Any = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Any:
        """A tensor of the subclass `cls` that has no elements: its `__torch_dispatch__` answers for it."""
        if cls.__torch_dispatch__ is Tensor.__torch_dispatch__:
            raise TypeError(f"{cls.__name__} must define __torch_dispatch__ to be a wrapper")
        strides = (
            _core.strides_in_format(size, memory_format or _core.contiguous_format) if strides is None else strides
        )
        with layers.Off(_NO_INTERCEPTION):
            room = ops.empty(2**58, dtype=dtype, layout=layout, device=_core.meta, pin_memory=pin_memory)
            model = ops.detach(ops.as_strided(room, size, strides, storage_offset))
        made = _core.make_wrapper(cls, model, _core.device(device or "cpu"))
        made.requires_grad = requires_grad
        return made

    def as_subclass(self: Any, cls: Any) -> Any:
        """A tensor of the subclass `cls` with the same elements, through which gradients flow back to this one."""
        with layers.Off(_NO_INTERCEPTION):
            return _core.make_subclass(cls, ops.alias(self))
