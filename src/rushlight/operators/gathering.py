"""Reading and writing along one dimension, element by element (`gather`) or slice by slice (`index_select`)."""

from __future__ import annotations

import math
from typing import Literal

from rushlight.declare import (
    Operand,
    Scalar,
    Tensor,
    broadcast_shapes,
    composite,
    float32,
    int32,
    int64,
    kernels,
    ops,
    output,
    primitive,
    promote_types,
    updated,
    wrap_dim,
)
from rushlight.declare import bool as bool_
from rushlight.declare.errors import IndexRangeError

# The modes of the scatter kernel.
REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM = range(5)
_MODES = {
    **dict.fromkeys(("sum", "mean"), ADD),
    "prod": MULTIPLY,
    **dict.fromkeys(("amax", "max"), MAXIMUM),
    **dict.fromkeys(("amin", "min"), MINIMUM),
}


def combine_into(table: Tensor, items: Tensor, index: Tensor, dim: int, from_end: bool, mode: int) -> None:
    """Run the scatter kernel. Halves are combined in float32 and rounded once."""
    if mode == REPLACE or table.element_size() > 2 or not table.is_floating_point():
        kernels.scatter(table, items, index, dim, from_end, mode)
        return

    def copy_slots(to: Tensor, origin: Tensor) -> None:
        slots = origin.new_empty(items.shape)
        kernels.gather(slots, origin, index, dim, from_end)
        kernels.scatter(to, slots.to(to.dtype), index, dim, from_end, REPLACE)

    # Only the slots in use are ever touched, so a few updates to a large table stay cheap.
    wide = ops.empty_strided(table.shape, table.stride(), dtype=float32, device=table.device)
    copy_slots(wide, table)
    kernels.scatter(wide, items.float(), index, dim, from_end, mode)
    copy_slots(table, wide)


def updated_contiguously(input: Tensor) -> Tensor:
    """`input` in an in-place call, and otherwise a contiguous copy."""
    out = updated(input)
    return out if out is input else out.contiguous()


def _ranked(tensor: Tensor) -> Tensor:
    """`tensor` with at least one dimension."""
    return tensor if tensor.ndim else tensor.view(1)


def _read(out: Tensor, input: Tensor, index: Tensor, dim: int) -> None:
    try:
        kernels.gather(out, _ranked(input), index, dim, False)
    except IndexError as error:
        raise IndexRangeError(*error.args) from None


def _write(out: Tensor, items: Tensor, index: Tensor, dim: int, mode: int) -> None:
    try:
        combine_into(_ranked(out), items, index, dim, False, mode)
    except IndexError as error:
        raise IndexRangeError(*error.args) from None


def _check_index_dtype(index: Tensor) -> None:
    if index.dtype is not int64 and index.dtype is not int32:
        raise RuntimeError(f"expected an index of dtype int64 or int32, got {index.dtype}")


def check_same_dtype(input: Tensor, source: Tensor) -> None:
    """Refuse a `source` that would need converting to go into `input`."""
    if source.dtype is not input.dtype:
        raise RuntimeError(f"expected values of the destination's dtype {input.dtype}, got {source.dtype}")


def _check_fits(index: Tensor, name: str, tensor: Tensor, free_dim: int | None) -> None:
    """An element-wise index has the rank of `tensor`, and is no larger except along `free_dim`."""
    sizes, limits = index.shape or (1,), tensor.shape or (1,)
    if sizes == limits or (len(sizes) == len(limits) == 1 and free_dim == 0):
        return
    if len(sizes) != len(limits):
        raise RuntimeError(
            f"expected an index with the {tensor.ndim} dimensions of {name}, got shape {list(index.shape)}"
        )
    for dim, size in enumerate(sizes):
        if size > limits[dim] and dim != free_dim:
            raise RuntimeError(
                f"expected an index no larger than {name} {list(limits)} in dimension {dim}, got shape {list(sizes)}"
            )


