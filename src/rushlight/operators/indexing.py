"""Subscripts that hold tensors, sequences or bools, and the operators that select by a mask.

The core deals with ints, slices, `None` and `...` itself, and calls `get_item` or `set_item` for anything else.
"""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

from rushlight._core import is_batched, is_differentiated
from rushlight.declare import (
    Ints,
    Operand,
    Tensor,
    Tensors,
    broadcast_shapes,
    composite,
    int32,
    int64,
    kernels,
    ops,
    output,
    pointwise,
    primitive,
    supply,
    uint8,
    updated,
)
from rushlight.declare import bool as bool_
from rushlight.operators.gathering import ADD, REPLACE, check_same_dtype, combine_into, updated_contiguously

# An index says where to go along an axis of the input: (positions, size of the axis, its stride).
_Axis = tuple[Tensor, int, int]
_WHOLE = slice(None)
_BASIC = {int, slice, type(None), type(...)}
_MASKS = (bool_, uint8)


def _coordinates(mask: Tensor) -> Tensor:
    """A row for each dimension of a bool tensor, and a column for each true element."""
    if mask.is_meta:
        raise NotImplementedError("the result's shape depends on values, which a meta tensor does not have")
    out = mask.new_empty((mask.ndim, mask.sum().item()), dtype=int64)
    if mask.ndim:
        kernels.nonzero(out, mask)
    return out


def _true_positions(mask: Tensor) -> Tensor:
    """The row-major positions of the true elements."""
    return _coordinates(mask.flatten())[0]


def _checked_mask(mask: Tensor, input: Tensor, dim: int) -> Tensor:
    """`mask` as bools, given that it matches the dimensions of `input` from `dim` on."""
    if mask.shape != input.shape[dim : dim + mask.ndim]:
        raise IndexError(
            f"a mask of shape {list(mask.shape)} does not match shape {list(input.shape)} from dimension {dim}"
        )
    if mask.dtype is bool_:
        return mask
    warnings.warn("a uint8 index is read as a mask; convert it to bool, or to int64 for positions", stacklevel=4)
    return mask.bool()


@pointwise(forms="", dtypes="integer", promote="widen")
def advance_offset(offset: Operand, position: Tensor, size: int, stride: int) -> Tensor:
    """`offset`, moved to `position` along an axis. A negative position counts from the end."""
    if position < -size or position >= size:
        raise RuntimeError("an index is out of range")
    return offset + (position + size if position < 0 else position) * stride


def _check_axes(axes: list[_Axis]) -> None:
    """Say why the positions on several axes do not name elements, if they do not."""
    try:
        broadcast_shapes(*[positions.shape for positions, _, _ in axes])
    except RuntimeError:
        shapes = ", ".join(str(list(positions.shape)) for positions, _, _ in axes)
        raise IndexError(f"expected indices that broadcast together, got shapes {shapes}") from None
    for positions, size, _ in axes:
        for position in (positions.min().item(), positions.max().item()) if positions.numel() else ():
            if not -size <= position < size:
                raise IndexError(f"index {position} is out of range for a dimension of size {size}") from None


def _merge_axes(axes: list[_Axis]) -> _Axis:
    """One axis that runs through memory element by element, on which the positions are offsets."""
    offsets: Any = 0
    reach = 1
    try:
        for positions, size, stride in axes:
            offsets = advance_offset(offsets, positions, size, stride)
            reach += (size - 1) * stride
    except RuntimeError:
        _check_axes(axes)
        raise
    return offsets, reach if offsets.numel() else 0, 1


def _as_slices(input: Tensor, indices: Tensors, dims: Ints | None) -> tuple[Tensor, int, Tensor]:
    """Restate any indexing as choosing slices: a view of `input`, a dimension of it, and positions along that."""
    shape, strides = [*input.shape], [*input.stride()]
    axes: list[_Axis] = []
    place = dims[0] if dims else 0
    end = removed = 0
    for number, index in enumerate(indices):
        dim = dims[number] if dims else end
        if dim < end:
            raise IndexError(f"expected each index at a later dimension than the one before, got {dims}")
        # The indices' shape takes the place of their dimensions if those are adjacent, and otherwise comes first.
        if number and dim > end:
            place = 0
        if index.dtype is int64 or index.dtype is int32:
            vectors: Tensors = (index,)
        elif index.dtype not in _MASKS:
            raise IndexError(f"expected an index of dtype int64, int32 or bool, got {index.dtype}")
        else:
            mask = _checked_mask(index, input, dim)
            vectors = _coordinates(mask).unbind()
            if not vectors:  # it indexes a new dimension of size 1
                axes.append((_true_positions(mask), 1, 1))
        end = dim + len(vectors)
        if end > input.ndim:
            raise IndexError(f"too many indices for a tensor of {input.ndim} dimensions")
        for positions in vectors:
            axes.append((positions, shape.pop(dim - removed), strides.pop(dim - removed)))
        removed += len(vectors)
    if not input.is_cpu:
        axes = [(each.to(input.device) if each.is_cpu else each, size, stride) for each, size, stride in axes]
    positions, size, stride = axes[0] if len(axes) == 1 else _merge_axes(axes)
    shape.insert(place, size)
    strides.insert(place, stride)
    return input.as_strided(shape, strides), place, positions


