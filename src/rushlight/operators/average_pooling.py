"""Means over windows of signals, images and volumes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from rushlight.declare import Ints, Tensor, composite, int64, ops
from rushlight.operators.windows import (
    CPU,
    Pooling,
    Resampling,
    Windows,
    adaptive_sizes,
    as_pooled,
    is_plain,
    remembered,
)


def _even_windows(size: int, count: int, kernel: int, step: int, pad: int, margin: int | None) -> Windows:
    """With a `margin`, each window is divided by how much of it lies no further than that outside the input."""
    starts = ops.arange(-pad, count * step - pad, step, device=CPU)
    stops = starts + kernel
    divisors = None if margin is None else stops.clamp_max(size + margin) - starts.clamp_min(-margin)
    return Windows(starts.clamp_min(0), stops.clamp_max(size), None, divisors)


@remembered
def _average_plan(
    shape: Ints,
    rank: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Resampling:
    windows = Pooling(shape, rank, kernel_size, stride, padding, (1,), ceil_mode)
    if divisor_override == 0:
        raise RuntimeError("expected a divisor other than zero")
    makers, divisor = [], 1
    for geometry in zip(shape[-rank:], windows.counts, windows.kernel, windows.stride, windows.padding, strict=True):
        size, count, kernel, step, pad = geometry
        margin = pad if count_include_pad else 0
        alike = divisor_override or (pad <= margin and (count - 1) * step - pad + kernel <= size + margin)
        divisor *= kernel if alike else 1
        makers.append(partial(_even_windows, *geometry, None if alike else margin))
    return Resampling(shape[-rank:], windows.counts, makers, divisor_override or divisor)


def _average(
    input: Tensor,
    rank: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    plan = _average_plan(
        input.shape, rank, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )
    if not input.dtype.is_floating_point and input.dtype is not int64:
        raise NotImplementedError(f"expected a floating dtype or int64, got {input.dtype}")
    result = ops.window_sums(input, plan)
    return result if rank == 2 else as_pooled(result, input, rank)


def _shared_windows(size: int, count: int, divided: bool) -> Windows:
    edges = ops.arange(count + 1, device=CPU) * size
    starts, stops = edges[:-1] // count, (edges[1:] + (count - 1)) // count
    return Windows(starts, stops, None, stops - starts if divided else None)


@remembered
def _adaptive_plan(shape: Ints, rank: int, output_size: Any) -> Resampling | None:
    """The windows of adaptive pooling, unless there is only one."""
    counts, sizes = adaptive_sizes(shape, rank, output_size), shape[-rank:]
    if counts == (1,) * rank:
        return None
    if 0 in sizes:
        raise RuntimeError(f"expected no empty spatial dimension, got shape {list(shape)}")
    makers, divisor = [], 1
    for size, count in zip(sizes, counts, strict=True):
        alike = count > 0 and size % count == 0
        divisor *= size // count if alike else 1
        makers.append(partial(_shared_windows, size, count, not alike))
    return Resampling(sizes, counts, makers, divisor)


def _adaptive_average(input: Tensor, rank: int, output_size: Any) -> Tensor:
    shape = input.shape
    plan = _adaptive_plan(
        shape, rank, output_size if is_plain(output_size) else adaptive_sizes(shape, rank, output_size)
    )
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"expected a floating dtype, got {input.dtype}")
    if plan is None:
        return input.mean((-3, -2, -1)[-rank:], True)
    return as_pooled(ops.window_sums(input, plan), input, rank)


def _power_average(
    input: Tensor, rank: int, power: float, kernel_size: Ints, stride: Ints | None, ceil_mode: bool
) -> Tensor:
    if math.isinf(power):
        sign = math.copysign(1, power)
        return sign * getattr(ops, f"max_pool{rank}d")(sign * input.abs(), kernel_size, stride, ceil_mode=ceil_mode)
    means = _average(input**power, rank, kernel_size, stride, (0,), ceil_mode, True)
    # The root is infinitely steep at zero, where the gradient is taken to be zero.
    means = ops.where(means == 0, 0, means)
    return (means * math.prod(kernel_size) ** (rank // len(kernel_size))) ** (1 / power)


@composite(forms="function functional")
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over the last dimension."""
    return _average(input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad)


@composite(forms="functional out")
def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last two dimensions, or its sum over `divisor_override`."""
    return _average(input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@composite(forms="functional out", autocast="float32", autocast_cuda="keep")
def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last three dimensions, or its sum over `divisor_override`."""
    return _average(input, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@composite(forms="function functional")
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Means over the last dimension, of windows chosen to give `output_size`."""
    return _adaptive_average(input, 1, output_size)


@composite(forms="functional", aten=".default")
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Means over the last two dimensions, of windows chosen to give `output_size`."""
    return _adaptive_average(input, 2, output_size)


@composite(forms="functional", autocast="float32", aten=".default", autocast_cuda="keep")
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """Means over the last three dimensions, of windows chosen to give `output_size`."""
    return _adaptive_average(input, 3, output_size)


@composite(forms="functional")
def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """The `norm_type`th root of the sum of such powers in each window over the last dimension."""
    return _power_average(input, 1, norm_type, kernel_size, stride, ceil_mode)


@composite(forms="functional")
def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """The `norm_type`th root of the sum of such powers in each window over the last two dimensions."""
    return _power_average(input, 2, norm_type, kernel_size, stride, ceil_mode)


@composite(forms="functional", autocast="float32")
def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """The `norm_type`th root of the sum of such powers in each window over the last three dimensions."""
    return _power_average(input, 3, norm_type, kernel_size, stride, ceil_mode)
