"""Resizing signals, images and volumes, one dimension at a time."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

from rushlight.declare import Tensor, composite, float32, float64, ops, uint8
from rushlight.operators.windows import cheapest_order, check_images, widened

# The numbers of spatial dimensions that each mode is for.
_RANKS = {
    **dict.fromkeys(("nearest", "nearest-exact", "area"), (1, 2, 3)),
    "linear": (1,),
    **dict.fromkeys(("bilinear", "bicubic", "lanczos"), (2,)),
    "trilinear": (3,),
}


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).relu()


def _cubic(distance: Tensor, slope: float) -> Tensor:
    """The piecewise cubic that is 1 at 0, and 0 at 1 and from 2 on, with `slope` at 1."""
    near = (distance - 1) * (((slope + 2) * distance - 1) * distance - 1)
    return ops.where(distance < 1, near, slope * (distance - 1) * (2 - distance).relu().square())


def _lanczos(distance: Tensor) -> Tensor:
    return distance.sinc() * (distance / 3).sinc() * (distance < 3)


def _filter(mode: str, antialias: bool) -> tuple[int, Callable[[Tensor], Tensor]]:
    """How far the mode's filter reaches, and its weight at a distance."""
    if mode == "bicubic":
        return 2, lambda distance: _cubic(distance, -0.5 if antialias else -0.75)
    return (3, _lanczos) if mode == "lanczos" else (1, _triangle)


def _interpolating_windows(points: Tensor, size: int, mode: str) -> tuple[Tensor, Tensor, Tensor]:
    """The starts, stops and weights that read a line of `size` elements at fractional `points`."""
    reach, weight_at = _filter(mode, False)
    if reach == 1:
        points = points.clamp(0, size - 1)
    whole = points.floor()
    offsets = ops.arange(1 - reach, 1 + reach, device=points.device)
    starts = whole.long() + (1 - reach)
    return starts, starts + 2 * reach, weight_at(((points - whole).unsqueeze(1) - offsets).abs())


def _smoothing_windows(centres: Tensor, size: int, step: float, mode: str) -> tuple[Tensor, Tensor, Tensor]:
    """The same for antialiasing: the filter is stretched to the `step` between `centres`, and cut off at the ends."""
    reach, weight_at = _filter(mode, True)
    stretch = max(step, 1)
    starts = (centres - reach * stretch + 0.5).long().clamp_min(0)
    stops = (centres + reach * stretch + 0.5).long().clamp_max(size)
    taps = min(2 * math.ceil(reach * stretch) + 1, size)
    positions = starts.unsqueeze(1) + ops.arange(taps, device=centres.device)
    weights = weight_at((positions - centres.unsqueeze(1) + 0.5).abs() / stretch) * (positions < stops.unsqueeze(1))
    return starts, stops, weights / weights.sum(1, keepdim=True)


def _resample_bytes(input: Tensor, dim: int, starts: Tensor, stops: Tensor, weights: Tensor) -> Tensor:
    """`window_sums` as image libraries do it for bytes: with 16-bit fixed-point weights, rounding each pass."""
    last = input.shape[dim] - 1
    positions = (starts.unsqueeze(1) + ops.arange(weights.shape[1], device=input.device)).clamp(0, last)
    starts, stops = starts.clamp(0, last), stops.clamp(1, last + 1)
    weights = ops.zeros_like(weights).scatter_add(1, positions - starts.unsqueeze(1), weights)
    unit = 2 ** ((32767.5 / weights.amax()).log2().ceil() - 1).clamp_max(22)
    weights = (weights.abs() * unit + 0.5).floor().copysign(weights) / unit
    return (ops.window_sums(input.double(), dim, starts, stops, weights) + 0.5).clamp(0, 255).to(uint8)


