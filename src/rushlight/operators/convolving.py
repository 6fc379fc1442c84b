"""The primitives beneath every convolution, and their choice of kernels.

Three primitives relate images `(batch, channels, ...)`, weights `(features, channels / groups, ...)` and feature maps
`(batch, features, ...)`. Each gives one of them from the other two, so each one's derivatives are the other two. All
take the spatial `size` of their result, which leaves `padding` to say only what comes before the first pixel. Their
`walk` is the stride, padding and dilation in each dimension, and the number of groups.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import suggests_channels_last
from rushlight.declare import (
    Ints,
    MemoryFormat,
    Tensor,
    float32,
    kernels,
    ops,
    output,
    primitive,
    promote_types,
)
from rushlight.operators.windows import format_for, laid_out

_FEWEST_DEPTHWISE = 8
_MOST_STREAMED_TAPS = 25


def _per_channel(bias: Tensor, ndim: int) -> Tensor:
    return bias.reshape(-1, *(1,) * (ndim - 2))


def _swap_within_groups(tensor: Tensor, groups: int) -> Tensor:
    """Exchange the first two dimensions of each group: `(groups * A, B, ...)` becomes `(groups * B, A, ...)`."""
    return tensor.unflatten(0, (groups, tensor.shape[0] // groups)).transpose(1, 2).flatten(0, 1)


def _plain_convolve(images: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Tensor:
    stride, padding, dilation, groups = walk
    batch, features, dims = images.shape[0], weight.shape[0], len(size)
    patches = images
    for dim in range(dims):
        reach = dilation[dim] * (weight.shape[dim + 2] - 1) + 1
        after = (size[dim] - 1) * stride[dim] + reach - padding[dim] - images.shape[dim + 2]
        patches = _padded(patches, dim + 2, padding[dim], after).unfold(dim + 2, reach, stride[dim])
        patches = patches[..., :: dilation[dim]]
    depth = math.prod(weight.shape[1:])
    patches = patches.permute(0, 1, *range(dims + 2, 2 * dims + 2), *range(2, dims + 2))
    columns = patches.reshape(batch, groups, depth, math.prod(size))
    factors = weight.reshape(groups, features // groups, depth).expand(batch, -1, -1, -1)
    offsets = weight.new_zeros(()) if bias is None else bias.repeat(batch).view(batch * groups, features // groups, 1)
    maps = offsets.baddbmm(factors.flatten(0, 1), columns.flatten(0, 1)).view(batch, features, *size)
    return maps.contiguous(memory_format=_format_of(images, weight))


def _padded(tensor: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Put zeros on either side of a dimension; a negative count cuts instead."""
    later = (0, 0) * (tensor.ndim - dim - 1)
    longer = ops.pad(tensor, (*later, max(before, 0), max(after, 0))) if max(before, after) > 0 else tensor
    return longer.narrow(dim, max(-before, 0), before + tensor.shape[dim] + after)


def _mirrored(weight: Tensor, walk: Any) -> tuple[Tensor, Any]:
    """The weights and the walk of the convolution that is the transpose of this one at a stride of one."""
    _, padding, dilation, groups = walk
    dims = range(2, weight.ndim)
    rest = tuple(dilation[dim - 2] * (weight.shape[dim] - 1) - padding[dim - 2] for dim in dims)
    return _swap_within_groups(weight, groups).flip(tuple(dims)), ((1,) * len(dims), rest, dilation, groups)


