"""Small tools that distributions share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import rushlight
from rushlight import Tensor

euler_constant = 0.5772156649015329


def broadcast_all(*values: Any) -> Sequence[Tensor]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    tensors = [value for value in values if not isinstance(value, Number)]
    for value in tensors:
        if not hasattr(value, "__torch_function__"):
            raise ValueError(f"expected numbers and tensors, got {type(value).__name__}")
    if len(tensors) < len(values):
        make = tensors[0].new_tensor if tensors else rushlight.empty(()).new_tensor
        values = tuple(make(value) if isinstance(value, Number) else value for value in values)
    return rushlight.broadcast_tensors(*values)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept far enough from 0 and 1 to have finite logits."""
    margin = rushlight.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, and otherwise from logarithms along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


class lazy_property:
    """A property that is worked out once. It records history even under `no_grad`, since later uses may need that."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.__name__ = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with rushlight.enable_grad():
            value = vars(instance)[self.__name__] = self.wrapped(instance)
        return value


def _triangle(size: int, diag: int, like: Tensor) -> Tensor:
    if not -size <= diag < size:
        raise ValueError(f"expected a diagonal from {-size} to {size - 1}, got {diag}")
    rows, columns = rushlight.tril_indices(size, size, diag, device=like.device)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below the diagonal `diag`, row by row."""
    return mat.flatten(-2).index_select(-1, _triangle(mat.shape[-1], diag, mat))


def triangle_side(count: int) -> int:
    """The side of a triangle of `count` elements."""
    side = math.isqrt(2 * count)
    if side * (side + 1) != 2 * count:
        raise ValueError(f"expected as many elements as a triangle has, got {count}")
    return side


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above."""
    above = max(diag, 0)  # the corners that the matrix cuts off a triangle which reaches above its diagonal
    size = triangle_side(vec.shape[-1] + above * (above + 1)) - diag
    flat = vec.new_zeros(*vec.shape[:-1], size * size).index_copy(-1, _triangle(size, diag, vec), vec)
    return flat.unflatten(-1, (size, size))


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: rushlight.dtype, device: rushlight.device) -> Tensor:
    return rushlight.randn(shape, dtype=dtype, device=device)


def only_one(**choices: Any) -> tuple[str, Any]:
    """The name and the value of the one argument that is not None."""
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"expected exactly one of {', '.join(choices)}, got {len(given)}")
    return given[0]


def finite_below(logarithms: Tensor) -> Tensor:
    """With the least finite number for minus infinity, so that a weight of zero cancels it."""
    return logarithms.clamp(min=rushlight.finfo(logarithms.dtype).min)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function."""
    return a.lgamma() + b.lgamma() - (a + b).lgamma()
