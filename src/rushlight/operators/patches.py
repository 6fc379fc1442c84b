"""Moving the elements of images between their spatial dimensions and their channels."""

from __future__ import annotations

import itertools
import math
from typing import Any

from rushlight._core import suggests_channels_last
from rushlight.declare import Ints, Tensor, composite, contiguous_format, ops, output, primitive
from rushlight.operators._precision import in_full_precision
from rushlight.operators.windows import check_images, format_of, per_dimension, remembered


class _Patches:
    """The checked geometry of the patches in an image of `size`."""

    def __init__(self, size: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> None:
        self.kernel = per_dimension(kernel_size, 2, "kernel_size")
        self.dilation = per_dimension(dilation, 2, "dilation")
        self.stride = per_dimension(stride, 2, "stride")
        rows, columns = per_dimension(padding, 2, "padding", 0)
        self.pad = (columns, columns, rows, rows)
        self.padded_size = (size[0] + 2 * rows, size[1] + 2 * columns)
        self.spans = [(kernel - 1) * gap + 1 for kernel, gap in zip(self.kernel, self.dilation, strict=True)]
        self.counts = [(self.padded_size[axis] - self.spans[axis]) // self.stride[axis] + 1 for axis in (0, 1)]
        if min(self.counts) < 1:
            raise RuntimeError(f"a patch that spans {self.spans} does not fit in a padded size of {self.padded_size}")

    def within(self, padded: Tensor) -> Tensor:
        """A view of padded images as [..., channels, *kernel, *counts]."""
        *leading, row, column = padded.stride()
        steps = [
            step * unit for pair in (self.dilation, self.stride) for step, unit in zip(pair, (row, column), strict=True)
        ]
        return padded.as_strided((*padded.shape[:-2], *self.kernel, *self.counts), (*leading, *steps))


def _unfold_grad(
    grad: Tensor, input_shape: tuple[int, ...], kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Tensor:
    return ops.fold(grad, input_shape[-2:], kernel_size, dilation, padding, stride)


def _as_schema_call(input: Tensor, *sizes: Ints) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return (input, *([*size, *size] if len(size) == 1 else size for size in sizes)), {}


@primitive(
    forms="functional", node="Im2ColBackward0", aten="im2col", aten_call=_as_schema_call, grads={"input": _unfold_grad}
)
def functional_unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = (1,), padding: Ints = (0,), stride: Ints = (1,)
) -> Tensor:
    """The sliding patches of images, as the columns of matrices."""
    check_images(input.shape, 2)
    patches = _Patches(input.shape[-2:], kernel_size, dilation, padding, stride)
    source = patches.within(ops.constant_pad_nd(input, patches.pad) if any(patches.pad) else input)
    shape = (*input.shape[:-3], input.shape[-3] * math.prod(patches.kernel), math.prod(patches.counts))
    out = output(shape, input.dtype, input)
    out.view(source.shape).copy_(source)
    return out


def _fold_grad(grad: Tensor, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    return ops.functional_unfold(grad, kernel_size, dilation, padding, stride)


@primitive(
    forms="functional", node="Col2ImBackward0", aten="col2im", aten_call=_as_schema_call, grads={"input": _fold_grad}
)
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = (1,),
    padding: Ints = (0,),
    stride: Ints = (1,),
) -> Tensor:
    """The transpose of `unfold`: images of `output_size`, each the sum of its patches."""
    check_images(input.shape, 1)
    patches = _Patches(per_dimension(output_size, 2, "output_size"), kernel_size, dilation, padding, stride)
    area, count = math.prod(patches.kernel), math.prod(patches.counts)
    if input.shape[-2] % area or input.shape[-1] != count:
        raise RuntimeError(f"expected {count} columns and a multiple of {area} rows, got shape {list(input.shape)}")
    wide = in_full_precision(input)
    padded = wide.new_zeros(*input.shape[:-2], input.shape[-2] // area, *patches.padded_size)
    target = patches.within(padded)
    source = wide.reshape(target.shape)
    # One addition must not write an element twice, so go patch by patch or element by element, whichever is fewer.
    first = -4 if area <= count else -2
    for row, column in itertools.product(*map(range, patches.kernel if area <= count else patches.counts)):
        target.select(first, row).select(first + 1, column).add_(source.select(first, row).select(first + 1, column))
    images = ops.constant_pad_nd(padded, [-width for width in patches.pad]) if any(patches.pad) else padded
    return images.to(input.dtype)


@remembered
def _rearrangement(shape: Ints, parts: Ints, order: Ints, sizes: Ints) -> tuple[Ints, Ints, Ints]:
    leading = shape[: len(shape) - len(sizes)]
    return (*leading, *parts), (*range(len(leading)), *(len(leading) + dim for dim in order)), (*leading, *sizes)


def _rearranged(input: Tensor, parts: Ints, order: Ints, sizes: Ints) -> Tensor:
    """A copy of `input` whose last dimensions are split into `parts`, put in `order` and joined into `sizes`."""
    split, moves, joined = _rearrangement(input.shape, parts, order, sizes)
    result = input.view(split).permute(moves).clone(memory_format=contiguous_format).view(joined)
    return result.contiguous(memory_format=format_of(input)) if suggests_channels_last(input) else result


def _image_shape(input: Tensor, factor: int) -> tuple[int, ...]:
    if input.ndim < 3 or factor < 1:
        raise RuntimeError(f"expected 3 or more dimensions and a positive factor, got {input.ndim} and {factor}")
    return input.shape[-3:]


@composite(forms="function functional")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Make each run of `upscale_factor ** 2` channels a square of pixels in one channel."""
    factor = upscale_factor
    channels, height, width = _image_shape(input, factor)
    if channels % factor**2:
        raise RuntimeError(f"expected a multiple of {factor**2} channels, got {channels}")
    channels //= factor**2
    parts = (channels, factor, factor, height, width)
    return _rearranged(input, parts, (0, 3, 1, 4, 2), (channels, height * factor, width * factor))


@composite(forms="function functional")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    factor = downscale_factor
    channels, height, width = _image_shape(input, factor)
    if height % factor or width % factor:
        raise RuntimeError(f"expected a height and width that are multiples of {factor}, got {height} and {width}")
    height, width = height // factor, width // factor
    parts = (channels, height, factor, width, factor)
    return _rearranged(input, parts, (0, 2, 4, 1, 3), (channels * factor**2, height, width))


@composite(forms="function functional", aliases=("native_channel_shuffle",))
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the channels of `groups` consecutive groups."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(
            f"expected a batch of channels that split into {groups} groups, got shape {list(input.shape)}"
        )
    parts = (groups, input.shape[1] // groups, *input.shape[2:])
    return _rearranged(input, parts, (1, 0, *range(2, input.ndim)), input.shape[1:])
