"""Resizing signals, images and volumes."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from rushlight.declare import DType, Ints, Tensor, composite, float32, float64, ops, uint8
from rushlight.operators.windows import CPU, Resampling, Windows, check_images, is_plain, remembered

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


def _interpolating_windows(points: Tensor, size: int, mode: str) -> Windows:
    """The windows that read a line of `size` elements at fractional `points`. Its ends stand for what is beyond."""
    reach, weight_at = _filter(mode, False)
    if reach == 1:
        points = points.clamp(0, size - 1)
    whole = points.floor()
    offsets = ops.arange(1 - reach, 1 + reach, device=points.device)
    weights = weight_at(((points - whole).unsqueeze(1) - offsets).abs())
    positions = (whole.long().unsqueeze(1) + offsets).clamp(0, size - 1)
    merged = ops.zeros_like(weights).scatter_add_(1, positions - positions[:, :1], weights)
    return Windows(positions[:, 0].contiguous(), positions[:, -1] + 1, merged)


def _smoothing_windows(centres: Tensor, size: int, step: float, mode: str) -> Windows:
    """The same for antialiasing: the filter is stretched to the `step` between `centres`, and cut off at the ends."""
    reach, weight_at = _filter(mode, True)
    stretch = max(step, 1)
    starts = (centres - reach * stretch + 0.5).long().clamp(0, size)
    stops = (centres + reach * stretch + 0.5).long().clamp_max(size)
    taps = min(2 * math.ceil(reach * stretch) + 1, size)
    positions = starts.unsqueeze(1) + ops.arange(taps, device=centres.device)
    weights = weight_at((positions - centres.unsqueeze(1) + 0.5).abs() / stretch) * (positions < stops.unsqueeze(1))
    return Windows(starts, stops.minimum(starts + taps), weights / weights.sum(1, keepdim=True))


def _in_fixed_point(weights: Tensor) -> Tensor:
    """`weights` rounded to 16 bits, as image libraries round them for bytes."""
    unit = 2 ** ((32767.5 / weights.amax()).log2().ceil() - 1).clamp_max(22)
    return (weights.abs() * unit + 0.5).floor().copysign(weights) / unit


def _resizing_windows(
    size: int, count: int, factor: float | None, dtype: DType, mode: str, align_corners: bool, antialias: bool
) -> Windows:
    step = 1 / factor if factor else size / count
    if align_corners:
        step = (size - 1) / (count - 1) if count > 1 else 0
    nearest = mode.startswith("nearest")
    # Which element is nearest can hang on the last bit, so positions are rounded as PyTorch rounds them.
    fits_float32 = max(size, count) < 2**23
    single = nearest if dtype is uint8 else dtype is not float64
    steps = ops.arange(count, dtype=float32 if single and fits_float32 else float64, device=CPU)
    if nearest:
        points = (steps if mode == "nearest" else steps + 0.5) * step
        starts = (points.float() if fits_float32 else points).long().clamp_max(size - 1)
        return Windows(starts, starts + 1)
    if antialias:
        windows = _smoothing_windows((steps + 0.5) * step, size, step, mode)
    else:
        windows = _interpolating_windows(steps * step if align_corners else (steps + 0.5) * step - 0.5, size, mode)
    if dtype is uint8 and windows.weights is not None:
        return windows._replace(weights=_in_fixed_point(windows.weights))
    return windows


def _for_each_dimension(value: Any, rank: int, name: str) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value] * rank
    if len(values) != rank:
        raise ValueError(f"expected {name} to have one number for each of {rank} spatial dimensions, got {value}")
    return values


def _sizes_and_factors(
    shape: Ints, size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[list[int], list[Any]]:
    """The spatial sizes of the result, and the factors that place its elements: `None` where the sizes do."""
    rank = len(shape) - 2
    if (size is None) == (scale_factor is None):
        raise ValueError(f"expected exactly one of size and scale_factor, got {size} and {scale_factor}")
    if size is not None:
        if recompute:
            raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
        return [operator.index(count) for count in _for_each_dimension(size, rank, "size")], [None] * rank
    factors = [float(factor) for factor in _for_each_dimension(scale_factor, rank, "scale_factor")]
    sizes = [math.floor(own * factor) for own, factor in zip(shape[2:], factors, strict=True)]
    return sizes, [None] * rank if recompute else factors


def _plans(
    shape: Ints,
    dtype: DType,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
    antialias: bool,
) -> list[Resampling]:
    """The checked passes of `interpolate`. There is one at most, except that bytes are rounded after each dimension."""
    rank, nearest = len(shape) - 2, mode.startswith("nearest")
    if align_corners is not None and (nearest or mode == "area"):
        raise ValueError(f"align_corners has no meaning in the mode {mode!r}")
    sizes, factors = _sizes_and_factors(shape, size, scale_factor, recompute)
    if antialias and (_RANKS.get(mode) != (2,) or rank != 2):
        raise ValueError(
            f"antialias needs 4 dimensions and bilinear, bicubic or lanczos, got {len(shape)} and {mode!r}"
        )
    if rank not in _RANKS.get(mode, ()):
        raise NotImplementedError(f"there is no mode {mode!r} for a tensor of {len(shape)} dimensions")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the mode 'lanczos' needs antialias, and cannot align corners")
    if mode == "area":
        return [Resampling(shape[2:], tuple(sizes), [])]
    check_images(shape, rank)
    if min(sizes) < 1:
        raise RuntimeError(f"expected positive sizes, got {sizes}")
    if not dtype.is_floating_point and not (dtype is uint8 and (nearest or rank == 2)):
        raise NotImplementedError(f"expected a floating dtype in the mode {mode!r}, got {dtype}")

    makers = [
        partial(_resizing_windows, own, count, factor, dtype, mode, bool(align_corners), antialias)
        if own != count
        else None
        for own, count, factor in zip(shape[2:], sizes, factors, strict=True)
    ]
    if dtype is not uint8 or nearest:
        return [Resampling(shape[2:], tuple(sizes), makers)] if any(makers) else []
    between = (shape[2], sizes[1])
    passes = Resampling(shape[2:], between, [None, makers[1]]), Resampling(between, tuple(sizes), [makers[0], None])
    return [plan for plan in passes if any(plan.makers)]


_remembered_plans = remembered(_plans)


@composite(forms="functional", autocast_cuda="float32")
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
    plain = is_plain(size) and (type(scale_factor) is float or is_plain(scale_factor))
    plans = (_remembered_plans if plain else _plans)(
        input.shape, input.dtype, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if mode == "area":
        return getattr(ops, f"adaptive_avg_pool{input.ndim - 2}d")(input, plans[0].counts)
    if not plans:
        return input.clone()
    if input.dtype is not uint8 or mode.startswith("nearest"):
        return ops.window_sums(input, plans[0])
    for plan in plans:
        input = (ops.window_sums(input.double(), plan) + 0.5).clamp(0, 255).to(uint8)
    return input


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
