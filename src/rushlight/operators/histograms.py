"""Totals by bin and by segment."""

from __future__ import annotations

import math
from typing import Literal

from rushlight.declare import (
    Any,
    Ints,
    Scalar,
    Tensor,
    Tensors,
    composite,
    float32,
    float64,
    int32,
    int64,
    ops,
    primitive,
    wrap_dim,
)
from rushlight.declare import bool as bool_
from rushlight.operators._precision import in_full_precision

_RESULTS = ("hist", "bin_edges")


@composite
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each non-negative integer occurs in the vector `input`, or the sum of its `weights`."""
    if input.dtype.is_floating_point or input.dtype.is_complex or input.dtype is bool_:
        raise NotImplementedError(f"only integers can be counted, got {input.dtype}")
    if input.ndim != 1 or minlength < 0:
        raise RuntimeError(
            f"expected a vector and a minlength of 0 or more, got shape {list(input.shape)} and {minlength}"
        )
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"the weights must have the input's shape {list(input.shape)}, got {list(weights.shape)}")
    if not input.numel():
        return input.new_zeros(minlength, dtype=int64)
    least, most = input.amin().item(), input.amax().item()
    if least < 0 or most == 2**63 - 1:
        raise RuntimeError(f"the values must be from 0 to 2**63 - 2, got {least} to {most}")
    terms = input.new_ones((), dtype=int64).expand(input.shape) if weights is None else weights.to(float64)
    totals = terms.new_zeros(max(most + 1, minlength)).scatter_add_(0, input.long(), terms)
    return totals.to(float32) if weights is not None and weights.dtype is float32 else totals


@primitive(forms="function method out")
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements fall in each of `bins` equal parts of `min` to `max`, by default of the data's range."""
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"expected a floating-point tensor, got {input.dtype}")
    if min == max and input.numel() and not input.is_meta:
        min, max = float(input.min()), float(input.max())
    if min == max:
        min, max = min - 1, max + 1
    if bins <= 0 or not -math.inf < min < max < math.inf:
        raise RuntimeError(f"expected at least one bin and a finite, rising range, got {bins} from {min} to {max}")
    values = in_full_precision(input.reshape(-1))
    places = ((values - min) * bins / (max - min)).long().clamp_(0, bins - 1)
    outside = ~((values >= min) & (values <= max))
    ones = places.new_ones(()).expand(places.shape)
    counts = places.new_zeros(bins + 1).scatter_add_(0, places.masked_fill_(outside, bins), ones)
    return counts[:bins].to(input.dtype)


def _columns(points: Tensor, dimensions: int) -> tuple[Tensor, ...]:
    if not points.is_floating_point():
        raise NotImplementedError(f"expected a floating-point tensor, got {points.dtype}")
    if points.ndim < 2 or not 0 < dimensions == points.shape[-1]:
        raise RuntimeError(f"expected points of {dimensions} coordinates, one for each bins, got {list(points.shape)}")
    return points.detach().flatten(0, -2).unbind(1)


def _even_edges(column: Tensor, count: int, bounds: Any) -> Tensor:
    if bounds is None:
        bounds = (float(column.min()), float(column.max())) if len(column) and not column.is_meta else (0, 1)
    low, high = map(float, bounds)
    if count < 1 or not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"expected at least one bin and a finite, rising range, got {count} from {low} to {high}")
    margin = 0.5 if low == high else 0
    return ops.linspace(low - margin, high + margin, count + 1, dtype=column.dtype, device=column.device)


def _flat_weight(weight: Tensor | None, shape: Ints) -> Tensor | None:
    if weight is not None and (weight.shape or (1,)) != (shape or (1,)):
        raise RuntimeError(f"expected a weight of shape {list(shape)}, got {list(weight.shape)}")
    return None if weight is None else weight.detach().reshape(-1)


@composite(name="histogramdd.edges", forms="function", returns=_RESULTS, aten=".TensorList_bins")
def histogramdd_between(
    input: Tensor, bins: Tensors, range: None = None, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Any]:
    """How many of the points, which lie along the last dimension, fall in each cell between the edges `bins`."""
    columns, weight = _columns(input, len(bins)), _flat_weight(weight, input.shape[:-1])
    if any(edges.ndim != 1 or len(edges) < 2 for edges in bins):
        raise RuntimeError(f"expected vectors of two edges or more, got shapes {[list(each.shape) for each in bins]}")
    if dtypes := {each.dtype for each in (*bins, weight) if each is not None} - {input.dtype}:
        raise RuntimeError(f"expected edges and weights of dtype {input.dtype}, got {dtypes.pop()}")
    shape = [len(edges) - 1 for edges in bins]
    cells: Any = 0
    inside: Any = True
    for column, edges, count in zip(columns, bins, shape, strict=True):
        cells = cells * count + ops.searchsorted(edges[1:-1], column, right=True)  # the last bin has both its edges
        inside = inside & (column >= edges[0]) & (column <= edges[-1])
    amounts = (inside if weight is None else weight.where(inside, 0)).to(float64)
    totals = amounts.new_zeros(shape).view(-1).index_add_(0, cells, amounts).view(shape)
    if density:
        totals = totals / totals.sum()
        for dim, edges in enumerate(bins):
            totals = totals / edges.detach().diff().view(-1, *[1] * (len(bins) - 1 - dim))
    return totals.to(input.dtype), bins


