"""Convolution in one to three dimensions, and its transpose: the checks and sizes in front of `convolving.py`."""

from __future__ import annotations

from functools import lru_cache
from operator import index
from typing import Any

from rushlight.declare import (
    Ints,
    Tensor,
    composite,
    ops,
)
from rushlight.declare import bool as boolean
from rushlight.operators.convolving import bias_grad

_LARGEST_STEP = 2**31 - 1


def _for_each_dim(name: str, values: Ints, dims: int, least: int) -> Ints:
    if len(values) == 1:
        values = (values[0],) * dims
    if len(values) != dims or min(values) < least or max(values) > _LARGEST_STEP:
        raise RuntimeError(f"expected as {name} one or {dims} integers from {least} to 2**31 - 1, got {list(values)}")
    return values


def _padding_from(given: Any) -> Ints | str:
    """A tuple of integers, or "same"."""
    if not isinstance(given, str):
        return tuple(map(index, given)) if isinstance(given, list | tuple) else (index(given),)
    if given not in ("same", "valid"):
        raise RuntimeError(f"expected integers, 'same' or 'valid' as padding, got {given!r}")
    return given if given == "same" else (0,)


def _check_shapes(input: Ints, weight: Ints, bias: Ints | None, groups: int, transposed: bool) -> None:
    if groups < 1 or weight[0] < groups or weight[0] % groups:
        raise RuntimeError(f"expected groups that divide the weight's first size, got {groups} for {list(weight)}")
    inward, outward = (weight[0], weight[1] * groups) if transposed else (weight[1] * groups, weight[0])
    if input[1] != inward:
        raise RuntimeError(
            f"expected {inward} input channels for a weight of shape {list(weight)} and groups={groups}, "
            f"got {input[1]} in shape {list(input)}"
        )
    if bias is not None and bias != (outward,):
        raise RuntimeError(f"expected a bias of shape {[outward]}, got {list(bias)}")
    if 0 in weight[2:] or (0 in input[2:] and 0 not in input[:2]):
        raise RuntimeError(f"expected pixels in input and weight, got shapes {list(input)} and {list(weight)}")


