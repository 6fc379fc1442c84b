"""The views that most programs use: other windows on the same storage."""

from __future__ import annotations

from typing import Any

from rushlight.declare import DType, Ints, Shape, Tensor, composite, ops, view
from rushlight.operators.view_history import Geometry, window_grad

_RESHAPING = "function method inplace"


def _undo_reshape(grad: Tensor, input_shape: Ints) -> Tensor:
    return grad.reshape(input_shape)


@view(name="view", native=True, forms="method", grads={"input": _undo_reshape})
def view_shape(input: Tensor, size: Shape) -> Tensor:
    """The same elements under another shape, in which one size may be -1. Refused if that would need a copy."""


@view(name="view.dtype", forms="method", aten=".dtype")
def view_dtype(input: Tensor, dtype: DType) -> Tensor:
    """The same bytes as elements of another dtype. If its size differs, so does the last dimension."""
    if input.is_conj() or input.is_neg():
        raise RuntimeError("a conjugated or negated view has no bytes of its own; call resolve_conj or resolve_neg")
    shape, strides, offset = list(input.shape), list(input.stride()), input.storage_offset()
    old, new = input.element_size(), dtype.itemsize
    if old != new:
        if not shape or strides[-1] != 1:
            raise RuntimeError(f"to view {input.dtype} as {dtype}, the last stride must be 1, got strides {strides}")
        if any(count * old % new for count in (shape[-1], offset, *strides[:-1])):
            raise RuntimeError(
                f"to view {input.dtype} as {dtype}, the last size, the offset and the other strides must be "
                f"multiples of {new // old}, got shape {shape}, offset {offset} and strides {strides}"
            )
        shape[-1], offset = shape[-1] * old // new, offset * old // new
        strides[:-1] = [stride * old // new for stride in strides[:-1]]
    return ops.reinterpret(input, dtype, shape, strides, offset, False, False)


@composite(native=True)
def reshape(input: Tensor, shape: Shape) -> Tensor:
    """The same elements under another shape: a view if the strides allow one, and otherwise a copy."""


@view(native=True, forms="", aten=".default", grads={"input": lambda grad: grad})
def alias(input: Tensor) -> Tensor:
    """A view of the whole tensor."""


@view(native=True)
def detach(input: Tensor) -> Tensor:
    """The same elements, cut off from the graph. Writes to either tensor still count for both."""


def _as_strided_grad(
    grad: Tensor, input_geometry: Geometry, size: Ints, stride: Ints, storage_offset: int | None
) -> Tensor:
    offset = input_geometry[2] if storage_offset is None else storage_offset
    return window_grad(grad, input_geometry, (size, stride, offset))


@view(native=True, forms="function method inplace inplace_function", grads={"input": _as_strided_grad})
def as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None) -> Tensor:
    """Any window that fits in the tensor's storage."""


@view(
    native=True,
    forms=_RESHAPING,
    aten=".int",
    aten_inplace=".default",
    grads={"input": lambda grad, dim0, dim1: grad.transpose(dim0, dim1)},
)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""


@view(native=True, forms=_RESHAPING, grads={"input": lambda grad: grad.t()})
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a number stays as it is."""


def _permute_grad(grad: Tensor, dims: Ints) -> Tensor:
    order = [dim % len(dims) for dim in dims]
    return grad.permute(sorted(range(len(order)), key=order.__getitem__))


@view(native=True, grads={"input": _permute_grad})
def permute(input: Tensor, dims: Shape) -> Tensor:
    """A view with the dimensions in the order `dims`."""


def _select_grad(grad: Tensor, input_shape: Ints, dim: int, index: int) -> Tensor:
    whole = grad.new_zeros(input_shape)
    whole.select(dim, index).copy_(grad)
    return whole


@view(native=True, aten=".int", grads={"input": _select_grad})
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one index of `dim`, which it drops."""


def _slice_grad(grad: Tensor, input_shape: Ints, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    if grad.shape == input_shape:
        return grad
    whole = grad.new_zeros(input_shape)
    ops.slice(whole, dim, start, end, step).copy_(grad)
    return whole


@view(name="slice", native=True, forms="", aten=".Tensor", grads={"input": _slice_grad})
def slice_along(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """The view `start:end:step` of one dimension."""


def _size_to_cut(input: Tensor, dim: int) -> int:
    if not input.ndim:
        raise RuntimeError("expected a tensor with at least one dimension")
    return input.size(dim)


@composite
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` positions of `dim`, from `start` on."""
    if length < 0:
        raise RuntimeError(f"the length cannot be negative, got {length}")
    size = _size_to_cut(input, dim)
    if not -size <= start <= size:
        raise IndexError(f"expected a start in [{-size}, {size}], got {start}")
    start += size if start < 0 else 0
    if start + length > size:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds the dimension's size ({size})")
    return ops.slice(input, dim, start, start + length)


@composite(name="narrow.tensor", aten=".Tensor")
def narrow_from_tensor(input: Tensor, dim: int, start: Tensor, length: int) -> Tensor:
    """`narrow`, with the start in a 0-dimensional tensor."""
    position = None if start.ndim else start.item()
    if type(position) is not int:
        raise RuntimeError(f"expected a 0-dimensional integer start, got {start.dtype} of shape {list(start.shape)}")
    return narrow(input, dim, position, length)


@view(native=True, forms=_RESHAPING, grads={"input": lambda grad, dim: grad.squeeze(dim)})
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1 at `dim`."""


@view(
    native=True,
    forms=_RESHAPING,
    aten=".dims .default:dim .dim",
    node="SqueezeBackward1",
    grads={"input": _undo_reshape},
)
def squeeze(input: Tensor, dim: Shape | None = None) -> Tensor:
    """A view without the dimensions of size 1, or without those of them that `dim` names."""


@view(native=True, forms="method", grads={"input": lambda grad: grad})  # the engine sums away broadcasting
def expand(input: Tensor, size: Shape) -> Tensor:
    """A view in which dimensions of size 1, and new leading ones, repeat. A size of -1 keeps a dimension."""


@view(native=True, node="SplitBackward0", grads={"input": lambda grads, dim: ops.cat(grads, dim)})
def split_with_sizes(input: Tensor, split_sizes: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of `dim`, with the given sizes."""


@composite(forms="method", aten=".Tensor")
def split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of pieces of `dim` that have `split_size` positions each, but for the last."""
    size = _size_to_cut(input, dim)
    if split_size < 0 or (size and not split_size):
        raise RuntimeError(f"expected a positive split_size for a dimension of size {size}, got {split_size}")
    if size <= split_size:
        return input.split_with_sizes((size,), dim)
    whole, rest = divmod(size, split_size)
    return input.split_with_sizes((split_size,) * whole + ((rest,) if rest else ()), dim)


@composite(name="split.sizes", forms="method", aten=".sizes")
def split_sizes(input: Tensor, split_size: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of pieces of `dim` that have the given sizes."""
    return input.split_with_sizes(split_size, dim)


@composite(name="split.function", forms="function", aten=".Tensor .sizes")
def split_function(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of pieces of `dim`: of one size, but for the last, or of each of several."""
    return tensor.split(split_size_or_sections, dim)


@composite
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` pieces of `dim`, all of one size but for the last."""
    size = _size_to_cut(input, dim)
    if chunks <= 0:
        raise RuntimeError(f"expected a positive number of chunks, got {chunks}")
    if size % chunks:
        return input.split(size // chunks + 1, dim)
    return input.split_with_sizes((size // chunks,) * chunks, dim)


@view(native=True, aten=".int", grads={"input": lambda grads, dim: ops.stack(grads, dim)})
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The view at each index of `dim`."""
