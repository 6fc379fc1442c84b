"""The floating-point operations in products, convolutions and attention, from shapes. A multiply-add counts as two.

The formulas are by operator name, and take its arguments with a shape in place of each tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int, ...]


def _product(left: Shape, *_: Any, out_shape: Shape, **__: Any) -> int:
    return 2 * prod(out_shape) * left[-1]


def _added_product(addend: Shape, left: Shape, *_: Any, out_shape: Shape, **__: Any) -> int:
    return _product(left, out_shape=out_shape)


def _sliding(maps: Shape, weight: Shape) -> int:
    """Each element of the maps meets one filter."""
    return 2 * prod(maps) * prod(weight[1:])


def _convolution(input: Shape, weight: Shape, *rest: Any, out_shape: Shape) -> int:
    transposed = rest[4]
    return _sliding(input if transposed else out_shape, weight)


def _convolution_backward(grad: Shape, input: Shape, weight: Shape, *rest: Any, out_shape: Any) -> int:
    transposed, wanted = rest[4], rest[7]
    return _sliding(input if transposed else grad, weight) * (wanted[0] + wanted[1])


def _scores(query: Shape, key: Shape) -> int:
    return 2 * prod(query[:-1]) * key[-2]


def _attention(query: Shape, key: Shape, value: Shape, *_: Any, out_shape: Any) -> int:
    return _scores(query, key) * (query[-1] + value[-1])


def _attention_backward(grad: Shape, query: Shape, key: Shape, value: Shape, *_: Any, out_shape: Any) -> int:
    """The scores are computed again, and each of the two products has two gradients."""
    return _scores(query, key) * (3 * query[-1] + 2 * value[-1])


FORMULAS: dict[str, Callable[..., int]] = {
    "aten::mm": _product,
    "aten::bmm": _product,
    "aten::matmul": _product,
    "aten::linear": _product,
    "aten::addmm": _added_product,
    "aten::baddbmm": _added_product,
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    "rushlight::sparse_product": lambda values, matrix, *_, out_shape: 2 * values[0] * matrix[1],
    "rushlight::row_products": lambda left, *_, out_shape: 2 * out_shape[0] * left[1],
    "rushlight::convolve": lambda images, weight, *_, out_shape: _sliding(out_shape, weight),
    "rushlight::convolve_transposed": lambda maps, weight, *_, out_shape: _sliding(maps, weight),
    "rushlight::correlate": lambda images, maps, *_, out_shape: _sliding(maps, out_shape),
    "rushlight::attention": _attention,
    "rushlight::attention_backward": _attention_backward,
    "rushlight::recurrence": lambda rows, first, weight, *_, out_shape: 2 * rows[0] * prod(weight),
    "rushlight::recurrence_backward": lambda rows, *rest, out_shape: 4 * rows[0] * prod(rest[5]),
    "rushlight::chunked_linear_loss": lambda input, matrix, *_, out_shape: 2 * input[0] * prod(matrix),
}
