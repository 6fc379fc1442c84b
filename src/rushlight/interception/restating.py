"""Our products and convolutions, restated as the operators that PyTorch's modes and wrappers are written to expect.

Each function gets `offer`, which shows a call to them under a name in `ops.aten`, and then a primitive's arguments. It
returns the result, or None to have the primitive shown as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight.declare import Ints, Tensor, broadcast_shapes, layers, ops

Offer: TypeAlias = Callable[..., Any]


def _rows(batch: Tensor) -> Tensor:
    return batch if batch.ndim == 2 else batch.reshape(math.prod(batch.shape[:-1]), batch.shape[-1])


def _shaped(product: Tensor, shape: Ints) -> Tensor:
    """A primitive's result is nobody's view, or writing to it would rewrite the history of a base that has none."""
    if product.shape == tuple(shape):
        return product
    view = product.view(shape)
    with layers.Off(layers.OBSERVERS if type(view) is Tensor else 0):
        return view.detach()


def _matmul(offer: Offer, input: Tensor, other: Tensor) -> Tensor | None:
    if not (input.ndim and other.ndim):
        return None
    if other.ndim == 1:
        return input.dot(other) if input.ndim == 1 else _shaped(_rows(input).mv(other), input.shape[:-1])
    if other.ndim == 2:
        return _shaped(_rows(input).mm(other), (*input.shape[:-1], other.shape[1]))
    matrices = input if input.ndim > 1 else input.unsqueeze(0)
    batch = broadcast_shapes(matrices.shape[:-2], other.shape[:-2])
    left, right = (x.expand(*batch, -1, -1).reshape(math.prod(batch), *x.shape[-2:]) for x in (matrices, other))
    return _shaped(left.bmm(right), (*batch, *input.shape[-2:-1], other.shape[-1]))


def _linear(offer: Offer, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    if not input.ndim or weight.ndim != 2 or (bias is not None and bias.ndim != 1):
        return None
    if bias is None:
        return input @ weight.t()
    return _shaped(bias.addmm(_rows(input), weight.t()), (*input.shape[:-1], weight.shape[0]))


def _leftover(pixels: Ints, kernel: Ints, positions: Ints, walk: Any) -> list[int] | None:
    """How many pixels lie beyond the last window, or None if PyTorch's even padding cannot express the call."""
    stride, padding, dilation, _ = walk
    reach = [(positions[i] - 1) * stride[i] + dilation[i] * (kernel[i] - 1) + 1 for i in range(len(kernel))]
    extra = [pixels[i] + 2 * padding[i] - reach[i] for i in range(len(kernel))]
    return extra if all(0 <= count < step for count, step in zip(extra, stride, strict=True)) else None


def _convolve(offer: Offer, images: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Any:
    if _leftover(images.shape[2:], weight.shape[2:], size, walk) is None:
        return None
    return offer("convolution", images, weight, bias, *map(list, walk[:3]), False, [0] * len(size), walk[3])


def _convolve_transposed(offer: Offer, maps: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any) -> Any:
    if (extra := _leftover(size, weight.shape[2:], maps.shape[2:], walk)) is None:
        return None
    return offer("convolution", maps, weight, bias, *map(list, walk[:3]), True, extra, walk[3])


def _correlate(offer: Offer, images: Tensor, maps: Tensor, size: Ints, walk: Any) -> Any:
    if _leftover(images.shape[2:], size, maps.shape[2:], walk) is None:
        return None
    with layers.Off(layers.OBSERVERS):  # only the shape of the weight has a part in its gradient
        shape = maps.shape[1], images.shape[1] // walk[3], *size
        weight = ops.zeros((), dtype=images.dtype, device=images.device).expand(shape)
    geometry = *map(list, walk[:3]), False, [0] * len(size), walk[3]
    return offer("convolution_backward", maps, images, weight, [0], *geometry, [False, True, False])[1]


RESTATED: dict[Any, Callable[..., Any]] = {
    getattr(ops, restate.__name__[1:])._overloads[0][0]: restate
    for restate in (_matmul, _linear, _convolve, _convolve_transposed, _correlate)
}