def _resize_dimension(
    input: Tensor, dim: int, count: int, factor: float | None, mode: str, align_corners: bool, antialias: bool
) -> Tensor:
    size = input.shape[dim]
    step = 1 / factor if factor else size / count
    if align_corners:
        step = (size - 1) / (count - 1) if count > 1 else 0
    nearest = mode.startswith("nearest")
    # Which element is nearest can hang on the last bit, so positions are rounded as PyTorch rounds them.
    fits_float32 = max(size, count) < 2**23
    single = input.dtype is float32 or (nearest and input.dtype is uint8)
    steps = ops.arange(count, dtype=float32 if single and fits_float32 else float64, device=input.device)
    if nearest:
        points = (steps if mode == "nearest" else steps + 0.5) * step
        starts = (points.float() if fits_float32 else points).long()
        return ops.window_sums(input, dim, starts, starts + 1)
    if antialias:
        windows = _smoothing_windows((steps + 0.5) * step, size, step, mode)
    else:
        windows = _interpolating_windows(steps * step if align_corners else (steps + 0.5) * step - 0.5, size, mode)
    return (_resample_bytes if input.dtype is uint8 else ops.window_sums)(input, dim, *windows)


def _for_each_dimension(value: Any, rank: int, name: str) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value] * rank
    if len(values) != rank:
        raise ValueError(f"expected {name} to have one number for each of {rank} spatial dimensions, got {value}")
    return values


def _sizes_and_factors(
    input: Tensor, size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[list[int], list[Any]]:
    """The spatial sizes of the result, and the factors that place its elements: `None` where the sizes do."""
    rank = input.ndim - 2
    if (size is None) == (scale_factor is None):
        raise ValueError(f"expected exactly one of size and scale_factor, got {size} and {scale_factor}")
    if size is not None:
        if recompute:
            raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
        return [operator.index(count) for count in _for_each_dimension(size, rank, "size")], [None] * rank
    factors = [float(factor) for factor in _for_each_dimension(scale_factor, rank, "scale_factor")]
    sizes = [math.floor(own * factor) for own, factor in zip(input.shape[2:], factors, strict=True)]
    return sizes, [None] * rank if recompute else factors


@composite(forms="functional")
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after the batch and the channels, to `size` or by `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"`, `"linear"`, `"bilinear"`, `"trilinear"`, `"bicubic"`, `"lanczos"` or
    `"area"`. With `align_corners` the centres of the outermost elements stay in place, instead of their outer edges.
    `antialias` widens the filter when shrinking, so that every element counts.
    """
    rank, nearest = input.ndim - 2, mode.startswith("nearest")
    if align_corners is not None and (nearest or mode == "area"):
        raise ValueError(f"align_corners has no meaning in the mode {mode!r}")
    sizes, factors = _sizes_and_factors(input, size, scale_factor, recompute_scale_factor)
    if antialias and (_RANKS.get(mode) != (2,) or rank != 2):
        raise ValueError(
            f"antialias needs 4 dimensions and bilinear, bicubic or lanczos, got {input.ndim} and {mode!r}"
        )
    if rank not in _RANKS.get(mode, ()):
        raise NotImplementedError(f"there is no mode {mode!r} for a tensor of {input.ndim} dimensions")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the mode 'lanczos' needs antialias, and cannot align corners")
    if mode == "area":
        return getattr(ops, f"adaptive_avg_pool{rank}d")(input, sizes)
    check_images(input, rank)
    if min(sizes) < 1:
        raise RuntimeError(f"expected positive sizes, got {sizes}")
    if not input.dtype.is_floating_point and not (input.dtype is uint8 and (nearest or rank == 2)):
        raise NotImplementedError(f"expected a floating dtype in the mode {mode!r}, got {input.dtype}")

    resized = widened(input)
    order = range(input.ndim - 1, 1, -1) if input.dtype is uint8 else cheapest_order(input, sizes)
    for dim in order:
        count, factor = sizes[dim - 2], factors[dim - 2]
        if count != input.shape[dim]:
            resized = _resize_dimension(resized, dim, count, factor, mode, bool(align_corners), antialias)
    return input.clone() if resized is input else resized.to(input.dtype)


@composite(forms="functional")
def upsample(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """An old name for `interpolate`."""
    warnings.warn("the upsample functions are deprecated; use `interpolate`", stacklevel=2)
    return ops.interpolate(input, size, scale_factor, mode, align_corners)


@composite(forms="functional")
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """An old name for `interpolate` in the mode `"nearest"`."""
    return ops.upsample(input, size, scale_factor)


@composite(forms="functional")
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """An old name for `interpolate` in the mode `"bilinear"`, with aligned corners."""
    return ops.upsample(input, size, scale_factor, "bilinear", True)
