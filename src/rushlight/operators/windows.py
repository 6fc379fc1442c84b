"""Weighted sums over windows, and the helpers that operators on images and volumes share."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import suggests_channels_last
from rushlight.declare import (
    Ints,
    MemoryFormat,
    Tensor,
    bfloat16,
    channels_last,
    channels_last_3d,
    contiguous_format,
    float16,
    kernels,
    ops,
    output,
    primitive,
)

LARGEST_WINDOW_SIZE = 2**31 - 1


def per_dimension(sizes: Ints, rank: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One size for each of `rank` spatial dimensions, from one for all or one for each."""
    if len(sizes) not in (1, rank):
        raise RuntimeError(f"expected {name} to have one number or {rank}, got {list(sizes)}")
    if min(sizes) < least or max(sizes) > LARGEST_WINDOW_SIZE:
        raise RuntimeError(f"expected {name} to be at least {least} and below 2**31, got {list(sizes)}")
    return tuple(sizes) * (rank // len(sizes))


def check_images(input: Tensor, rank: int) -> None:
    """Require channels and `rank` spatial dimensions, none of them empty, after an optional batch dimension."""
    if input.ndim not in (rank + 1, rank + 2) or 0 in input.shape[-rank - 1 :]:
        raise RuntimeError(
            f"expected {rank + 1} dimensions, none empty, or a batch of those, got shape {list(input.shape)}"
        )


class Pooling:
    """The windows of a pooling call, checked, with one number for each spatial dimension in every attribute."""

    def __init__(
        self,
        input: Tensor,
        rank: int,
        kernel: Ints,
        stride: Ints | None,
        padding: Ints,
        dilation: Ints,
        ceil_mode: bool,
    ) -> None:
        self.kernel = per_dimension(kernel, rank, "kernel_size")
        self.stride = per_dimension(stride, rank, "stride") if stride else self.kernel
        self.padding = per_dimension(padding, rank, "padding", 0)
        self.dilation = per_dimension(dilation, rank, "dilation")
        check_images(input, rank)
        self.counts = [self._count(input.shape[axis], axis, ceil_mode) for axis in range(-rank, 0)]

    def _count(self, size: int, axis: int, ceil_mode: bool) -> int:
        kernel, stride, padding, dilation = (
            self.kernel[axis],
            self.stride[axis],
            self.padding[axis],
            self.dilation[axis],
        )
        if 2 * padding > kernel:
            raise RuntimeError(f"expected padding of at most half the kernel size {kernel}, got {padding}")
        span = (kernel - 1) * dilation + 1
        count = (size + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        if (count - 1) * stride >= size + padding:
            count -= 1  # no window starts in the padding on the right
        if count < 1:
            raise RuntimeError(f"a window that spans {span} does not fit in a length of {size} padded by {padding}")
        starts_in_padding = range(-padding, min(0, count * stride - padding), stride)
        if dilation > size and any(start % dilation >= size for start in starts_in_padding):
            raise RuntimeError(f"with a dilation of {dilation}, a window holds nothing of a length of {size}")
        return count


def adaptive_sizes(input: Tensor, rank: int, output_size: Any) -> tuple[int, ...]:
    """The sizes that adaptive pooling is asked for: one for all dimensions, or one for each, where `None` keeps it."""
    listed = isinstance(output_size, (tuple, list))
    sizes = output_size if listed else (output_size,) * rank
    if listed and rank > 1 and input.ndim <= len(sizes):
        raise ValueError(f"expected more than {len(sizes)} dimensions, got shape {list(input.shape)}")
    if len(sizes) != rank or input.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"expected {rank} output sizes and {rank + 1} or {rank + 2} dimensions, "
            f"got {output_size} and shape {list(input.shape)}"
        )
    wanted = [
        own if size is None else operator.index(size) for size, own in zip(sizes, input.shape[-rank:], strict=True)
    ]
    return per_dimension(tuple(wanted), rank, "output_size", 0)


def format_of(input: Tensor) -> MemoryFormat:
    """The memory format that the order of `input`'s strides suggests."""
    if not suggests_channels_last(input):
        return contiguous_format
    return channels_last if input.ndim == 4 else channels_last_3d


def widened(input: Tensor) -> Tensor:
    """Halves as float32, so that work done in several passes rounds only once."""
    return input.float() if input.dtype in (float16, bfloat16) else input


def cheapest_order(input: Tensor, sizes: Sequence[int]) -> list[int]:
    """The last dimensions of `input`, in the order to bring them to `sizes`.

    The pass along the last dimension is not vectorised, so it goes where the tensor is smallest.
    """
    *outer, last = range(input.ndim - len(sizes), input.ndim)
    shrinking = [dim for dim in outer if sizes[dim - input.ndim] <= input.shape[dim]]
    return [*shrinking, last, *(dim for dim in outer if dim not in shrinking)]


def _output_and_lines(input: Tensor, dim: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """A result with `size` along `dim`; then it and `input` as [outer, along `dim`, inner], in memory order."""
    layout = format_of(input)
    shape = input.shape
    out = output((*shape[:dim], size, *shape[dim + 1 :]), input.dtype, input, layout)
    target = out
    if layout is not contiguous_format:
        order = (0, *range(2, input.ndim), 1)
        target, input, dim = out.permute(order), input.permute(order), order.index(dim)
        shape = input.shape
    outer, inner = math.prod(shape[:dim]), math.prod(shape[dim + 1 :])
    return out, target.view(outer, size, inner), input.reshape(outer, shape[dim], inner)


def _window_sums_grad(
    grad: Tensor, input_shape: tuple[int, ...], dim: int, starts: Tensor, stops: Tensor, weights: Tensor | None
) -> Tensor:
    return ops.window_spread(grad, dim, starts, stops, weights, input_shape[dim])


@primitive(forms="", grads={"input": _window_sums_grad})
def window_sums(input: Tensor, dim: int, starts: Tensor, stops: Tensor, weights: Tensor | None = None) -> Tensor:
    """Along `dim`, the sum from each of `starts` to below its stop, weighted by that window's row of `weights`.

    A position beyond an end of the dimension stands for that end.
    """
    out, sums, lines = _output_and_lines(input, dim, len(starts))
    kernels.window_sums(sums, lines, starts, stops, weights)
    return out


@primitive(
    forms="",
    grads={"input": lambda grad, dim, starts, stops, weights: ops.window_sums(grad, dim, starts, stops, weights)},
)
def window_spread(input: Tensor, dim: int, starts: Tensor, stops: Tensor, weights: Tensor | None, size: int) -> Tensor:
    """The transpose of `window_sums`: each element is added over its window, in a dimension of length `size`."""
    out, lines, sums = _output_and_lines(input, dim, size)
    kernels.window_spread(lines, sums, starts, stops, weights)
    return out
