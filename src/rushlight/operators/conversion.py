"""Copying and filling, and changing a tensor's dtype, device or layout in memory."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Layout, MemoryFormat, Operand, Scalar, Tensor, composite, ops, primitive


def _overwritten_grad(grad: Tensor) -> Tensor:
    return ops.zeros_like(grad)


@primitive(native=True, grads={"input": lambda grad: grad})
def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy with its own storage, laid out as `input` unless `memory_format` says otherwise."""


@composite(native=True, forms="method")
def contiguous(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """`input` itself if it is contiguous in that format (row-major by default), and otherwise a copy that is."""


@primitive(
    native=True, forms="inplace", node="CopyBackwards", grads={"input": _overwritten_grad, "src": lambda grad: grad}
)
def copy(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """The elements of `src`, broadcast and converted to fit `input`. `non_blocking` needs pinned memory."""


@primitive(
    name="fill.tensor",
    forms="inplace",
    fills=True,
    node="FillBackward3",
    aten=".Tensor",
    grads={"input": _overwritten_grad, "value": lambda grad: grad},
)
def fill_from_tensor(input: Tensor, value: Tensor) -> Tensor:
    """`input` with every element replaced by that of the 0-dimensional `value`."""
    if value.ndim:
        raise RuntimeError(f"expected a value with no dimensions, got shape {list(value.shape)}")
    out = _core.overwritten(input)
    distinct = tuple(size if stride else min(size, 1) for size, stride in zip(out.shape, out.stride(), strict=True))
    out.as_strided(distinct, out.stride()).copy_(value)
    return out


@primitive(
    native=True,
    forms="function inplace inplace_function",
    fills=True,
    node="FillBackward2",
    aten=".Scalar",
    grads={"input": _overwritten_grad},
)
def fill(input: Tensor, value: Scalar) -> Tensor:
    """`input` with every element replaced by `value`."""


@primitive(native=True, forms="inplace", fills=True, grads={"input": _overwritten_grad})
def zero(input: Tensor) -> Tensor:
    """`input` with every element replaced by zero."""


def _what_changes(input: Tensor, dtype: DType | None, device: Device | None, memory_format: Any) -> Any:
    given = {"dtype": dtype, "device": None if device is input.device else device, "memory_format": memory_format}
    return (input,), {name: value for name, value in given.items() if value is not None}


# The engine converts a gradient back.
@primitive(forms="", aten="_to_copy", aten_call=_what_changes, grads={"input": lambda grad: grad})
def to_copy(
    input: Tensor, dtype: DType | None = None, device: Device | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A copy with another dtype, on another device."""
    return ops.empty_like(input, dtype=dtype, device=device, memory_format=memory_format).copy_(input)


def _is_laid_out_as(input: Tensor, memory_format: MemoryFormat | None) -> bool:
    """Whether the strides are in that format's order, with or without gaps."""
    if memory_format is None or memory_format is _core.preserve_format:
        return True
    if not _core.suggests_channels_last(input):
        return memory_format is _core.contiguous_format
    return memory_format is (_core.channels_last if input.ndim == 4 else _core.channels_last_3d)


def _converted(
    input: Tensor,
    dtype: DType,
    device: Device,
    copy: bool,
    memory_format: MemoryFormat | None,
    non_blocking: bool = False,
) -> Tensor:
    stays = device is input.device or device._resolved() is input.device
    if stays and dtype is input.dtype and not copy and _is_laid_out_as(input, memory_format):
        return input
    if non_blocking and not stays and input.layout is _core.strided:
        arrives_pinned = input.is_cuda and device.name == "cpu"
        if arrives_pinned or input.is_pinned():
            out = ops.empty_like(
                input, dtype=dtype, device=device, memory_format=memory_format, pin_memory=arrives_pinned
            )
            return out.copy_(input, True)
    return to_copy(input, dtype, device, memory_format)


@composite(name="to.dtype", forms="method", aten=".dtype")
def to_dtype(
    input: Tensor,
    dtype: DType,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """The tensor as `dtype`: `input` itself if nothing has to change and `copy` is not set."""
    if dtype is input.dtype and not copy and memory_format is None:
        return input
    return _converted(input, dtype, input.device, copy, memory_format)


@composite(name="to.device", forms="method", aten=".device")
def to_device(
    input: Tensor,
    device: Device | None = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat | None = None,
    layout: Layout | None = None,
) -> Tensor:
    """The tensor on `device`, and as `dtype`."""
    if layout is not None and layout is not input.layout:
        raise NotImplementedError(f"cannot change the layout from {input.layout} to {layout}")
    return _converted(input, dtype or input.dtype, device or input.device, copy, memory_format, non_blocking)


@composite(name="to.other", forms="method", aten=".other")
def to_other(
    input: Tensor,
    other: Tensor,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """The tensor with the dtype and the device of `other`."""
    return _converted(input, other.dtype, other.device, copy, memory_format, non_blocking)


@composite(forms="method")
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and the device of `other`."""
    return _converted(input, other.dtype, other.device, False, None)


@primitive(forms="", aten="_local_scalar_dense")
def only_element(input: Tensor) -> Scalar:
    """`item()`, as an operator that a wrapper tensor can take over."""
    return input.item()