def _locate(input: Tensor, indices: Tensors, dims: Ints | None) -> tuple[Tensor, int, Tensor, tuple[int, ...]]:
    """What `_as_slices` gives, by shorter ways for plain indices, and the shape of the selection."""
    positions, dim = indices[0], dims[0] if dims else 0
    if len(indices) == input.ndim > 1 and not dims and input.is_cpu and {each.dtype for each in indices} == {int64}:
        positions, reach, _ = _merge_axes([*zip(indices, input.shape, input.stride(), strict=True)])
        return input.as_strided((reach,), (1,)), 0, positions, positions.shape
    if len(indices) > 1 or not 0 <= dim < input.ndim:
        input, dim, positions = _as_slices(input, indices, dims)
    elif positions.dtype is not int64:
        if positions.dtype is bool_ and positions.ndim and input.is_contiguous():
            mask = _checked_mask(positions, input, dim)
            input, positions = input.flatten(dim, dim + mask.ndim - 1), _true_positions(mask)
        else:
            input, dim, positions = _as_slices(input, indices, dims)
    if not input.is_cpu and positions.is_cpu:
        positions = positions.to(input.device)
    shape = (*input.shape,)
    return input, dim, positions, (*shape[:dim], *positions.shape, *shape[dim + 1 :])


def _index_grad(grad: Tensor, input_shape: tuple[int, ...], indices: Tensors, dims: Ints | None) -> Tensor:
    return grad.new_zeros(input_shape).index_put_(indices, grad, True, dims=dims)


@primitive(forms="", aten="rushlight::index .Tensor:dims", grads={"input": _index_grad})
def index(input: Tensor, indices: Tensors, dims: Ints | None = None) -> Tensor:
    """The elements that `indices` select. Each applies from its entry in `dims`; by default they come first."""
    table, dim, positions, shape = _locate(input, indices, dims)
    if dim == 0 and not table.is_contiguous() and table.ndim > 2 and all(strides := table.stride()[1:]):
        # Whole slices keep their order in memory, so a batch of channels-last images stays one.
        order = sorted(range(-len(strides), 0), key=strides.__getitem__, reverse=True)
        leading = range(positions.ndim)
        stored = input.new_empty([shape[d] for d in (*leading, *order)])
        kernels.gather(stored, table.permute(0, *order), positions, 0, True)
        return stored.movedim(sorted(order), order)
    out = output(shape, input.dtype, input)
    kernels.gather(out, table, positions, dim, True)
    return out


def _index_put_grad(grad: Tensor, indices: Tensors, accumulate: bool, dims: Ints | None) -> Tensor:
    return grad if accumulate else grad.index_put(indices, grad.new_zeros(()), dims=dims)


@primitive(
    forms="function method inplace inplace_function",
    aten="rushlight::index_put .default:dims",
    autocast_cuda="widest",
    grads={"input": _index_put_grad, "values": lambda grad, indices, dims: index(grad, indices, dims)},
)
def index_put(
    input: Tensor, indices: Tensors, values: Tensor, accumulate: bool = False, *, dims: Ints | None = None
) -> Tensor:
    """Write `values` to `input[indices]`, or add them; the last of several writes to one element wins.

    `dims` gives the dimension from which each index applies, if they do not simply come first.
    """
    if not indices or (dims is not None and len(dims) != len(indices)):
        raise RuntimeError(
            f"expected at least one index, and a dimension for each if any; got {len(indices)} and {dims}"
        )
    check_same_dtype(input, values)
    out = updated(input)
    if out.is_meta and any(index.is_meta and index.dtype in _MASKS for index in indices):
        return out  # how many elements a mask chooses is unknown, but the result's shape is not
    table, dim, positions, shape = _locate(out, indices, dims)
    combine_into(table, values.expand(shape), positions, dim, True, ADD if accumulate else REPLACE)
    return out


# Subscripts.


def _is_number(entry: object) -> bool:
    return isinstance(entry, (int, float)) or (not isinstance(entry, Tensor) and getattr(entry, "ndim", None) == 0)


