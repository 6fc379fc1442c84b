"""The products of the sparse layouts, on their strided parts: by a strided matrix, sampled, and of two sparse matrices.

The derivatives of each are again among them, so at every order time and memory follow the stored values.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight.declare import Tensor, Tensors, float32, int64, kernels, ops, output, primitive


def _plain_group_by_key(keys: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    rising, order = keys.sort(stable=True)
    return order, ops.searchsorted(rising, ops.arange(groups + 1, device=keys.device))


@primitive(forms="", decomposition=_plain_group_by_key)
def group_by_key(keys: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The stable order of a vector of keys below `groups`, and the bounds of each key's run in that order."""
    order, bounds = output(keys.shape, int64, keys), output((groups + 1,), int64, keys)
    kernels.group_by_key(order, bounds, keys)
    return order, bounds


class Grouping(NamedTuple):
    """A matrix in compressed rows."""

    bounds: Tensor
    columns: Tensor
    order: Tensor | None  # of the stored values, unless it is their own

    def arranged(self, values: Tensor) -> Tensor:
        return values if self.order is None else values.index_select(0, self.order)


class Remembered:
    """Keeps a matrix's compressed rows from one product to the next. A matrix has a pair: its own, its transpose's."""

    grouping: Grouping | None = None


def grouped(rows: Tensor, columns: Tensor, height: int) -> Grouping:
    """The compressed rows of the matrix that has these places."""
    order, bounds = ops.group_by_key(rows, height)
    if rows.is_meta or (rows[1:] >= rows[:-1]).all():
        return Grouping(bounds, columns, None)
    return Grouping(bounds, columns.index_select(0, order), order)


def _computable(tensor: Tensor) -> Tensor:
    """Contiguous, and in a dtype that the kernel reads where it lies."""
    if tensor.is_floating_point():
        return (tensor.to(float32) if tensor.element_size() < 4 else tensor).contiguous()
    return (tensor if tensor.is_complex() else tensor.to(int64)).contiguous()


@primitive(
    forms="",
    grads={
        "values": lambda grad, matrix, rows, columns, pair: ops.row_products(grad, matrix.conj(), rows, columns, pair),
        "matrix": lambda grad, values, matrix_shape, rows, columns, pair: ops.sparse_product(
            values.conj(), grad, columns, rows, matrix_shape[0], pair and pair[::-1]
        ),
    },
)
def sparse_product(
    values: Tensor, matrix: Tensor, rows: Tensor, columns: Tensor, height: int, pair: Any = None
) -> Tensor:
    """The matrix of `height` rows with `values` at these places, times a strided one. `pair` is its `Remembered`."""
    remembered = pair[0] if pair else Remembered()
    grouping = remembered.grouping = remembered.grouping or grouped(rows, columns, height)
    factors = _computable(grouping.arranged(values))
    return ops.bag_sums(_computable(matrix), grouping.columns, grouping.bounds, factors, -1, False).to(matrix.dtype)


def _plain_row_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor, pair: Any = None) -> Tensor:
    return (left.index_select(0, rows) * right.index_select(0, columns)).sum(1, dtype=left.dtype)


@primitive(
    forms="",
    decomposition=_plain_row_products,
    grads={
        "left": lambda grad, right, left_shape, rows, columns, pair: ops.sparse_product(
            grad, right.conj(), rows, columns, left_shape[0], pair
        ),
        "right": lambda grad, left, right_shape, rows, columns, pair: ops.sparse_product(
            grad, left.conj(), columns, rows, right_shape[0], pair and pair[::-1]
        ),
    },
)
def row_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor, pair: Any = None) -> Tensor:
    """The elements of `left @ right.T` at these places. The derivatives use the `pair` of `sparse_product`."""
    out = output(rows.shape, left.dtype, left)
    kernels.row_products(out, left, right, rows, columns)
    return out


