"""Tables of vectors that are looked up by index."""

from __future__ import annotations

from rushlight.declare import (
    Tensor,
    complex64,
    complex128,
    composite,
    float32,
    float64,
    int32,
    int64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.operators.gathering import ADD, IndexRangeError, combine_into

_WORTH_SORTING = 1 << 17


def _rows_grad(
    grad: Tensor,
    indices: Tensor,
    weight_shape: tuple[int, ...],
    padding_idx: int,
    scale_grad_by_freq: bool,
    sparse: bool,
) -> Tensor:
    if sparse:
        from rushlight.sparse.gradients import of_rows

        if scale_grad_by_freq:
            raise RuntimeError("a sparse gradient does not go with scale_grad_by_freq")
        return of_rows(grad, indices, weight_shape, padding_idx)
    rows = weight_shape[0]
    table = ops.add_rows(grad, indices, rows)
    if scale_grad_by_freq:
        uses = ops.add_rows(indices.new_ones(*indices.shape, 1), indices, rows)
        table = table / uses.clamp(min=1).to(float32 if table.element_size() == 2 else table.dtype)
    if 0 <= padding_idx < rows:
        table[padding_idx] = 0
    return table


@primitive(forms="", grads={"vectors": lambda grad, indices: ops.look_up_rows(grad, indices, -1, False)})
def add_rows(vectors: Tensor, indices: Tensor, rows: int) -> Tensor:
    """A table whose every row is the sum of the `vectors` that have its index."""
    out = output((rows, vectors.shape[-1]), vectors.dtype, vectors).zero_()
    combine_into(out, vectors, indices, 0, False, ADD)
    return out


@primitive(forms="", node="EmbeddingBackward0", aten="embedding", grads={"weight": _rows_grad})
def look_up_rows(
    weight: Tensor, indices: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool = False
) -> Tensor:
    """The row of a matrix for each index. The row `padding_idx`, if there is one, gets no gradient."""
    out = output((*indices.shape, weight.shape[1]), weight.dtype, weight)
    kernels.gather(out, weight, indices, 0, False)
    return out


def _check_table(weight: Tensor, indices: Tensor) -> None:
    if weight.ndim != 2:
        raise RuntimeError(f"expected a weight of 2 dimensions, got shape {list(weight.shape)}")
    if indices.dtype is not int64 and indices.dtype is not int32:
        raise RuntimeError(f"expected indices of dtype int64 or int32, got {indices.dtype}")


def _padding_row(padding_idx: int | None, weight: Tensor) -> int:
    """`padding_idx` counted from the front, or -1 for none."""
    if padding_idx is None:
        return -1
    rows = weight.shape[0]
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"expected a padding_idx among the {rows} rows of the weight, got {padding_idx}")
    return padding_idx % rows


def _limit_norms(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    """Shrink, in place and unseen by autograd, each of the rows named whose norm is above `max_norm`."""
    table, indices = weight.detach(), indices.flatten()
    rows = table.index_select(0, indices)
    norms = rows.norm(norm_type, 1, True)
    table.index_copy_(0, indices.long(), ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows))