def _entries(key: Any) -> tuple[Any, ...]:
    """The entries of a subscript. As in PyTorch, a short list of anything but numbers stands for a tuple."""
    if isinstance(key, tuple):
        return key
    if isinstance(key, list) and len(key) < 32 and not all(map(_is_number, key)):
        warnings.warn("this list is read as a tuple of subscripts; write x[tuple(key)]", stacklevel=4)
        return tuple(key)
    return (key,)


def _as_index(entry: Any) -> Any:
    """An entry of a subscript as a tensor, or as an int if it is one position."""
    if not isinstance(entry, Tensor):
        if getattr(getattr(entry, "dtype", None), "kind", "") == "u" and entry.itemsize > 1:
            entry = entry.astype("int64")  # NumPy's wide unsigned integers, which no tensor holds
        if isinstance(entry, (list, bool)) or hasattr(entry, "__array__") or isinstance(entry, Sequence):
            entry = ops.tensor(entry, device="cpu")
            if entry.dtype is not int64 and entry.dtype not in _MASKS:
                entry = entry.long()
        elif hasattr(entry, "__index__"):
            return operator.index(entry)
        else:
            raise IndexError(
                f"expected integers, slices, None, ..., bools or tensors as a subscript, got {type(entry).__name__}"
            )
    if entry.ndim or entry.dtype in _MASKS or entry.is_floating_point() or entry.is_complex() or entry.is_meta:
        return entry
    return entry if is_batched(entry) else entry.item()


def _apply_basic(tensor: Tensor, key: Any) -> tuple[Tensor, list[Tensor], list[int]]:
    """The view that the basic entries of `key` give, the other entries, and the dimensions of the view they index."""
    if isinstance(key, Tensor) and key.ndim:
        return tensor, [key], [0]
    basic: list[Any] = []
    indices: list[Tensor] = []
    dims: list[int] = []
    dim = used = 0
    after_ellipsis = None
    for entry in _entries(key):
        if type(entry) not in _BASIC and not (isinstance(entry, Tensor) and entry.ndim):
            entry = _as_index(entry)
        if type(entry) not in _BASIC:
            span = entry.ndim if entry.dtype in _MASKS else 1
            basic += [_WHOLE] * span
            indices.append(entry)
            dims.append(dim)
            dim += span
            used += span
            continue
        basic.append(entry)
        if entry is not ...:
            dim += type(entry) is not int
            used += entry is not None
        elif after_ellipsis is None:
            after_ellipsis = len(dims)
        else:
            raise IndexError("expected at most one ... in a subscript")
    if used > tensor.ndim:
        raise IndexError(f"too many indices for a tensor of {tensor.ndim} dimensions")
    if after_ellipsis is not None:
        dims[after_ellipsis:] = [dim + tensor.ndim - used for dim in dims[after_ellipsis:]]
    view = tensor if indices and basic.count(_WHOLE) == len(basic) else tensor[tuple(basic)]
    return _with_positions_aside(view, indices, dims) if len(indices) > 1 else (view, indices, dims)


def _with_positions_aside(view: Tensor, indices: list[Tensor], dims: list[int]) -> Any:
    """A single position that cannot be read, as under `vmap`, must not part the other indices: an int would not."""
    lone = {dim: each for each, dim in zip(indices, dims, strict=True) if not each.ndim and each.dtype not in _MASKS}
    if len(lone) in (0, len(indices)):
        return view, indices, dims
    others = [(index, dim) for index, dim in zip(indices, dims, strict=True) if index is not lone.get(dim)]
    rest = [dim + sum(at >= dim for at in lone) for _, dim in others]
    places = list(range(rest[0] - len(lone), rest[0]))
    return view.movedim(list(lone), places), [*lone.values(), *[index for index, _ in others]], places + rest


@supply
def get_item(tensor: Tensor, key: Any) -> Tensor:
    """`tensor[key]`."""
    if isinstance(key, Tensor) and key.ndim:
        return index(tensor, (key,))
    if type(key) is tuple and 0 < len(key) <= tensor.ndim:
        for entry in key:
            if type(entry) is not Tensor or entry.dtype is not int64 or not entry.ndim:
                break
        else:
            return index(tensor, key)
    view, indices, dims = _apply_basic(tensor, key)
    return index(view, indices, dims) if indices else view


