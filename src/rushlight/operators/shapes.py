"""Views that rearrange, merge, split or broadcast dimensions."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

from rushlight.declare import Ints, Shape, Tensor, broadcast_shapes, composite, int64, ops, view, wrap_dim


def tensor_arguments(arguments: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """The tensors of a function that takes them one by one or in a single sequence."""
    if len(arguments) == 1 and isinstance(arguments[0], list | tuple):
        arguments = tuple(arguments[0])
    for argument in arguments:
        if not isinstance(argument, Tensor):
            raise TypeError(f"expected tensors, got {type(argument).__name__}")
    return arguments


def distinct_dims(dims: Ints, ndim: int) -> list[int]:
    """`dims` counted from the front, given that none is named twice."""
    wrapped: list[int] = []
    for given in dims:
        if (dim := wrap_dim(given, ndim)) in wrapped:
            raise RuntimeError(f"expected different dimensions, got {list(dims)}")
        wrapped.append(dim)
    return wrapped


# Merging and splitting dimensions.


@composite(forms="method")
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` with the shape of `other`."""
    return input.view(other.shape)


@composite(forms="method")
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return input.reshape(other.shape)


@composite(native=True, aten=".using_ints")
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` inclusive; a view where the strides allow it."""


@composite
def ravel(input: Tensor) -> Tensor:
    """All the elements as a contiguous vector; a view if `input` is contiguous."""
    return input.contiguous().view(-1)


@composite(aten=".int")
def unflatten(input: Tensor, dim: int, sizes: Ints) -> Tensor:
    """A view with `dim` split into dimensions of these `sizes`, one of which may be -1."""
    shape = list(input.shape)
    if not shape or not sizes:
        raise RuntimeError(f"expected a dimension and sizes to split it into, got shape {shape} and {list(sizes)}")
    dim = wrap_dim(dim, len(shape))
    parts, known = list(sizes), math.prod(sizes)
    if -1 in parts and known < 0:
        parts[parts.index(-1)] = shape[dim] // -known
    if min(parts) < 0 or math.prod(parts) != shape[dim]:
        raise RuntimeError(f"expected sizes that multiply to the {shape[dim]} of dimension {dim}, got {list(sizes)}")
    shape[dim : dim + 1] = parts
    return input.view(shape)


def _each(arguments: tuple[Any, ...], raise_rank: Callable[[Tensor], Tensor]) -> Any:
    results = tuple(map(raise_rank, tensor_arguments(arguments)))
    return results[0] if len(arguments) == 1 and isinstance(arguments[0], Tensor) else results


@composite(forms="function")
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, viewed as a vector if it has no dimensions."""
    return _each(tensors, lambda tensor: tensor if tensor.ndim else tensor[None])


@composite(forms="function")
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, viewed as a row if it has fewer than two dimensions."""
    return _each(tensors, lambda tensor: tensor if tensor.ndim > 1 else atleast_1d(tensor)[None])


@composite(forms="function")
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor, viewed as a matrix of depth one if it has fewer than three dimensions."""
    return _each(tensors, lambda tensor: tensor if tensor.ndim > 2 else atleast_2d(tensor)[..., None])


# Reordering dimensions.


@composite(name="T", forms="property", aten="numpy_T")
def reversed_dims(input: Tensor) -> Tensor:
    """A view with the dimensions in reverse order."""
    if input.ndim != 2:
        warnings.warn(f"T is meant for matrices, got {input.ndim} dimensions; see mT and permute", stacklevel=2)
        return input.permute(list(range(input.ndim))[::-1])
    return input.permute(1, 0)


@composite(name="mT", forms="property")
def matrix_transpose(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    if input.ndim == 1:
        raise RuntimeError("expected a matrix or a batch of them, got a vector")
    return input.transpose(-2, -1) if input.ndim else input


@composite
def adjoint(input: Tensor) -> Tensor:
    """A conjugated view with the last two dimensions swapped."""
    return input.mT.conj()


@composite(name="mH", forms="property")
def matrix_adjoint(input: Tensor) -> Tensor:
    """The same as `adjoint()`."""
    return input.mT.conj()


@composite(name="H", forms="property", aten="matrix_H")
def hermitian_transpose(input: Tensor) -> Tensor:
    """The conjugate transpose of one matrix, as a view."""
    if input.ndim > 2:
        raise RuntimeError(f"expected a matrix, got shape {list(input.shape)}; mH takes a batch")
    return input.mT.conj()


@view(
    forms="function method inplace",
    aten="transpose.int .default",
    aten_inplace="transpose .default",
    node="TransposeBackward0",
    grads={"input": lambda grad, dim0, dim1: grad.transpose(dim0, dim1)},
)
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """The same as `transpose`."""
    return input.transpose(dim0, dim1)


@view(
    forms="function method inplace",
    aten="transpose.int .default",
    aten_inplace="transpose .default",
    node="TransposeBackward0",
    grads={"input": lambda grad, axis0, axis1: grad.transpose(axis0, axis1)},
)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """The same as `transpose`."""
    return input.transpose(axis0, axis1)


@composite(aliases=("moveaxis",), aten=".intlist .int")
def movedim(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """A view with the dimensions `source` at the places `destination`, and the others in their old order."""
    if len(source) != len(destination):
        raise RuntimeError(f"expected a destination for each of {list(source)}, got {list(destination)}")
    ndim = input.ndim
    if len(source) == 1 and ndim:
        order = list(range(ndim))
        order.insert(wrap_dim(destination[0], ndim), order.pop(wrap_dim(source[0], ndim)))
        return input.permute(order)
    moved, places = distinct_dims(source, ndim), distinct_dims(destination, ndim)
    order = [dim for dim in range(ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return input.permute(order if ndim else ())


# Broadcasting.


@composite(forms="method")
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return input.expand(other.shape)


@composite
def broadcast_to(input: Tensor, size: Shape) -> Tensor:
    """The same as `expand`."""
    return input.expand(size)


@composite(forms="function")
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    tensors = tensor_arguments((tensors,))
    shape = broadcast_shapes(*[tensor.shape for tensor in tensors])
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors)


@composite(forms="method")
def sum_to_size(input: Tensor, size: Shape) -> Tensor:
    """Undo broadcasting from `size`, by summing."""
    extra = input.ndim - len(size)
    if extra < 0 or any(small not in (1, large) for small, large in zip(size, input.shape[extra:], strict=True)):
        raise RuntimeError(f"expected a size that broadcasts to {list(input.shape)}, got {list(size)}")
    dims = [dim for dim in range(input.ndim) if dim < extra or size[dim - extra] != input.shape[dim]]
    return input.sum(dims, keepdim=True).view(size) if dims or not size else input


@composite(forms="function")
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of vectors as the coordinates of a grid. `indexing="xy"` swaps its first two dimensions."""
    vectors = tensor_arguments(tensors)
    if not vectors or any(vector.ndim > 1 for vector in vectors):
        raise RuntimeError(f"expected one or more vectors, got shapes {[list(vector.shape) for vector in vectors]}")
    if len({(vector.dtype, vector.device) for vector in vectors}) > 1:
        raise RuntimeError(
            f"expected one dtype and device, got {[(vector.dtype, vector.device) for vector in vectors]}"
        )
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"expected indexing to be 'ij' or 'xy', got {indexing!r}")
    shape = [vector.numel() for vector in vectors]
    grids = [vector.view(shape[dim], *[1] * (len(shape) - dim - 1)).expand(shape) for dim, vector in enumerate(vectors)]
    return tuple(grid.transpose(0, 1) if indexing == "xy" and len(grids) > 1 else grid for grid in grids)


# Windows and pieces.


def _unfold_grad(grad: Tensor, input_shape: tuple[int, ...], dimension: int, size: int, step: int) -> Tensor:
    if not input_shape:
        return grad.sum()
    dim = wrap_dim(dimension, len(input_shape))
    positions = ops.arange(input_shape[dim], device=grad.device).unfold(0, size, step)
    return grad.new_zeros(input_shape).index_put_((positions,), grad.movedim(-1, dim + 1), True, dims=dim)


@view(forms="method", grads={"input": _unfold_grad})
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of windows of `size` elements, `step` apart along `dimension`. Each lies in a new last dimension."""
    dim = wrap_dim(dimension, input.ndim)
    shape, strides = list(input.shape), list(input.stride())
    length = shape[dim] if shape else 1
    if not 0 <= size <= length or step <= 0:
        raise RuntimeError(f"expected a size from 0 to {length} and a positive step, got {size} and {step}")
    if not shape:
        return input.as_strided((size,), (1,))
    stride = strides[dim]
    shape[dim] = (length - size) // step + 1
    strides[dim] = stride * min(step, length + 1)
    return input.as_strided((*shape, size), (*strides, stride))


def _cut(input: Tensor, dim: int, cuts: Any) -> tuple[Tensor, ...]:
    whole = (slice(None),) * dim
    return tuple(input[(*whole, slice(start, stop))] for start, stop in itertools.pairwise((0, *cuts, None)))


def _splitting_dim(input: Tensor, dim: int) -> int:
    if not input.ndim:
        raise RuntimeError("expected a tensor with a dimension to split, got one with none")
    return wrap_dim(dim, input.ndim)


@composite(name="tensor_split.tensor", aten=".tensor_indices_or_sections")
def tensor_split_by_tensor(input: Tensor, tensor_indices_or_sections: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """`tensor_split`, with the number of sections or the indices in a tensor."""
    where = tensor_indices_or_sections
    if where.dtype is not int64 or where.ndim > 1:
        raise RuntimeError(f"expected an int64 scalar or vector, got {where.dtype} of shape {list(where.shape)}")
    return input.tensor_split(where.tolist(), dim)


@composite(name="tensor_split.sections", aten=".sections")
def tensor_split_evenly(input: Tensor, sections: int, dim: int = 0) -> tuple[Tensor, ...]:
    """That many views along `dim`, of which the first may be longer by one."""
    dim = _splitting_dim(input, dim)
    if sections <= 0:
        raise RuntimeError(f"expected a positive number of sections, got {sections}")
    size, longer = divmod(input.shape[dim], sections)
    sizes = [size + 1] * longer + [size] * (sections - longer - 1)
    return _cut(input, dim, itertools.accumulate(sizes))


@composite(name="tensor_split.indices", aten=".indices")
def tensor_split_at(input: Tensor, indices: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """The views between `indices` along `dim`."""
    return _cut(input, _splitting_dim(input, dim), indices)


def _split_exactly(input: Tensor, indices_or_sections: Any, dim: int) -> tuple[Tensor, ...]:
    if input.ndim <= dim:
        raise RuntimeError(f"expected at least {dim + 1} dimensions, got shape {list(input.shape)}")
    pieces = input.tensor_split(indices_or_sections, dim)
    if not isinstance(indices_or_sections, list | tuple) and input.shape[dim] % len(pieces):
        raise RuntimeError(f"expected a number of sections that divides {input.shape[dim]}, got {len(pieces)}")
    return pieces


@composite(aten=".int .array")
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` between rows. Sections must be equal."""
    if input.ndim < 2:
        raise RuntimeError(f"expected at least 2 dimensions, got shape {list(input.shape)}")
    return _split_exactly(input, indices_or_sections, 0)


@composite(aten=".int .array")
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` between columns, or between the elements of a vector. Sections must be equal."""
    return _split_exactly(input, indices_or_sections, 1 if input.ndim > 1 else 0)


@composite(aten=".int .array")
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` along the third dimension. Sections must be equal."""
    return _split_exactly(input, indices_or_sections, 2)
