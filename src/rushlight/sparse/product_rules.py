"""The three products on stored values: by a strided matrix, sampled, and of two sparse matrices.

The derivatives of each are again among the three, so at every order time and memory follow the stored values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.autograd import Function
from rushlight.declare import Tensor, float32, int64, ops
from rushlight.operators.sparse_parts import rows_of
from rushlight.sparse.patterns import Axes, Links, rank


def _computable(tensor: Tensor) -> Tensor:
    """Contiguous, and in a dtype that the kernel reads where it lies."""
    if tensor.is_floating_point():
        return (tensor.to(float32) if tensor.element_size() < 4 else tensor).contiguous()
    return (tensor if tensor.is_complex() else tensor.to(int64)).contiguous()


class ByStrided(Function):
    """The matrix that has `values` at `links` if `dim` is 0, or else its transpose, times a strided matrix."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, matrix: Tensor, links: Links, dim: int) -> Tensor:
        ctx.links, ctx.dim = links, dim
        needs = ctx.needs_input_grad
        ctx.save_for_backward(values if needs[1] else None, matrix if needs[0] else None, *links.axes)
        bounds, columns, order = links.grouped(dim)
        factors = values if order is None else values.index_select(0, order)
        return ops.bag_sums(_computable(matrix), columns, bounds, _computable(factors), -1, False).to(matrix.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (values, matrix, *_), links, dim = ctx.saved_tensors, ctx.links, ctx.dim
        grad = grad.contiguous()
        return (
            None if matrix is None else Sampled.apply(grad, matrix.conj(), links, dim),
            None if values is None else ByStrided.apply(values.conj(), grad, links, 1 - dim),
            None,
            None,
        )


class Sampled(Function):
    """The elements of `left @ right.T` if `dim` is 0, or else of its transpose, at `links`."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, links: Links, dim: int) -> Tensor:
        ctx.links, ctx.dim = links, dim
        needs = ctx.needs_input_grad
        ctx.save_for_backward(left if needs[1] else None, right if needs[0] else None, *links.axes)
        return ops.row_products(left, right, links.axes[dim], links.axes[1 - dim])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (left, right, *_), links, dim = ctx.saved_tensors, ctx.links, ctx.dim
        return (
            None if right is None else ByStrided.apply(grad, right.conj(), links, dim),
            None if left is None else ByStrided.apply(grad, left.conj(), links, 1 - dim),
            None,
            None,
        )


class _BySparse(Function):
    """From two of the values of the left factor, the right one and the product, the sums for the one that is None."""

    @staticmethod
    def forward(ctx: Any, left: Any, right: Any, product: Any, places: Sequence[Tensor], width: int) -> Tensor:
        given = [left, right, product]
        ctx.places, ctx.width, ctx.absent = places, width, [each is None for each in given].index(True)
        ctx.save_for_backward(*given)
        return ops.product_values(*(each for each in given if each is not None), places, width, ctx.absent)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        given = [grad if each is None else each.conj() for each in ctx.saved_tensors]
        grads = [
            _BySparse.apply(*given[:which], None, *given[which + 1 :], ctx.places, ctx.width) if needed else None
            for which, needed in enumerate(ctx.needs_input_grad[:3])
        ]
        return *grads, None, None


def _without_gaps(size: int, *axes: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
    """The coordinates that a dimension uses, and the axes in terms of those, so that its size costs nothing."""
    used, ranks = rank(ops.cat(axes), size)
    return used, ranks.split([len(axis) for axis in axes])


def by_sparse(left: Links, left_values: Tensor, right: Links, right_values: Tensor) -> tuple[Axes, Tensor]:
    """The places, in order, and the values of the product of two matrices whose places are distinct."""
    used_rows, (rows,) = _without_gaps(left.sizes[0], left.axes[0])
    used_inner, (left_inner, right_inner) = _without_gaps(left.sizes[1], left.axes[1], right.axes[0])
    used_columns, (columns,) = _without_gaps(right.sizes[1], right.axes[1])
    width = len(used_columns)
    first = Links((rows, left_inner), (len(used_rows), len(used_inner))).grouped(0)
    second = Links((right_inner, columns), (len(used_inner), width)).grouped(0)
    factors = first.bounds, first.columns, second.bounds, second.columns
    bounds, columns = ops.product_places(factors, width)
    in_order = (
        values if order is None else values.index_select(0, order)
        for values, order in ((left_values, first.order), (right_values, second.order))
    )
    values = _BySparse.apply(*in_order, None, (*factors, bounds, columns), width)
    return (used_rows[rows_of(bounds, len(columns))], used_columns[columns]), values