@supply
def set_item(tensor: Tensor, key: Any, value: Any) -> None:
    """`tensor[key] = value`."""
    view, indices, dims = _apply_basic(tensor, key)
    if not indices:
        view[...] = value
        return
    first = indices[0]
    if not isinstance(value, Tensor):
        number, value = value, view.new_empty(())
        value[...] = number
    while value.ndim and value.size(0) == 1:
        value = value.squeeze(0)
    if not value.ndim and not view.is_cpu:
        value, first = value.to(view.device), first.to(view.device)
    if len(indices) > 1 or value.ndim or first.dtype not in _MASKS:
        view.index_put_(indices, value, dims=dims)
        return
    # One value under one mask needs no list of positions.
    mask = _checked_mask(first, view, dims[0])
    if trailing := view.ndim - dims[0] - mask.ndim:
        mask = mask.view(*mask.shape, *[1] * trailing)
    is_constant = value.is_cpu and not is_differentiated(value) and not is_batched(value)
    view.masked_fill_(mask, value.item() if is_constant else value)


# By row-major position.


def _check_positions(index: Tensor) -> None:
    if index.dtype is not int64:
        raise RuntimeError(f"expected an index of dtype int64, got {index.dtype}")


def _take_grad(grad: Tensor, input_shape: tuple[int, ...], index: Tensor) -> Tensor:
    return _index_grad(grad, (math.prod(input_shape),), (index,), None).view(input_shape)


@primitive(forms="function method out", refuses_overlap=True, refuses_cast=True, grads={"input": _take_grad})
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at the row-major positions in `index`."""
    _check_positions(index)
    return ops.index(input.reshape(-1), (index,))


@composite(forms="function method inplace")
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Write the elements of `source` to the row-major positions in `index`, or add them."""
    _check_positions(index)
    if source.numel() != index.numel():
        raise IndexError(f"expected a value for each of the {index.numel()} positions, got {source.numel()}")
    return input.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).view(input.shape)


# By mask.


def _check_bools(mask: Tensor) -> None:
    if mask.dtype is not bool_:
        raise RuntimeError(f"expected a mask of dtype bool, got {mask.dtype}")


@primitive(aten="nonzero .default")
def argwhere(input: Tensor) -> Tensor:
    """A row of coordinates for each element that is not zero, in row-major order."""
    return _coordinates(input.bool()).t()


@composite(forms="function method out")
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """`argwhere`; or with `as_tuple` a vector for each dimension, ready to use as a subscript."""
    if as_tuple:
        return argwhere(input if input.ndim else input.view(1)).unbind(1)
    return argwhere(input)


@primitive(forms="function method out")
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`argwhere`, cut or padded with `fill_value` to exactly `size` rows."""
    out = input.new_full((size, input.ndim), fill_value, dtype=int64)
    if not input.is_meta:
        found = argwhere(input)[:size]
        out[: len(found)] = found
    return out


def _masked_select_grad(grad: Tensor, input_shape: tuple[int, ...], mask: Tensor) -> Tensor:
    return grad.new_zeros(broadcast_shapes(input_shape, mask.shape)).masked_scatter_(mask, grad)


@primitive(forms="function method out", refuses_overlap=True, refuses_cast=True, grads={"input": _masked_select_grad})
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where `mask` is true. The two are broadcast together."""
    _check_bools(mask)
    if input.shape != mask.shape:
        input, mask = ops.broadcast_tensors(input, mask)
    return index(input, (mask,))


def _masked_source_grad(grad: Tensor, mask: Tensor, source_shape: tuple[int, ...]) -> Tensor:
    # The nth true element came from the nth of the source. Slot 0 takes all the others.
    flags = mask.expand(grad.shape).reshape(-1)
    slots = grad.new_zeros(math.prod(source_shape) + 1).scatter(0, flags.cumsum(0).mul_(flags), grad.reshape(-1))
    return slots[1:].view(source_shape)


@primitive(
    forms="function method inplace",
    grads={"input": lambda grad, mask: grad.masked_fill(mask, 0), "source": _masked_source_grad},
)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Replace the elements where `mask` is true by those of `source`, both taken in row-major order."""
    _check_bools(mask)
    check_same_dtype(input, source)
    if input.shape != mask.shape:
        shape = broadcast_shapes(input.shape, mask.shape)
        input, mask = input if shape == input.shape else input.expand(shape), mask.expand(shape)
    out = updated_contiguously(input)
    if out.is_meta:
        return out
    if out.is_cpu and out.is_contiguous():
        table, positions = out.view(-1), _true_positions(mask)
    else:
        table, _, positions, _ = _locate(out, (mask,), None)
    count = positions.numel()
    if count > source.numel():
        raise RuntimeError(f"expected a value for each of the {count} true elements, got {source.numel()}")
    kernels.scatter(table, source.reshape(-1)[:count], positions, 0, False, REPLACE)
    return out
