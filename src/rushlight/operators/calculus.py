"""Slopes and integrals of a function that is known by its samples."""

from __future__ import annotations

import numbers

from rushlight.declare import Any, Ints, Scalar, Tensor, composite, ops, wrap_dim
from rushlight.declare import bool as bool_


def _along(vector: Tensor, dim: int, ndim: int) -> Tensor:
    return vector.reshape(len(vector), *[1] * (ndim - 1 - dim))


def _left_and_right(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The two ends of each interval."""
    return ops.slice(input, dim, 0, -1), ops.slice(input, dim, 1, None)


def _slopes(input: Tensor, spacing: Any, dim: int, edge_order: int) -> Tensor:
    """Those of the parabola through each three neighbours, from divided differences."""
    length = input.shape[dim]
    if length <= edge_order:
        raise RuntimeError(f"expected more than {edge_order} samples along dimension {dim}, got {length}")
    if isinstance(spacing, Tensor) and spacing.shape != (length,):
        raise RuntimeError(f"expected a vector of {length} coordinates, got shape {list(spacing.shape)}")
    if isinstance(spacing, Tensor):
        steps = _along(spacing.diff(), dim, input.ndim)
        chords = input.diff(dim=dim) / steps
        before, after = _left_and_right(steps, dim - input.ndim)
        early, late = _left_and_right(chords, dim)
        middle = (early * after + late * before) / (before + after)
    else:
        chords = input.diff(dim=dim) / spacing
        middle = (ops.slice(input, dim, 2, None) - ops.slice(input, dim, 0, -2)) / (2 * spacing)
    first, last = chords.narrow(dim, 0, 1), chords.narrow(dim, -1, 1)
    if edge_order == 2:  # a chord's slope is the mean of the parabola's at its ends
        first, last = 2 * first - middle.narrow(dim, 0, 1), 2 * last - middle.narrow(dim, -1, 1)
    return ops.cat([first, middle, last], dim)


@composite(forms="function", aten=".scalarint")
def gradient(input: Tensor, *, spacing: Any = None, dim: Ints | None = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """The slope along each of `dim`. `spacing` is one step for all, or a step or a vector of coordinates for each."""
    dims = list(range(input.ndim)) if dim is None else [wrap_dim(each, input.ndim) for each in dim]
    if isinstance(spacing, Tensor) and not spacing.ndim:
        spacing = spacing.item()
    spacings = spacing if isinstance(spacing, list | tuple) else [1 if spacing is None else spacing] * len(dims)
    if isinstance(spacing, Tensor) or not all(isinstance(each, numbers.Number | Tensor) for each in spacings):
        raise TypeError(f"expected a spacing that is a number, or a list of numbers or tensors, got {spacing!r}")
    if len(spacings) != len(dims) or len(set(dims)) < len(dims) or (dims and not input.ndim):
        raise RuntimeError(f"expected distinct dimensions and a spacing for each, got {dims} and {len(spacings)}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"expected an edge_order of 1 or 2, got {edge_order}")
    if not input.dtype.is_signed:
        raise RuntimeError(f"expected numbers that can be negative, got {input.dtype}")
    return tuple(_slopes(input, step, along, edge_order) for step, along in zip(spacings, dims, strict=True))


def _doubled_heights(y: Tensor, dim: int) -> Tensor:
    if y.dtype is bool_:
        raise RuntimeError("expected numbers, got bools")
    y.size(dim)  # refuses a tensor without that dimension
    left, right = _left_and_right(y, dim)
    return left + right


def _doubled_areas(y: Tensor, x: Tensor, dim: int) -> Tensor:
    heights, dim = _doubled_heights(y, dim), wrap_dim(dim, y.ndim)
    if x.dtype is bool_ or (x.ndim == 1 and len(x) != y.shape[dim]):
        raise RuntimeError(f"expected a number in x for each of {y.shape[dim]} samples, got {x.dtype} {list(x.shape)}")
    places = _along(x, dim, y.ndim) if x.ndim == 1 else x
    return heights * places.reshape((1,) * (y.ndim - places.ndim) + places.shape).diff(dim=dim)


@composite(forms="function", aliases=("trapz",), aten=".x")
def trapezoid(y: Tensor, x: Tensor, *, dim: int = -1) -> Tensor:
    """The integral along `dim` of straight lines through the points `(x, y)`."""
    return _doubled_areas(y, x, dim).sum(wrap_dim(dim, y.ndim)) / 2


@composite(name="trapezoid.dx", forms="function", aliases=("trapz",), aten=".dx")
def trapezoid_evenly(y: Tensor, *, dx: Scalar = 1, dim: int = -1) -> Tensor:
    """The same, for points that are `dx` apart."""
    return _doubled_heights(y if y.is_floating_point() or y.dtype is bool_ else y / 1, dim).sum(dim) * (dx / 2)


@composite(forms="function", aten=".x")
def cumulative_trapezoid(y: Tensor, x: Tensor, *, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point but the first."""
    return (_doubled_areas(y, x, dim) / 2).cumsum(wrap_dim(dim, y.ndim))


@composite(name="cumulative_trapezoid.dx", forms="function", aten=".dx")
def cumulative_trapezoid_evenly(y: Tensor, *, dx: Scalar = 1, dim: int = -1) -> Tensor:
    """The same, for points that are `dx` apart."""
    return (_doubled_heights(y, dim) * (dx / 2)).cumsum(dim)