def _corner(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The view of the first elements of `tensor` that has this shape: the part of a source that an index reaches."""
    if tensor.shape == shape:
        return tensor
    if 0 in shape:
        return tensor.new_empty(shape)
    return tensor[tuple(map(slice, shape or (1,)))].view(shape) if tensor.ndim else tensor.view(shape)


def _from_corner(part: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The adjoint of `_corner`."""
    if part.shape == shape:
        return part
    whole = part.new_zeros(shape)
    _corner(whole, part.shape).copy_(part)
    return whole


# Element by element.


def _gather_grad(grad: Tensor, input_shape: tuple[int, ...], dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    if sparse_grad:
        from rushlight.sparse.gradients import of_elements

        return of_elements(grad, index, input_shape, wrap_dim(dim, len(input_shape)))
    return grad.new_zeros(input_shape).scatter_add_(dim, index, grad)


@primitive(forms="function method out", refuses_overlap=True, refuses_cast=True, grads={"input": _gather_grad})
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For each position of `index`, the element of `input` there, moved along `dim` to where the index says."""
    dim = wrap_dim(dim, input.ndim)
    out = output(index.shape, input.dtype, input)
    if index.numel():
        _check_index_dtype(index)
        _check_fits(index, "the input", input, dim)
        _read(out, input, index, dim)
    return out


@composite(forms="function method out")
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with `input` and `indices` broadcast in the other dimensions; without `dim`, both are flattened."""
    if indices.dtype is not int64:
        raise RuntimeError(f"expected indices of dtype int64, got {indices.dtype}")
    if dim is None:
        return input.reshape(-1).gather(0, indices.reshape(-1))
    if indices.ndim != input.ndim:
        raise RuntimeError(f"expected indices with the input's {input.ndim} dimensions, got {indices.ndim}")
    dim = wrap_dim(dim, input.ndim)
    if not input.ndim:
        return input.gather(0, indices)
    length = input.shape[dim]
    before = broadcast_shapes(input.shape[:dim], indices.shape[:dim])
    after = broadcast_shapes(input.shape[dim + 1 :], indices.shape[dim + 1 :])
    indices = ops.where(indices < 0, indices + length, indices)
    return input.expand(*before, -1, *after).gather(dim, indices.expand(*before, -1, *after))


def _scatter(input: Tensor, dim: int, index: Tensor, src: Tensor, mode: int, start: Scalar | None = None) -> Tensor:
    """The rule of the scatters. Slots that receive anything begin from `start`, if there is one."""
    dim = wrap_dim(dim, input.ndim)
    check_same_dtype(input, src)
    if not index.numel():
        return updated_contiguously(input)
    _check_index_dtype(index)
    _check_fits(index, "the input", input, dim)
    if src.shape != index.shape:
        _check_fits(index, "the source", src, None)
        src = _corner(src, index.shape)
    out = updated_contiguously(input)
    if start is not None:
        _write(out, input.new_full((), start).expand(index.shape), index, dim, REPLACE)
    _write(out, src, index, dim, mode)
    return out


def _kept_grad(grad: Tensor, dim: int, index: Tensor) -> Tensor:
    return grad.scatter(dim, index, 0)


def _scattered_grad(grad: Tensor, dim: int, index: Tensor, src_shape: tuple[int, ...]) -> Tensor:
    return _from_corner(grad.gather(dim, index), src_shape)


@primitive(forms="function method inplace out", aten=".src", grads={"input": _kept_grad, "src": _scattered_grad})
def scatter(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """The reverse of `gather`: put each element of `src` where `index` says. The last of several wins."""
    return _scatter(input, dim, index, src, REPLACE)


@primitive(
    name="scatter.value",
    forms="function method inplace out",
    node="ScatterBackward1",
    aten=".value",
    grads={"input": _kept_grad},
)
def scatter_value(input: Tensor, dim: int, index: Tensor, value: Scalar) -> Tensor:
    """Put `value` wherever `index` says."""
    return _scatter(input, dim, index, input.new_full((), value).expand(index.shape), REPLACE)


@composite(name="scatter.reduce", forms="function method inplace out", aten=".reduce")
def scatter_combining(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, reduce: Literal["add", "multiply"]
) -> Tensor:
    """The older spelling of `scatter_reduce`."""
    return input.scatter_reduce(dim, index, src, "sum" if reduce == "add" else "prod")


@composite(name="scatter.value_reduce", forms="function method inplace out", aten=".value_reduce")
def scatter_value_combining(
    input: Tensor, dim: int, index: Tensor, value: Scalar, *, reduce: Literal["add", "multiply"]
) -> Tensor:
    """Add `value`, or multiply by it, wherever `index` says."""
    return input.scatter(dim, index, input.new_full((), value).expand(index.shape), reduce=reduce)


@primitive(
    forms="function method inplace out",
    autocast_cuda="widest",
    grads={"input": lambda grad: grad, "src": _scattered_grad},
)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add each element of `src` where `index` says."""
    return _scatter(input, dim, index, src, ADD)


def _neutral(like: Tensor, mode: int) -> Scalar:
    """The value that leaves any other unchanged when they are combined."""
    if mode in (ADD, MULTIPLY):
        return 0 if mode == ADD else 1
    if like.dtype is bool_:
        return mode == MINIMUM
    if like.is_floating_point():
        return -math.inf if mode == MAXIMUM else math.inf
    span = 256 ** like.element_size()
    least = -span // 2 if like.is_signed() else 0
    return least if mode == MAXIMUM else least + span - 1


def _head_count(own: Tensor, dim: int, index: Tensor, arriving: Tensor, include_self: bool) -> Tensor:
    """For each slot, how many of the elements that meet there are marked; `own` marks the slots' first values."""
    return own.long().scatter_reduce(dim, index, arriving.long(), "sum", include_self=include_self)


def _everything(like: Tensor) -> Tensor:
    return like.new_ones((), dtype=int64).expand(like.shape)


def _products_of_others(
    input: Tensor, dim: int, index: Tensor, src: Tensor, include_self: bool
) -> tuple[Tensor, Tensor]:
    """For each element of `input` and of `src`, the product of the others that meet in its slot."""
    input_zero, src_zero = input == 0, src == 0
    zero_count = _head_count(input_zero, dim, index, src_zero, include_self)
    nonzero_product = input.masked_fill(input_zero, 1).scatter_reduce(
        dim, index, src.masked_fill(src_zero, 1), "prod", include_self=include_self
    )
    # This is zero, but its derivative is not: it stands for a lone zero among the others.
    zero_sum = input.masked_fill(~input_zero, 0).scatter_reduce(
        dim, index, src.masked_fill(~src_zero, 0), "sum", include_self=include_self
    )

    def others(own: Tensor, is_zero: Tensor, count: Tensor, product: Tensor, total: Tensor) -> Tensor:
        count = count - is_zero.long()
        zero_factor = ops.where(count == 1, total - own.masked_fill(~is_zero, 0), count == 0)
        return product / own.masked_fill(is_zero, 1) * zero_factor

    facts = zero_count, nonzero_product, zero_sum
    return others(input, input_zero, *facts), others(src, src_zero, *(fact.gather(dim, index) for fact in facts))


def _scatter_reduce_grads(
    grad: Tensor, input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool
) -> tuple[Tensor, Tensor | None]:
    if not index.numel():
        return grad, None
    items = _corner(src, index.shape)
    share = grad
    if reduce == "mean":
        share = grad / _head_count(_everything(input), dim, index, _everything(index), include_self)
    if reduce in ("sum", "mean"):
        input_grad, src_grad = share, share.gather(dim, index)
    elif reduce == "prod":
        input_slope, src_slope = _products_of_others(input, dim, index, items, include_self)
        input_grad, src_grad = grad * input_slope.conj(), grad.gather(dim, index) * src_slope.conj()
    else:
        # Equal extremes share the gradient.
        best = input.detach().scatter_reduce(dim, index, items.detach(), reduce, include_self=include_self)
        input_wins, src_wins = (input == best) | (input != input), (items == best.gather(dim, index)) | (items != items)
        share = grad / _head_count(input_wins, dim, index, src_wins, include_self)
        input_grad, src_grad = share * input_wins, share.gather(dim, index) * src_wins
    return input_grad if include_self else _kept_grad(input_grad, dim, index), _from_corner(src_grad, src.shape)


@primitive(forms="function method inplace out", aten=".two", grads={("input", "src"): _scatter_reduce_grads})
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Literal["sum", "prod", "mean", "amax", "amin", "max", "min"],
    *,
    include_self: bool = True,
) -> Tensor:
    """Reduce the elements of `src` that `index` sends to each slot, with the slot's own value if `include_self`."""
    mode = _MODES[reduce]
    if input.is_complex() and mode in (MAXIMUM, MINIMUM):
        raise NotImplementedError("complex numbers have no order")
    start = None if include_self else _neutral(input, mode)
    if reduce != "mean":
        return _scatter(input, dim, index, src, mode, start)
    if input.dtype is bool_:
        raise NotImplementedError("bools have no mean")
    check_same_dtype(input, src)
    # The total may not fit in the dtype that holds the mean.
    inexact = input.is_floating_point() or input.is_complex()
    wide = promote_types(input.dtype, float32) if inexact else int64
    total = input.to(wide).scatter_reduce(dim, index, src.to(wide), "sum", include_self=include_self)
    count = _head_count(_everything(input), dim, index, _everything(index), include_self)
    return (total / count if inexact else total // count).to(input.dtype)


# Slice by slice.


def _check_vector(index: Tensor) -> None:
    if index.ndim > 1:
        raise IndexRangeError(f"expected an index of at most one dimension, got shape {list(index.shape)}")
    _check_index_dtype(index)


def _slices_shape(input: Tensor, dim: int, index: Tensor) -> list[int]:
    """The shape of the slices of `input` that `index` names."""
    shape = list(input.shape) or [1]
    shape[dim] = index.numel()
    return shape


def _index_select_grad(grad: Tensor, input_shape: tuple[int, ...], dim: int, index: Tensor) -> Tensor:
    return grad.new_zeros(input_shape).index_add_(dim, index, grad)


@primitive(forms="function method out", refuses_cast=True, grads={"input": _index_select_grad})
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices of `input` along `dim` that the vector `index` names."""
    dim = wrap_dim(dim, input.ndim)
    _check_vector(index)
    if input.ndim:
        out = output(_slices_shape(input, dim, index), input.dtype, input)
        _read(out, input, _ranked(index), dim)
    elif index.numel() == 1:
        out = output((), input.dtype, input)
        _read(out, input, index.view(()), dim)
    else:
        raise RuntimeError(f"expected one index for a 0-dimensional tensor, got {index.numel()}")
    return out


def _check_source(input: Tensor, dim: int, index: Tensor, source: Tensor) -> None:
    _check_vector(index)
    check_same_dtype(input, source)
    shape = _slices_shape(input, dim, index)
    if (list(source.shape) or [1]) != shape:
        raise IndexRangeError(
            f"expected a source of shape {shape} for {index.numel()} indices, got shape {list(source.shape)}"
        )


def _write_slices(input: Tensor, dim: int, index: Tensor, source: Tensor, mode: int) -> Tensor:
    dim = wrap_dim(dim, input.ndim)
    _check_source(input, dim, index, source)
    out = updated_contiguously(input)
    _write(out, _ranked(source), _ranked(index), dim, mode)
    return out


def _slices_grad(grad: Tensor, dim: int, index: Tensor, source_shape: tuple[int, ...]) -> Tensor:
    return _ranked(grad).index_select(dim, index).view(source_shape)


def _added_slices_grad(grad: Tensor, dim: int, index: Tensor, source_shape: tuple[int, ...], alpha: Scalar) -> Tensor:
    slices = _slices_grad(grad, dim, index, source_shape)
    return slices if alpha == 1 else slices * alpha.conjugate()


@primitive(forms="function method inplace out", grads={"input": lambda grad: grad, "source": _added_slices_grad})
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Scalar = 1) -> Tensor:
    """Add `alpha` times each slice of `source` to the slice of `input` that `index` names."""
    return _write_slices(input, dim, index, source if alpha == 1 else source * source.new_full((), alpha), ADD)


def _kept_slices_grad(grad: Tensor, dim: int, index: Tensor) -> Tensor:
    return grad.index_fill(dim, index, 0)


@primitive(
    forms="function method inplace out", autocast="widest", grads={"input": _kept_slices_grad, "source": _slices_grad}
)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Replace the slices of `input` that `index` names by those of `source`."""
    return _write_slices(input, dim, index, source, REPLACE)


@composite(forms="function method inplace out")
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: Literal["prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Tensor:
    """`scatter_reduce` for whole slices."""
    dim = wrap_dim(dim, input.ndim)
    _check_source(input, dim, index, source)
    spread = index.reshape(index.numel(), *[1] * (source.ndim - dim - 1)).expand(source.shape or (1,))
    return input.scatter_reduce(dim, spread, source, reduce, include_self=include_self)


def _fill_value_grad(grad: Tensor, dim: int, index: Tensor) -> Tensor:
    # A slice that is named twice is filled only once.
    filled = grad.new_zeros(grad.shape, dtype=bool_).index_fill_(dim, index, True)
    return ops.where(filled, grad, 0).sum()


@primitive(
    forms="function method inplace",
    aten=".int_Tensor .int_Scalar:value",
    grads={"input": _kept_slices_grad, "value": _fill_value_grad},
)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Fill the slices of `input` that `index` names, which may count from the end."""
    dim = wrap_dim(dim, input.ndim)
    _check_vector(index)
    filler = input.new_empty(()).fill_(value).expand(_slices_shape(input, dim, index))
    out = updated(input)
    combine_into(_ranked(out), filler, _ranked(index), dim, True, REPLACE)
    return out
