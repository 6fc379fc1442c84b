"""Shape logic and derivatives shared by the operators that work along dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.declare import Ints, Tensor, ops, wrap_dim
from rushlight.declare import bool as bool_


def folded_dims(dim: Ints | None, ndim: int) -> list[int]:
    """The dimensions that a reduction folds, rising: all of them if none is named."""
    if not dim:
        return list(range(ndim))
    dims = sorted([wrap_dim(one, ndim) for one in dim])
    if len(dims) > 1 and len(set(dims)) < len(dims):
        raise RuntimeError(f"each dimension may be named once, got {list(dim)}")
    return dims if ndim else []


def folded_count(shape: Sequence[int], dim: Ints | None) -> int:
    """The number of elements behind each result of a reduction."""
    return math.prod([shape[one] for one in dim] if dim and shape else shape)


def folded_shape(shape: Sequence[int], dim: int, keepdim: bool) -> list[int]:
    """The shape after folding the wrapped dimension `dim`, which must have elements."""
    sizes = list(shape)
    if sizes and not sizes[dim]:
        raise IndexError(f"dimension {dim} must not be empty, got shape {sizes}")
    sizes[dim : dim + 1] = (1,) if keepdim and sizes else ()
    return sizes


def length_along(input: Tensor, dim: int) -> int:
    """The size of dimension `dim`; a tensor with no dimensions is one element long."""
    return input.shape[wrap_dim(dim, input.ndim)] if input.ndim else 1


def unfolded(result: Tensor, dim: Ints | None, keepdim: bool, ndim: int) -> Tensor:
    """A reduction's result or its gradient, shaped to broadcast against the input."""
    if keepdim or not dim or not result.ndim:
        return result
    for one in sorted([one % ndim for one in dim]):
        result = result.unsqueeze(one)
    return result


def require_order(input: Tensor, *, bools: bool = True) -> None:
    """Refuse complex numbers, and bools unless they are allowed."""
    if input.dtype.is_complex or (not bools and input.dtype is bool_):
        raise RuntimeError(f"expected real numbers, which have an order, got {input.dtype}")


def grad_of_chosen(grad: Tensor, indices: Tensor, dim: int, input_shape: Ints) -> Tensor:
    """The derivative of taking the elements at `indices` along `dim`."""
    if not input_shape:
        return grad
    if grad.ndim < len(input_shape):
        grad, indices = grad.unsqueeze(dim), indices.unsqueeze(dim)
    return grad.new_zeros(input_shape).scatter_add_(dim, indices, grad)


def grad_of_ties(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """The derivative of choosing one value from a whole tensor: its equals share the gradient."""
    ties = (input == result) | (input.isnan() & result.isnan())
    return ops.where(ties, grad / ties.sum(), 0)