@composite(forms="function", returns=_RESULTS)
def histogramdd(
    input: Tensor, bins: Any, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Any]:
    """The same, for a number of equal `bins` along each coordinate. `range` lists each one's low and high in turn."""
    counts = bins if isinstance(bins, list | tuple) else [bins] * input.size(-1)
    if any(isinstance(count, Tensor) and count.ndim for count in counts):
        raise TypeError("expected numbers of bins, or a list of edges without a range")
    columns = _columns(input, len(counts))
    if range is not None and len(range) != 2 * len(counts):
        raise RuntimeError(f"expected a range of {2 * len(counts)} numbers, got {len(range)}")
    edges = [
        _even_edges(column, counts[dim], None if range is None else range[2 * dim : 2 * dim + 2])
        for dim, column in enumerate(columns)
    ]
    return histogramdd_between(input, edges, None, weight, density)


@composite(
    name="histogram.edges", forms="function method out", returns=_RESULTS, aten=".bins_tensor", refuses_cast=True
)
def histogram_between(
    input: Tensor, bins: Tensor, *, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """How many elements fall between each two of the edges `bins`, or their total `weight`, or its `density`."""
    totals, edges = histogramdd_between(
        input.reshape(-1, 1), [bins.detach().clone()], None, _flat_weight(weight, input.shape), density
    )
    return totals, edges[0]


@composite(forms="function method out", returns=_RESULTS, aten=".bin_ct", refuses_cast=True)
def histogram(
    input: Tensor, bins: int = 100, *, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """The same, for `bins` equal parts of `range`, by default of the data's."""
    totals, edges = histogramdd(input.reshape(-1, 1), bins, range, _flat_weight(weight, input.shape), density)
    return totals, edges[0]


def _segment_bounds(data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None, unsafe: bool) -> Tensor:
    given = lengths if offsets is None else offsets
    if given is None or given.dtype not in (int32, int64):
        raise RuntimeError("expected lengths or offsets, of dtype int32 or int64")
    if given.ndim != axis + 1 or data.ndim <= axis or given.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(f"expected a row of segments for each of {list(data.shape[:axis])}, got {list(given.shape)}")
    bounds = ops.pad(given.cumsum(-1), (1, 0)) if offsets is None else given.to(int64)
    if not (unsafe or bounds.is_meta):
        short = offsets is None and (bounds[..., -1] < data.shape[axis]).any()
        if short or (bounds.diff() < 0).any() or ((bounds < 0) | (bounds > data.shape[axis])).any():
            raise RuntimeError(f"expected segments that divide up the {data.shape[axis]} elements along axis {axis}")
    return bounds


@composite(forms="function")
def segment_reduce(
    data: Tensor,
    reduce: Literal["sum", "mean", "prod", "max", "min", "amax", "amin"],
    *,
    lengths: Tensor | None = None,
    indices: None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Scalar | None = None,
) -> Tensor:
    """A reduction, from `initial`, of each run along `axis`. The runs have `lengths`, or start at `offsets`."""
    if not data.is_floating_point():
        raise NotImplementedError(f"expected floating-point data, got {data.dtype}")
    axis = wrap_dim(axis, data.ndim)
    bounds = _segment_bounds(data, axis, lengths, offsets, unsafe)
    places = ops.arange(data.shape[axis], device=data.device).expand(data.shape[: axis + 1])
    trailing = (..., *[None] * (data.ndim - 1 - axis))
    # What lies before the first segment or after the last goes to a spare one at that end.
    segments = ops.searchsorted(bounds, places, right=True)[trailing].expand(data.shape)
    how = {"mean": "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    start = {"sum": 0, "prod": 1, "amax": -math.inf, "amin": math.inf}[how] if initial is None else initial
    totals = data.new_full((*data.shape[:axis], bounds.shape[-1] + 1, *data.shape[axis + 1 :]), start)
    totals = ops.slice(totals.scatter_reduce(axis, segments, data, how), axis, 1, -1).contiguous()
    if reduce != "mean":
        return totals
    counts = bounds.diff()[trailing]
    return (totals / counts.clamp(min=1)).masked_fill(counts == 0, math.nan if initial is None else initial)