def _plain_extreme_terms(
    values: Tensor, matrix: Tensor, rows: Tensor, columns: Tensor, height: int, largest: bool
) -> Tensor:
    terms, count = values.unsqueeze(1) * matrix.index_select(0, columns), len(values)
    best = terms.new_zeros(height, matrix.shape[1])
    best.index_reduce_(0, rows, terms, "amax" if largest else "amin", include_self=False)
    wins = (terms == best.index_select(0, rows)) | terms.isnan()
    positions = ops.where(wins, ops.arange(count, device=rows.device).unsqueeze(1), count)
    return rows.new_full(best.shape, count).index_reduce(0, rows, positions, "amin")


@primitive(forms="", decomposition=_plain_extreme_terms)
def extreme_terms(values: Tensor, matrix: Tensor, rows: Tensor, columns: Tensor, height: int, largest: bool) -> Tensor:
    """For each element of a `sparse_product`, the first of the values whose term is the largest, or the smallest.

    In a row that has no values, it is their number.
    """
    order, bounds = ops.group_by_key(rows, height)
    out = output((height, matrix.shape[1]), int64, matrix)
    kernels.extreme_terms(values, matrix, out, order, bounds, columns, largest)
    return out


def rows_of(bounds: Tensor, count: int) -> Tensor:
    """The row of each of the `count` places of a matrix in compressed rows."""
    return ops.repeat_interleave(bounds.diff(), output_size=count)


def _terms(factors: Tensors, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each multiplication in a product: the left's place, the right's, and the result's row * width + column."""
    left_bounds, left_columns, right_bounds, right_columns = factors
    starts = right_bounds[left_columns]
    counts = right_bounds[left_columns + 1] - starts
    left = ops.repeat_interleave(counts)
    right = ops.arange(len(left), device=left.device) + (starts + counts - counts.cumsum(0))[left]
    return left, right, rows_of(left_bounds, len(left_columns))[left] * width + right_columns[right]


def _plain_product_places(factors: Tensors, width: int) -> tuple[Tensor, Tensor]:
    keys = _terms(factors, width)[2].unique()
    return ops.searchsorted(keys, ops.arange(len(factors[0]), device=keys.device) * width), keys % max(width, 1)


@primitive(forms="", decomposition=_plain_product_places)
def product_places(factors: Tensors, width: int) -> tuple[Tensor, Tensor]:
    """The bounds and columns of a product of `width` columns, from the bounds and columns of each of its factors."""
    bounds = factors[0].new_zeros(factors[0].shape)
    kernels.product_places(bounds, None, *factors, width)
    bounds = bounds.cumsum(0)
    columns = bounds.new_empty(int(bounds[-1]))
    kernels.product_places(bounds, columns, *factors, width)
    return bounds, columns


def _plain_product_values(first: Tensor, second: Tensor, places: Tensors, width: int, absent: int) -> Tensor:
    left, right, keys = _terms(places[:4], width)
    bounds, columns = places[4:]
    positions = [left, right, ops.searchsorted(rows_of(bounds, len(columns)) * width + columns, keys)]
    target = positions.pop(absent)
    out = first.new_zeros(len(places[2 * absent + 1]))
    return out.index_add_(0, target, first[positions[0]] * second[positions[1]])


def _operand_grad(grad: Tensor, partner: Tensor, places: Tensors, width: int, absent: int, nth: int) -> Tensor:
    given = [which for which in range(3) if which != absent]
    operands = (grad, partner.conj()) if absent < given[1 - nth] else (partner.conj(), grad)
    return ops.product_values(*operands, places, width, given[nth])


@primitive(
    forms="",
    decomposition=_plain_product_values,
    grads={
        "first": lambda grad, second, places, width, absent: _operand_grad(grad, second, places, width, absent, 0),
        "second": lambda grad, first, places, width, absent: _operand_grad(grad, first, places, width, absent, 1),
    },
)
def product_values(first: Tensor, second: Tensor, places: Tensors, width: int, absent: int) -> Tensor:
    """Of the values of a left factor, a right one and their product, number `absent`, summed from the other two.

    `places` has the bounds and columns of all three. With 2 this is the product, and with 0 and 1 its derivatives.
    """
    out = output(places[2 * absent + 1].shape, first.dtype, first)
    values = [first, second]
    values.insert(absent, out)
    kernels.product_values(out, *values, *places, width, absent)
    return out
