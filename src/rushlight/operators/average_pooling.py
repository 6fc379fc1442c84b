"""Means over windows of signals, images and volumes."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Ints, Tensor, composite, int64, ops
from rushlight.operators.windows import (
    Pooling,
    adaptive_sizes,
    cheapest_order,
    widened,
)


def _spread_along(counts: Tensor, dim: int, ndim: int) -> Tensor:
    return counts.view(-1, *[1] * (ndim - dim - 1))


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
    windows = Pooling(input, rank, kernel_size, stride, padding, (1,), ceil_mode)
    if divisor_override == 0:
        raise RuntimeError("expected a divisor other than zero")
    if not input.dtype.is_floating_point and input.dtype is not int64:
        raise NotImplementedError(f"expected a floating dtype or int64, got {input.dtype}")
    sums = widened(input)
    divisor: Any = 1
    for dim in cheapest_order(input, windows.counts):
        axis, size = dim - input.ndim, input.shape[dim]
        kernel, step, pad, count = (
            windows.kernel[axis],
            windows.stride[axis],
            windows.padding[axis],
            windows.counts[axis],
        )
        starts = ops.arange(-pad, count * step - pad, step, device=input.device)
        stops = starts + kernel
        margin = pad if count_include_pad else 0
        if pad <= margin and (count - 1) * step - pad + kernel <= size + margin:
            divisor = divisor * kernel
        else:
            covered = stops.clamp_max(size + margin) - starts.clamp_min(-margin)
            divisor = divisor * _spread_along(covered, dim, input.ndim)
        sums = ops.window_sums(sums, dim, starts.clamp_min(0), stops.clamp_max(size))
    if input.dtype is int64:
        return sums.div(divisor_override or divisor, rounding_mode="trunc")
    return (sums / (divisor_override or divisor)).to(input.dtype)


def _adaptive_average(input: Tensor, rank: int, output_size: Any) -> Tensor:
    sizes = adaptive_sizes(input, rank, output_size)
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"expected a floating dtype, got {input.dtype}")
    if sizes == (1,) * rank:
        return input.mean(tuple(range(-rank, 0)), keepdim=True)
    if 0 in input.shape[-rank:]:
        raise RuntimeError(f"expected no empty spatial dimension, got shape {list(input.shape)}")
    sums = widened(input)
    divisor: Any = 1
    for dim in cheapest_order(input, sizes):
        size, count = input.shape[dim], sizes[dim - input.ndim]
        edges = ops.arange(count + 1, device=input.device) * size
        starts, stops = edges[:-1] // count, (edges[1:] + (count - 1)) // count
        sums = ops.window_sums(sums, dim, starts, stops)
        divisor = divisor * _spread_along(stops - starts, dim, input.ndim)
    return (sums / divisor).to(input.dtype)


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


@composite(forms="functional out", autocast="float32")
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


@composite(forms="functional", autocast="float32", aten=".default")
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