def _plain_convolve_transposed(maps: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Tensor:
    """Spread the positions out by the stride, and convolve with the mirrored weights."""
    stride, layout = walk[0], _format_of(maps, weight)
    for dim in range(2, maps.ndim):
        maps = _padded(maps.unsqueeze(dim + 1), dim + 1, 0, stride[dim - 2] - 1).flatten(dim, dim + 1)
    mirrored, back = _mirrored(weight, walk)
    return _plain_convolve(maps, mirrored, bias, size, back).contiguous(memory_format=layout)


def _plain_correlate(images: Tensor, maps: Tensor, size: Ints, walk: Any) -> Tensor:
    """Convolve with the maps as weights and the batch as channels."""
    stride, padding, dilation, groups = walk
    swapped = _swap_within_groups(images.transpose(0, 1), groups)
    walk = dilation, padding, stride, groups
    sums = _plain_convolve(swapped.transpose(0, 1), maps.transpose(0, 1), None, size, walk).transpose(0, 1)
    return sums.contiguous(memory_format=_format_of(images, maps))


def _format_of(first: Tensor, second: Tensor) -> MemoryFormat:
    """Channels last if either tensor lies so."""
    return format_for(first.ndim, suggests_channels_last(first) or suggests_channels_last(second))


def _like_result(grad: Tensor, operand: Tensor, other_is_interleaved: bool) -> Tensor:
    """`grad` in the format that the two operands gave the result, which their gradients then get too."""
    return laid_out(grad, other_is_interleaved or suggests_channels_last(operand))


def _is_depthwise(images: Tensor, maps: Tensor, walk: Any) -> bool:
    """Whether each of many channels has one filter. Those kernels copy the padding, so there must not be too much."""
    _, padding, _, groups = walk
    if groups < _FEWEST_DEPTHWISE or not groups == images.shape[1] == maps.shape[1]:
        return False
    pixels = images.shape[2:]
    return (
        math.prod(size + 2 * zeros for size, zeros in zip(pixels, padding, strict=True)) <= 16 * pixels.numel() + 4096
    )


def _dense(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=_format_of(tensor, tensor))


def _streams_channels(images: Tensor, maps: Tensor, kernel: Ints, walk: Any) -> bool:
    """Whether small depthwise filters meet tensors that lie channels last, so that copies would cost the most."""
    last = suggests_channels_last(images) and suggests_channels_last(maps)
    return last and math.prod(kernel) <= _MOST_STREAMED_TAPS and _is_depthwise(images, maps, walk)


def _pixels_met(images: Tensor, stride: Ints) -> Tensor:
    """What a kernel of one pixel sees of `images`."""
    return images if max(stride) == 1 else images[(..., *(slice(None, None, step) for step in stride))]


def _is_product_of_rows(images: Tensor, maps: Tensor, kernel: Ints, walk: Any) -> bool:
    """Whether the kernel is one pixel, and a matrix product with a row for each pixel is the quickest way.

    It is if the tensors lie channels last already, or if the images are small and deep.
    """
    stride, padding, _, groups = walk
    if max(groups, *kernel) > 1 or any(padding) or _pixels_met(images, stride).shape[2:] != maps.shape[2:]:
        return False
    deep = max(stride) == 1 and images.shape[2:].numel() < 256 <= min(images.shape[1], maps.shape[1])
    return deep or (suggests_channels_last(images) and suggests_channels_last(maps))


def _gathers_sooner(images: Tensor, maps: Tensor, kernel: Ints, walk: Any) -> bool:
    """Whether a transposed convolution is quicker as a plain one, which gathers patches instead of adding them up."""
    stride, padding, dilation, _ = walk
    if max(stride) > 1 or any(
        zeros > step * (taps - 1) for zeros, step, taps in zip(padding, dilation, kernel, strict=True)
    ):
        return False
    if _is_depthwise(images, maps, walk):
        return _streams_channels(images, maps, kernel, walk)
    pays_for_mirroring = maps.numel() >= 4096 * maps.shape[1]
    return pays_for_mirroring and max(kernel) > 1 and 2 * images.shape[1] >= maps.shape[1]


def _pixel_rows(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).flatten(0, -2)


def _mix_channels(out: Tensor, input: Tensor, matrix: Tensor, bias: Tensor | None) -> None:
    target = out.movedim(1, -1)
    result = target if target.is_contiguous() else target.new_empty(target.shape)
    rows = result.flatten(0, -2)
    kernels.matmul(rows, _pixel_rows(input), matrix, None if bias is None else bias.expand(rows.shape))
    if result is not target:
        target.copy_(result)


def _run_contiguous(kernel: Any, out: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None, walk: Any) -> None:
    """Run a general kernel. It takes halves as they are, so any copy for the layout's sake keeps their dtype."""
    result = out if out.is_contiguous() else out.new_empty(out.shape)
    kernel(result, input.contiguous(), weight.contiguous(), bias, *walk[:3])
    if result is not out:
        out.copy_(result)


def bias_grad(grad: Tensor) -> Tensor:
    return grad.sum((0, *range(2, grad.ndim)))


def _only_bias(out: Tensor, bias: Tensor | None) -> Tensor:
    return out.zero_() if bias is None else out.copy_(_per_channel(bias, out.ndim))


@primitive(
    forms="",
    grads={
        "images": lambda grad, weight, images_shape, images_interleaved, walk: ops.convolve_transposed(
            _like_result(grad, weight, images_interleaved), weight.conj(), None, images_shape[2:], walk
        ),
        "weight": lambda grad, images, weight_shape, weight_interleaved, walk: ops.correlate(
            images.conj(), _like_result(grad, images, weight_interleaved), weight_shape[2:], walk
        ),
        "bias": bias_grad,
    },
    decomposition=_plain_convolve,
    node="ConvolutionBackward0",
)
def convolve(images: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Tensor:
    """The feature maps of `images`."""
    maps = output((images.shape[0], weight.shape[0], *size), images.dtype, images, _format_of(images, weight))
    if not (images.numel() and maps.numel()):
        return _only_bias(maps, bias)
    stride, padding, dilation, _ = walk
    kernel = weight.shape[2:]
    if _streams_channels(images, maps, kernel, walk):
        operands = maps.movedim(1, -1), images.movedim(1, -1), weight.flatten(1).t(), bias
        kernels.convolve_channels_last(*operands, images.shape, weight.shape, maps.shape, *walk[:3])
    elif _is_depthwise(images, maps, walk):
        kernels.depthwise_convolve(maps, _dense(images), weight, bias, stride, padding, dilation)
    elif _is_product_of_rows(images, maps, kernel, walk):
        _mix_channels(maps, _pixels_met(images, stride), weight.flatten(1).t(), bias)
    elif stride[-1] >= 4 and kernel == stride:
        # Patches that only tile the images are no larger than those, and are too far apart to be gathered by vectors.
        return _plain_convolve(images, weight, bias, size, walk)
    else:
        _run_contiguous(kernels.convolve, maps, images, weight, bias, walk)
    return maps


@primitive(
    forms="",
    grads={
        "maps": lambda grad, weight, maps_shape, maps_interleaved, walk: ops.convolve(
            _like_result(grad, weight, maps_interleaved), weight.conj(), None, maps_shape[2:], walk
        ),
        "weight": lambda grad, maps, weight_shape, weight_interleaved, walk: ops.correlate(
            _like_result(grad, maps, weight_interleaved), maps.conj(), weight_shape[2:], walk
        ),
        "bias": bias_grad,
    },
    decomposition=_plain_convolve_transposed,
    node="ConvolutionBackward0",
)
def convolve_transposed(maps: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Tensor:
    """The images in which each position of `maps` has added its multiple of the weights."""
    images = output((maps.shape[0], weight.shape[1] * walk[3], *size), maps.dtype, maps, _format_of(maps, weight))
    if not (images.numel() and maps.numel()):
        return _only_bias(images, bias)
    if _gathers_sooner(images, maps, weight.shape[2:], walk):
        mirrored, back = _mirrored(weight, walk)
        return ops.convolve(maps, mirrored, bias, size, back).contiguous(memory_format=_format_of(maps, weight))
    if _is_depthwise(images, maps, walk):
        kernels.depthwise_convolve_transposed(images, _dense(maps), weight, bias, *walk[:3])
    elif _is_product_of_rows(images, maps, weight.shape[2:], walk):
        met = _pixels_met(images, walk[0])
        if met is not images:
            _only_bias(images, bias)
        _mix_channels(met, maps, weight.flatten(1), bias)
    else:
        _run_contiguous(kernels.convolve_transposed, images, maps, weight, bias, walk)
    return images


def _partial_sums(weights: int, maps: Tensor) -> int:
    """How many sums to split a weight's gradient into, so that threads have work. It depends on shapes alone."""
    columns = maps.numel() // maps.shape[1]
    return max(1, min(16, columns // 1024, (1 << 19) // weights))


@primitive(
    forms="",
    grads={
        "images": lambda grad, maps, images_shape, walk: ops.convolve_transposed(
            maps.conj(), grad, None, images_shape[2:], walk
        ),
        "maps": lambda grad, images, maps_shape, walk: ops.convolve(images.conj(), grad, None, maps_shape[2:], walk),
    },
    decomposition=_plain_correlate,
    node="ConvolutionBackwardBackward0",
)
def correlate(images: Tensor, maps: Tensor, size: Ints, walk: Any) -> Tensor:
    """The sum of the patches of `images`, each weighted by its position in `maps`: the gradient of the weights."""
    shape = (maps.shape[1], images.shape[1] // walk[3], *size)
    layout = _format_of(images, maps)
    if not (images.numel() and maps.numel()):
        return output(shape, images.dtype, images, layout).zero_()
    if _is_product_of_rows(images, maps, size, walk):
        return (_pixel_rows(maps).t() @ _pixel_rows(_pixels_met(images, walk[0]))).view(shape).to(memory_format=layout)
    wide = promote_types(images.dtype, float32)
    if _streams_channels(images, maps, size, walk):
        filters = images.new_zeros((images.shape[0], *size, shape[0]), dtype=wide)
        operands = filters, images.movedim(1, -1), maps.movedim(1, -1)
        kernels.correlate_channels_last(*operands, images.shape, shape, maps.shape, *walk[:3])
        return output(shape, images.dtype, images, layout).copy_(filters.sum(0).movedim(-1, 0).unsqueeze(1))
    depthwise = _is_depthwise(images, maps, walk)
    parts = images.shape[0] if depthwise else _partial_sums(math.prod(shape), maps)
    partial = images.new_empty((parts, *shape), dtype=wide)
    if depthwise:
        kernels.depthwise_correlate(partial, _dense(images), _dense(maps), *walk[:3])
    else:
        kernels.correlate(partial, images.contiguous(), maps.contiguous(), *walk[:3])
    return (partial.sum(0) if parts > 1 else partial[0]).to(images.dtype, memory_format=layout)