@composite(forms="functional")
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index in `input`.

    The row `padding_idx` gets no gradient. With `max_norm`, rows that are used are first shrunk to it, in place.
    With `sparse`, the gradient of `weight` is a COO tensor that holds only the rows used.
    """
    _check_table(weight, input)
    padding_row = _padding_row(padding_idx, weight)
    if max_norm is not None:
        _limit_norms(weight, input, max_norm, norm_type)
    return ops.look_up_rows(weight, input, padding_row, scale_grad_by_freq, sparse)


@composite(name="embedding.weight_first", forms="function")
def embedding_weight_first(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """The same, with the table first. A negative `padding_idx` means none."""
    _check_table(weight, indices)
    return ops.look_up_rows(weight, indices, padding_idx, scale_grad_by_freq, sparse)


def _bag_bounds(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> Tensor:
    """Where each bag starts among the flattened indices, and where the last one ends."""
    if input.ndim == 2:
        if offsets is not None:
            raise ValueError("expected no offsets, because each row of a 2-dimensional input is a bag")
        return ops.arange(input.shape[0] + 1, device=input.device) * input.shape[1]
    if input.ndim != 1:
        raise ValueError(f"expected an input of 1 or 2 dimensions, got shape {list(input.shape)}")
    if offsets is None or offsets.ndim != 1:
        raise ValueError("expected a vector of offsets, to say where each bag of a 1-dimensional input starts")
    if offsets.dtype is not int64 and offsets.dtype is not int32:
        raise RuntimeError(f"expected offsets of dtype int64 or int32, got {offsets.dtype}")
    length = input.shape[0]
    if not offsets.numel():
        if include_last_offset:
            raise RuntimeError("expected at least one offset with include_last_offset")
        return offsets.new_zeros(1)
    if not offsets.is_meta and (offsets[0] != 0 or offsets[-1] > length or (offsets[1:] < offsets[:-1]).any()):
        raise RuntimeError(f"expected offsets that start at 0 and rise to at most the input's length, {length}")
    return offsets if include_last_offset else ops.cat([offsets, offsets.new_full((1,), length)])


def _bag_numbers(indices: Tensor, bounds: Tensor, padding_idx: int) -> Tensor:
    """The bag of each index. Padding, and whatever follows the last bag, go to a spare one after it."""
    length = indices.shape[0]
    starts = bounds.new_zeros(length + 1).index_add_(0, bounds, ops.ones_like(bounds))
    return (starts[:length].cumsum(0) - 1).masked_fill(indices == padding_idx, bounds.shape[0] - 1)


def _plain_bag_sums(
    weight: Tensor,
    indices: Tensor,
    bounds: Tensor,
    factors: Tensor | None,
    padding_idx: int,
    scale_grad_by_freq: bool,
    sparse: bool = False,
) -> Tensor:
    rows = ops.look_up_rows(weight, indices, padding_idx, scale_grad_by_freq, sparse)
    if factors is not None:
        rows = rows * factors.unsqueeze(1)
    return ops.add_rows(rows, _bag_numbers(indices, bounds, padding_idx), bounds.shape[0])[:-1].clone()


def _grad_by_index(grad: Tensor, indices: Tensor, bounds: Tensor, padding_idx: int) -> Tensor:
    with_spare = ops.cat([grad, grad.new_zeros(1, grad.shape[1])])
    return ops.look_up_rows(with_spare, _bag_numbers(indices, bounds, padding_idx), -1, False)


def _bag_weight_grad(
    grad: Tensor,
    weight_shape: tuple[int, ...],
    indices: Tensor,
    bounds: Tensor,
    factors: Tensor | None,
    padding_idx: int,
    scale_grad_by_freq: bool,
    sparse: bool,
) -> Tensor:
    many = indices.numel() * grad.shape[1] > _WORTH_SORTING and indices.numel() >= weight_shape[0]
    if many and grad.is_cpu and not (sparse or scale_grad_by_freq):
        # Each row of the table is itself a bag, of the bags that it went into.
        used, order = indices.sort(stable=True)
        starts = ops.searchsorted(used, ops.arange(weight_shape[0] + 1, device=used.device))
        bags = _bag_numbers(indices, bounds, padding_idx)[order]
        with_spare = ops.cat([grad, grad.new_zeros(1, grad.shape[1])])
        return ops.bag_sums(with_spare, bags, starts, None if factors is None else factors[order], len(grad), False)
    rows = _grad_by_index(grad, indices, bounds, padding_idx)
    if factors is not None:
        rows = rows * factors.unsqueeze(1)
    return _rows_grad(rows, indices, weight_shape, padding_idx, scale_grad_by_freq, sparse)


def _bag_factors_grad(grad: Tensor, weight: Tensor, indices: Tensor, bounds: Tensor, padding_idx: int) -> Tensor:
    return (_grad_by_index(grad, indices, bounds, padding_idx) * ops.look_up_rows(weight, indices, -1, False)).sum(1)


@primitive(
    forms="",
    node="EmbeddingBagBackward0",
    grads={"weight": _bag_weight_grad, "factors": _bag_factors_grad},
    decomposition=_plain_bag_sums,
)
def bag_sums(
    weight: Tensor,
    indices: Tensor,
    bounds: Tensor,
    factors: Tensor | None,
    padding_idx: int,
    scale_grad_by_freq: bool,
    sparse: bool = False,
) -> Tensor:
    """For the indices between each bound and the next, the sum of their rows times their `factors`."""
    if weight.dtype not in (float32, float64, int64, complex64, complex128):  # the kernel reads the table where it lies
        return _plain_bag_sums(weight, indices, bounds, factors, padding_idx, scale_grad_by_freq, sparse)
    out = output((bounds.shape[0] - 1, weight.shape[1]), weight.dtype, weight)
    kernels.bag_sums(out, weight, indices, bounds, factors, padding_idx)
    return out


def _pooled_bags(
    weight: Tensor,
    indices: Tensor,
    bounds: Tensor,
    factors: Tensor | None,
    mode: str,
    padding_idx: int,
    by_freq: bool,
    sparse: bool,
) -> Tensor:
    if mode == "max":
        rows, bags = ops.look_up_rows(weight, indices, padding_idx, False), _bag_numbers(indices, bounds, padding_idx)
        table = rows.new_zeros(bounds.shape[0], weight.shape[1])
        return table.index_reduce(0, bags, rows, "amax", include_self=False)[:-1].clone()
    totals = ops.bag_sums(weight, indices, bounds, factors, padding_idx, by_freq, sparse)
    if mode == "sum":
        return totals
    if padding_idx >= 0:
        bounds = ops.cat([indices.new_zeros(1), (indices != padding_idx).cumsum(0)])[bounds]
    return totals / (bounds[1:] - bounds[:-1]).clamp(min=1).unsqueeze(1)


@composite(forms="functional")
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows of `weight` in each bag of indices; zeros for an empty bag.

    The bags are the rows of a 2-dimensional `input`, or the runs of a vector that start at `offsets`.
    """
    if weight.ndim != 2:
        raise ValueError(f"expected a weight of 2 dimensions, got shape {list(weight.shape)}")
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"expected the mode 'sum', 'mean' or 'max', got {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("the mode 'max' goes with neither scale_grad_by_freq nor sparse")
    _check_table(weight, input)
    bounds = _bag_bounds(input, offsets, include_last_offset)
    indices, padding_row = input.flatten(), _padding_row(padding_idx, weight)
    if per_sample_weights is not None:
        _check_sample_weights(per_sample_weights, input, weight, mode)
        per_sample_weights = per_sample_weights.flatten()
    if max_norm is not None:
        _limit_norms(weight, indices, max_norm, norm_type)
    try:
        return _pooled_bags(weight, indices, bounds, per_sample_weights, mode, padding_row, scale_grad_by_freq, sparse)
    except IndexError as error:
        raise IndexRangeError(*error.args) from None


def _check_sample_weights(factors: Tensor, input: Tensor, weight: Tensor, mode: str) -> None:
    if factors.shape != input.shape:
        raise ValueError(f"expected per_sample_weights of shape {list(input.shape)}, got {list(factors.shape)}")
    if mode != "sum":
        raise NotImplementedError(f"per_sample_weights need the mode 'sum', got {mode!r}")
    if factors.dtype is not weight.dtype:
        raise RuntimeError(f"expected per_sample_weights of dtype {weight.dtype}, got {factors.dtype}")


@composite(forms="functional", aten=".default")
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that is 1 at each element's class and 0 elsewhere. By default the largest class is last."""
    if tensor.dtype is not int64:
        raise RuntimeError(f"expected classes of dtype int64, got {tensor.dtype}")
    if num_classes == -1:
        if not tensor.numel():
            raise RuntimeError("expected num_classes, which an empty tensor cannot show")
        num_classes = int(tensor.max()) + 1
    if num_classes <= 0:
        raise RuntimeError(f"expected classes from 0 up and a positive number of them, got {num_classes}")
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor.unsqueeze(-1), 1)
