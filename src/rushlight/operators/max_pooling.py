"""The largest elements in windows of signals, images and volumes, and putting them back.

An index counts positions within one channel, in row-major order.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import is_differentiated
from rushlight.declare import Ints, Tensor, composite, contiguous_format, int64, kernels, ops, output, primitive
from rushlight.declare import bool as bool_
from rushlight.operators.windows import (
    Pooling,
    adaptive_sizes,
    as_pooled,
    as_volumes,
    check_images,
    format_of,
    in_memory_order,
    laid_out,
    per_dimension,
    remembered,
)

_pooling = remembered(Pooling)


@remembered
def _in_three_dimensions(
    extents: Ints, counts: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> tuple[Ints, tuple[Ints, ...]]:
    ones = (1,) * (3 - len(counts))
    windows = (*ones, *kernel), (*ones, *stride), (0, 0, *padding)[-3:], (*ones, *dilation)
    return (extents[0], *ones, *counts, extents[4]), windows


def _find_maxima(
    input: Tensor, counts: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, with_indices: bool
) -> Any:
    if input.dtype is bool_:
        raise NotImplementedError("expected numbers, got bools")
    shape, extents, layout = as_volumes(input, counts)
    new_extents, windows = _in_three_dimensions(extents, counts, kernel, stride, padding, dilation)
    values = output(shape, input.dtype, input, layout)
    indices = output(shape, int64, input, layout) if with_indices else None
    if layout is None:
        kernels.max_pool(values, indices, input, extents, new_extents, *windows)
    else:
        moved = None if indices is None else in_memory_order(indices)
        kernels.max_pool(in_memory_order(values), moved, in_memory_order(input), extents, new_extents, *windows)
    return values, indices


def _zero_planes(like: Tensor, rank: int, size: int) -> Tensor:
    """Zeros for the planes of `like`, with `size` elements each, in the memory format of `like`."""
    leading = like.shape[:-rank]
    if len(leading) == 2 and format_of(like) is not contiguous_format:
        return like.new_zeros(leading[0], size, leading[1]).transpose(1, 2)
    return like.new_zeros(*leading, size)


def _window_maxima_grad(
    grad: Tensor, input_shape: Ints, input_interleaved: bool, indices: Tensor, counts: Ints
) -> Tensor:
    rank, grad = len(counts), laid_out(grad, input_interleaved)
    planes = _zero_planes(grad, rank, math.prod(input_shape[-rank:]))
    indices, grad = indices.flatten(-rank), grad.flatten(-rank)
    if planes.is_contiguous():
        return planes.scatter_add_(-1, indices, grad).view(input_shape)
    return planes.mT.scatter_add_(1, indices.mT, grad.mT).mT.view(input_shape)  # in the order of memory


@primitive(
    forms="", returns=("values", "indices"), node="MaxPool2DWithIndicesBackward0", grads={"input": _window_maxima_grad}
)
def window_maxima(
    input: Tensor, counts: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> tuple[Tensor, Tensor]:
    """The maxima of `counts` windows, and their indices. A kernel size of 0 stands for adaptive windows."""
    return _find_maxima(input, counts, kernel, stride, padding, dilation, True)


@primitive(forms="", node="MaxPool2DWithIndicesBackward0")
def window_maxima_alone(
    input: Tensor, counts: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Tensor:
    """The values of `window_maxima`, for when no gradient will need the indices."""
    return _find_maxima(input, counts, kernel, stride, padding, dilation, False)[0]


def _maxima(input: Tensor, return_indices: bool, *windows: Ints) -> Any:
    if not return_indices and not is_differentiated(input):
        return ops.window_maxima_alone(input, *windows)
    values, indices = ops.window_maxima(input, *windows)
    return (values, indices) if return_indices else values


def _each_as_pooled(found: Any, input: Tensor, rank: int) -> Any:
    if isinstance(found, tuple):
        return tuple(as_pooled(each, input, rank) for each in found)
    return as_pooled(found, input, rank)


def _max_pool(
    input: Tensor,
    rank: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    windows = _pooling(input.shape, rank, kernel_size, stride, padding, dilation, ceil_mode)
    found = _maxima(
        input, return_indices, windows.counts, windows.kernel, windows.stride, windows.padding, windows.dilation
    )
    # Without indices or a gradient, PyTorch pools signals by another route.
    return _each_as_pooled(found, input, 1) if rank == 1 and (return_indices or input.requires_grad) else found


def _adaptive_max_pool(input: Tensor, rank: int, output_size: Any, return_indices: bool) -> Any:
    counts = adaptive_sizes(input.shape, rank, output_size)
    check_images(input.shape, rank)
    zeros, ones = (0,) * rank, (1,) * rank
    found = _maxima(input, return_indices, counts, zeros, ones, zeros, ones)
    return _each_as_pooled(found, input, rank)


def _fractional_max_pool(
    input: Tensor,
    rank: int,
    kernel_size: Ints,
    output_size: Ints | None,
    output_ratio: Any,
    return_indices: bool,
    samples: Tensor | None,
) -> Any:
    check_images(input.shape, rank)
    leading, sizes = input.shape[:-rank], input.shape[-rank:]
    if output_size is None:
        if output_ratio is None:
            raise ValueError("expected either output_size or output_ratio")
        ratios = output_ratio if isinstance(output_ratio, (tuple, list)) else (output_ratio,) * rank
        if len(ratios) != rank:
            raise ValueError(f"expected one ratio or {rank}, got {ratios}")
        output_size = tuple(int(size * ratio) for size, ratio in zip(sizes, ratios, strict=True))
    kernel, counts = per_dimension(kernel_size, rank, "kernel_size"), per_dimension(output_size, rank, "output_size", 0)
    batch, channels = (1, *leading)[-2:]
    if samples is None:
        samples = ops.rand(batch, channels, rank, dtype=input.dtype, device=input.device)
    if samples.ndim != 3 or len(samples) < batch or samples.shape[1:] != (channels, rank):
        raise RuntimeError(f"expected random samples of shape {[batch, channels, rank]}, got {list(samples.shape)}")
    samples = samples.detach()[:batch].reshape(*leading, rank)

    # Every element of every window, as an index: [*leading, *counts, window].
    starts = window = ops.zeros(1, dtype=int64, device=input.device)
    for axis, (size, extent, count) in enumerate(zip(sizes, kernel, counts, strict=True)):
        if count + extent - 1 > size:
            raise RuntimeError(f"{count} different windows of size {extent} do not fit in a length of {size}")
        shift = samples[..., 1 - axis if rank == 2 else axis, None]  # for images, the width's sample comes first
        spacing = (size - extent) / max(count - 1, 1)
        steps = ops.arange(count, device=input.device)
        along = ((steps + shift) * spacing).long() - (shift * spacing).long()
        along = ops.where(steps == count - 1, size - extent, along)
        starts = starts * size + along.view(*leading, *[1] * axis, count, *[1] * (rank - axis))
        window = (window[:, None] * size + ops.arange(extent, device=input.device)).flatten()
    positions = window + starts
    values, winners = input.flatten(-rank).gather(-1, positions.flatten(-rank - 1)).view(positions.shape).max(-1)
    return (values, positions.gather(-1, winners.unsqueeze(-1)).squeeze(-1)) if return_indices else values


def _max_unpool(
    input: Tensor, rank: int, indices: Tensor, kernel_size: Ints, stride: Ints | None, padding: Ints, sizes: Ints | None
) -> Tensor:
    check_images(input.shape, rank)
    if indices.shape != input.shape or indices.dtype is not int64:
        raise RuntimeError(
            f"expected int64 indices of shape {list(input.shape)}, got {indices.dtype} of shape {list(indices.shape)}"
        )
    kernel = per_dimension(kernel_size, rank, "kernel_size")
    stride = per_dimension(stride or kernel, rank, "stride")
    padding = per_dimension(padding, rank, "padding", 0)
    usual = [(input.shape[axis] - 1) * stride[axis] + kernel[axis] - 2 * padding[axis] for axis in range(-rank, 0)]
    if sizes is None:
        sizes = tuple(usual)
    if len(sizes) not in (rank, rank + 2):
        raise ValueError(f"expected output_size to have {rank} or {rank + 2} numbers, got {list(sizes)}")
    sizes = sizes[-rank:]
    if any(size < 0 or abs(size - near) >= step for size, near, step in zip(sizes, usual, stride, strict=True)):
        raise ValueError(f"expected an output size less than one stride from {usual}, got {list(sizes)}")
    planes = _zero_planes(input, rank, math.prod(sizes))
    return planes.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, sizes)


@composite(forms="function functional")
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over the last dimension, and its index if asked."""
    return _max_pool(input, 1, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@composite(forms="function functional")
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over the last two dimensions, and its index if asked."""
    return _max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@composite(
    forms="function functional",
    autocast=lambda return_indices: "keep" if return_indices else "float32",
    autocast_cuda="keep",
)
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window over the last three dimensions, and its index if asked."""
    return _max_pool(input, 3, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@composite(forms="functional")
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima over the last dimension, of windows chosen to give `output_size`."""
    return _adaptive_max_pool(input, 1, output_size, return_indices)


@composite(forms="functional")
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima over the last two dimensions, of windows chosen to give `output_size`."""
    return _adaptive_max_pool(input, 2, output_size, return_indices)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima over the last three dimensions, of windows chosen to give `output_size`."""
    return _adaptive_max_pool(input, 3, output_size, return_indices)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Maxima over the last two dimensions, of windows spaced at random to give the size or ratio asked for."""
    return _fractional_max_pool(input, 2, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Maxima over the last three dimensions, of windows spaced at random to give the size or ratio asked for."""
    return _fractional_max_pool(input, 3, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    output_size: Ints | None = None,
) -> Tensor:
    """Put the results of `max_pool1d` back at their indices, among zeros."""
    return _max_unpool(input, 1, indices, kernel_size, stride, padding, output_size)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    output_size: Ints | None = None,
) -> Tensor:
    """Put the results of `max_pool2d` back at their indices, among zeros."""
    return _max_unpool(input, 2, indices, kernel_size, stride, padding, output_size)


@composite(forms="functional", autocast="float32", autocast_cuda="keep")
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    output_size: Ints | None = None,
) -> Tensor:
    """Put the results of `max_pool3d` back at their indices, among zeros."""
    return _max_unpool(input, 3, indices, kernel_size, stride, padding, output_size)