@lru_cache(maxsize=512)
def _size_and_walk(
    input: Ints,
    weight: Ints,
    bias: Ints | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
    output_padding: Ints | None,
) -> tuple[Ints, Any]:
    """The last two arguments of a primitive, from the shapes of the tensors. A model asks the same at every step."""
    _check_shapes(input, weight, bias, groups, output_padding is not None)
    pixels, dims = input[2:], len(input) - 2
    stride, dilation = _for_each_dim("stride", stride, dims, 1), _for_each_dim("dilation", dilation, dims, 1)
    overhang = [step * (taps - 1) for step, taps in zip(dilation, weight[2:], strict=True)]
    if isinstance(padding, str):
        if max(stride) > 1:
            raise RuntimeError(f"expected a stride of 1 with padding='same', got {list(stride)}")
        return pixels, (stride, tuple(each // 2 for each in overhang), dilation, groups)
    padding = _for_each_dim("padding", padding, dims, 0)

    if output_padding is None:
        size = [(pixels[i] + 2 * padding[i] - overhang[i] - 1) // stride[i] + 1 for i in range(dims)]
        if min(size) < 1:
            span = [each + 1 for each in overhang]
            raise RuntimeError(
                f"a kernel that spans {span} does not fit in {list(pixels)} with padding {list(padding)}"
            )
    else:
        extra = _for_each_dim("output_padding", output_padding, dims, 0)
        if any(extra[i] >= max(stride[i], dilation[i]) for i in range(dims)):
            raise RuntimeError(f"expected an output_padding below the stride or the dilation, got {list(extra)}")
        size = [(pixels[i] - 1) * stride[i] + overhang[i] + 1 - 2 * padding[i] + extra[i] for i in range(dims)]
        if min(size) < 0:
            raise RuntimeError(f"padding {list(padding)} would leave an output of size {size}")
    return tuple(size), (stride, padding, dilation, groups)


def _convolution(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Any,
    dilation: Ints,
    groups: int,
    output_padding: Ints | None = None,
) -> Tensor:
    """What all the public forms share. It is transposed if there is an `output_padding`."""
    if weight.ndim != dims + 2 or input.ndim not in (dims + 1, dims + 2):
        raise RuntimeError(
            f"expected an input of {dims + 1} or {dims + 2} dimensions and a weight of {dims + 2}, "
            f"got shapes {list(input.shape)} and {list(weight.shape)}"
        )
    batch = input if input.ndim == weight.ndim else input.unsqueeze(0)
    shapes = batch.shape, weight.shape, None if bias is None else bias.shape
    size, walk = _size_and_walk(*shapes, stride, _padding_from(padding), dilation, groups, output_padding)
    for other in (weight, bias):
        if other is not None and other.dtype is not input.dtype:
            raise RuntimeError(f"expected a weight and bias of the input's dtype {input.dtype}, got {other.dtype}")
    if input.dtype is boolean:
        raise NotImplementedError("expected numbers, got bool tensors")
    out = (ops.convolve if output_padding is None else ops.convolve_transposed)(batch, weight, bias, size, walk)
    return out if batch is input else out.squeeze(0)


@composite(forms="function", autocast_cuda="lower")
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    """Any convolution of a batch, plain or transposed, in as many dimensions as the weight has after its first two."""
    if not 3 <= weight.ndim <= 5 or input.ndim != weight.ndim:
        raise RuntimeError(
            f"expected 3 to 5 dimensions in both, got shapes {list(input.shape)} and {list(weight.shape)}"
        )
    extra = output_padding if transposed else None
    return _convolution(weight.ndim - 2, input, weight, bias, stride, padding, dilation, groups, extra)


@composite(forms="", aten="convolution_backward")
def convolution_backward(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    output_mask: Any,
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """The gradients of a `convolution`'s input, weight and bias, as far as `output_mask` asks for them."""
    if not 3 <= weight.ndim == input.ndim <= 5 or not grad_output.dtype is weight.dtype is input.dtype:
        raise RuntimeError("expected an input and a weight of 3 to 5 dimensions, and all tensors of one dtype")
    extra = output_padding if transposed else None
    size, walk = _size_and_walk(input.shape, weight.shape, None, stride, padding, dilation, groups, extra)
    shape = (input.shape[0], weight.shape[1] * groups if transposed else weight.shape[0], *size)
    if grad_output.shape != shape:
        raise RuntimeError(f"expected a gradient of shape {list(shape)}, got {list(grad_output.shape)}")
    of_input, of_weight, of_bias = output_mask
    adjoint = ops.convolve if transposed else ops.convolve_transposed
    images, maps = (grad_output, input.conj()) if transposed else (input.conj(), grad_output)
    return (
        adjoint(grad_output, weight.conj(), None, input.shape[2:], walk) if of_input else None,
        ops.correlate(images, maps, weight.shape[2:], walk) if of_weight else None,
        bias_grad(grad_output) if of_bias else None,
    )


@composite(forms="function functional", autocast="lower", aten=".default .padding")
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Any = 0,
    dilation: Ints = (1,),
    groups: int = 1,
) -> Tensor:
    """Slide `weight` over an input of shape `([batch,] channels, length)`.

    The weight has shape `(features, channels / groups, taps)`, and is not mirrored. `padding` is a count of zeros on
    each side, `"valid"` for none, or `"same"` to keep the input's size.
    """
    return _convolution(1, input, weight, bias, stride, padding, dilation, groups)


@composite(forms="function functional", autocast="lower", aten=".default .padding")
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Any = 0,
    dilation: Ints = (1,),
    groups: int = 1,
) -> Tensor:
    """As `conv1d`, over an input of shape `([batch,] channels, height, width)`."""
    return _convolution(2, input, weight, bias, stride, padding, dilation, groups)


@composite(forms="function functional", autocast="lower", aten=".default .padding")
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Any = 0,
    dilation: Ints = (1,),
    groups: int = 1,
) -> Tensor:
    """As `conv1d`, over an input of shape `([batch,] channels, depth, height, width)`."""
    return _convolution(3, input, weight, bias, stride, padding, dilation, groups)


@composite(forms="function functional", autocast="lower")
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Ints = (0,),
    output_padding: Ints = (0,),
    groups: int = 1,
    dilation: Ints = (1,),
) -> Tensor:
    """The transpose of `conv1d` with the same weight. `output_padding` lengthens the result at its end."""
    return _convolution(1, input, weight, bias, stride, padding, dilation, groups, output_padding)


@composite(forms="function functional", autocast="lower", aten=".input")
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Ints = (0,),
    output_padding: Ints = (0,),
    groups: int = 1,
    dilation: Ints = (1,),
) -> Tensor:
    """The transpose of `conv2d` with the same weight. `output_padding` lengthens the result at its end."""
    return _convolution(2, input, weight, bias, stride, padding, dilation, groups, output_padding)


@composite(forms="function functional", autocast="lower", aten=".input")
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1,),
    padding: Ints = (0,),
    output_padding: Ints = (0,),
    groups: int = 1,
    dilation: Ints = (1,),
) -> Tensor:
    """The transpose of `conv3d` with the same weight. `output_padding` lengthens the result at its end."""
    return _convolution(3, input, weight, bias, stride, padding, dilation, groups, output_padding)
