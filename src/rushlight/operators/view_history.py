"""Windows on a storage, and their gradients. Autograd rebuilds the history of written views from these."""

from __future__ import annotations

from typing import TypeAlias

from rushlight import _core
from rushlight.declare import DType, Ints, Tensor, ops, primitive, view

Geometry: TypeAlias = tuple[Ints, Ints, int]


@view(native=True, forms="")
def reinterpret(input: Tensor, dtype: DType, size: Ints, stride: Ints, offset: int, conj: bool, neg: bool) -> Tensor:
    """Any window on the storage, of any dtype and with any bits. It has no derivative: it is for views' rules."""


def end_of(geometry: Geometry) -> int:
    """The cell of the storage after the last that a window, which must have elements, shows."""
    shape, strides, offset = geometry
    return offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _in_common_cells(first: Geometry, second: Geometry) -> tuple[Geometry, Geometry, int]:
    """Both windows on just the run of cells that they span, and its length."""
    start, end = min(first[2], second[2]), max(end_of(first), end_of(second))
    return (first[0], first[1], first[2] - start), (second[0], second[1], second[2] - start), end - start


def _spread(values: Tensor, geometry: Geometry, length: int) -> Tensor:
    """A flat stand-in for a storage, in which each cell has the sum of the values that the window puts there."""
    cells = values.new_zeros(length)
    if not _core.may_overlap_itself(*geometry[:2]):
        cells.as_strided(*geometry).copy_(values)
        return cells
    positions = ops.arange(length, device=values.device).as_strided(*geometry)
    return cells.index_add(0, positions.reshape(-1), values.reshape(-1))


def _gather(cells: Tensor, geometry: Geometry) -> Tensor:
    """The window on `cells`. Elements that share a cell share its gradient equally."""
    if _core.may_overlap_itself(*geometry[:2]):
        cells = cells / _spread(cells.new_ones(geometry[0]), geometry, len(cells)).abs().clamp(min=1)
    return cells.as_strided(*geometry)


def window_grad(grad: Tensor, whole: Geometry, window: Geometry) -> Tensor:
    """The gradient of the tensor at `whole`, from that of the one at `window` in the same storage."""
    if 0 in whole[0] or 0 in window[0]:
        return grad.new_zeros(whole[0])
    whole, window, length = _in_common_cells(whole, window)
    return _gather(_spread(grad, window, length), whole)


# A view of a complex tensor may be real, and the reverse, so the functions below count in real numbers.


def _in_reals(geometry: Geometry, dtype: DType) -> Geometry:
    shape, strides, offset = geometry
    return ((*shape, 2), (*(2 * stride for stride in strides), 1), 2 * offset) if dtype.is_complex else geometry


def _to_reals(grad: Tensor) -> Tensor:
    return ops.view_as_real(grad.resolve_conj()) if grad.is_complex() else grad


def _from_reals(grad: Tensor, dtype: DType) -> Tensor:
    return ops.view_as_complex(grad.clone(memory_format=_core.contiguous_format)) if dtype.is_complex else grad


def _through_bits(grad: Tensor, conj: bool, neg: bool) -> Tensor:
    grad = -grad if neg else grad
    return grad.conj() if conj else grad


def _read_grad(
    grad: Tensor, base_geometry: Geometry, base_dtype: DType, view_geometry: Geometry, conj: bool, neg: bool
) -> Tensor:
    whole, window = _in_reals(base_geometry, base_dtype), _in_reals(view_geometry, grad.dtype)
    return _from_reals(window_grad(_to_reals(_through_bits(grad, conj, neg)), whole, window), base_dtype)


@view(forms="", node="AsStridedBackward0", grads={"base": _read_grad})
def read_window(base: Tensor, view: Tensor, conj: bool, neg: bool) -> Tensor:
    """The window on `base` that has the geometry and dtype of `view`, with the bits flipped as told."""
    geometry = view.shape, view.stride(), view.storage_offset()
    return reinterpret(base, view.dtype, *geometry, base.is_conj() != conj, base.is_neg() != neg)


def _write_grads(
    grad: Tensor,
    needs: tuple[bool, bool],
    base_geometry: Geometry,
    view_geometry: Geometry,
    view_dtype: DType,
    conj: bool,
    neg: bool,
) -> tuple[Tensor | None, Tensor | None]:
    if 0 in base_geometry[0] or 0 in view_geometry[0]:
        return grad, grad.new_zeros(view_geometry[0], dtype=view_dtype)
    whole, window, length = _in_common_cells(_in_reals(base_geometry, grad.dtype), _in_reals(view_geometry, view_dtype))
    cells = _spread(_to_reals(grad), whole, length)
    written = _through_bits(_from_reals(_gather(cells, window).clone(), view_dtype), conj, neg) if needs[1] else None
    if not needs[0]:
        return None, written
    cells.as_strided(*window).zero_()
    return _from_reals(_gather(cells, whole), grad.dtype), written


@primitive(forms="", node="CopySlices", grads={("base", "view"): _write_grads})
def write_window(base: Tensor, view: Tensor, conj: bool, neg: bool) -> Tensor:
    """A copy of `base` in which the window of `read_window` holds the elements of `view`."""
    geometry = base.shape, base.stride(), base.storage_offset()
    result = base.new_empty(base.untyped_storage().nbytes() // base.element_size()).as_strided(*geometry).copy_(base)
    read_window(result, view, conj, neg).copy_(view)
    return result
