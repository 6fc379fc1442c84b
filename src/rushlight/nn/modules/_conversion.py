"""Moving a module's tensors to another device or dtype."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn.parameter import Parameter, is_lazy
from rushlight.tensors.subclasses import is_wrapper


def _take_attributes(wrapper: Tensor, source: Tensor) -> None:
    """A wrapper's values are in its attributes, or its slots."""
    vars(wrapper).update(vars(source))
    for kind in type(source).__mro__[: type(source).__mro__.index(Tensor)]:
        for name, member in vars(kind).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(source, name):
                setattr(wrapper, name, getattr(source, name))


def converted(parameter: Tensor, fn: Callable[[Tensor], Tensor]) -> Tensor:
    """The parameter, and its gradient, after `fn`. It is the same object, so that optimizers and ties still hold."""
    grad = parameter.grad
    with rushlight.no_grad():
        data = fn(parameter.data if is_lazy(parameter) else parameter)
        new_grad = None if grad is None else fn(grad)
    if data is parameter and new_grad is grad:
        return parameter
    if data.is_meta != parameter.is_meta and not is_lazy(parameter):
        # A tensor with values and one without are not the same thing to those who still hold the old one.
        parameter = Parameter(data, parameter.requires_grad)
    else:
        parameter.grad = None
        parameter.data = data
        if is_wrapper(data) and type(data) is type(parameter):
            _take_attributes(parameter, data)
    parameter.grad = new_grad
    return parameter


def _destination(
    device: Any = None, dtype: Any = None, non_blocking: bool = False, *, tensor: Tensor | None = None
) -> tuple[rushlight.device | None, rushlight.dtype | None, bool]:
    """Sort out the three spellings of `to`: by device and dtype, by dtype alone, and by example."""
    if isinstance(device, Tensor | rushlight.dtype):
        non_blocking = non_blocking or bool(dtype)
        tensor, dtype, device = (device, None, None) if isinstance(device, Tensor) else (None, device, None)
    if tensor is not None:
        device, dtype = tensor.device, tensor.dtype
    if dtype is not None and not (isinstance(dtype, rushlight.dtype) and (dtype.is_floating_point or dtype.is_complex)):
        raise TypeError(f"a module can be cast only to a floating-point or complex dtype, got {dtype}")
    return None if device is None else rushlight.device(device), dtype, non_blocking


def converter(*args: Any, memory_format: Any = None, **kwargs: Any) -> Callable[[Tensor], Tensor]:
    """What `Module.to` does to each tensor, given these arguments."""
    device, dtype, non_blocking = _destination(*args, **kwargs)

    def convert(tensor: Tensor) -> Tensor:
        inexact = tensor.is_floating_point() or tensor.is_complex()
        layout = {"memory_format": memory_format} if memory_format and tensor.ndim in (4, 5) else {}
        return tensor.to(device or tensor.device, (inexact and dtype) or tensor.dtype, non_blocking, **layout)

    return convert
