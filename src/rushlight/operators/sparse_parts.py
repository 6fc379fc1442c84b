"""What the sparse layouts compute on their strided parts, beside `bag_sums`, which is their product with a matrix."""

from __future__ import annotations

from rushlight.declare import Tensor, Tensors, int64, kernels, ops, output, primitive


def _plain_row_products(left: Tensor, right: Tensor, left_rows: Tensor, right_rows: Tensor) -> Tensor:
    return (left.index_select(0, left_rows) * right.index_select(0, right_rows)).sum(1, dtype=left.dtype)


@primitive(forms="", decomposition=_plain_row_products)
def row_products(left: Tensor, right: Tensor, left_rows: Tensor, right_rows: Tensor) -> Tensor:
    """The elements of `left @ right.T` at the places that two vectors of indices name."""
    out = output(left_rows.shape, left.dtype, left)
    kernels.row_products(out, left, right, left_rows, right_rows)
    return out


def _plain_group_by_key(keys: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    rising, order = keys.sort(stable=True)
    return order, ops.searchsorted(rising, ops.arange(groups + 1, device=keys.device))


@primitive(forms="", decomposition=_plain_group_by_key)
def group_by_key(keys: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The stable order of a vector of keys below `groups`, and the bounds of each key's run in that order."""
    order, bounds = output(keys.shape, int64, keys), output((groups + 1,), int64, keys)
    kernels.group_by_key(order, bounds, keys)
    return order, bounds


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


@primitive(forms="", decomposition=_plain_product_values)
def product_values(first: Tensor, second: Tensor, places: Tensors, width: int, absent: int) -> Tensor:
    """Of the values of a left factor, a right one and their product, number `absent`, summed from the other two.

    `places` has the bounds and columns of all three. With 2 this is the product, and with 0 and 1 its derivatives.
    """
    out = output(places[2 * absent + 1].shape, first.dtype, first)
    values = [first, second]
    values.insert(absent, out)
    kernels.product_values(out, *values, *places, width, absent)
    return out
