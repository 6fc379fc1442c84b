"""Reading an image or a volume at arbitrary points."""

from __future__ import annotations

import itertools
import math
from typing import Any

from rushlight.declare import Ints, Tensor, composite, float32, ops, promote_types

_CUBIC_SLOPE = -0.75


def _padded(position: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Where a position outside the input is read, unless it reads as zero."""
    if padding_mode == "zeros":
        return position
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and span:
        position = low + span - ((position - low).remainder(2 * span) - span).abs()
    # At the edge itself the position has no gradient, which `clamp` would give it.
    return ops.where(position > 0, ops.where(position < size - 1, position, size - 1), 0)


def _cubic_weight(distance: Tensor, near: bool) -> Tensor:
    if near:
        return ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance * distance + 1
    return _CUBIC_SLOPE * (distance - 1) * (distance - 2) ** 2


def _taps(coordinate: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool) -> list[tuple[Tensor, Any]]:
    """The indices along one dimension that each point reads, with their weights."""
    position = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    if mode != "bicubic":
        position = _padded(position, size, padding_mode, align_corners)
    below = position.detach().floor()
    past = position - below
    if mode == "nearest":
        return [(position.round(), 1)]
    if mode == "bilinear":
        return [(below, 1 - past), (below + 1, past)]
    distances = {-1: past + 1, 0: past, 1: 1 - past, 2: 2 - past}
    return [
        (_padded(below + step, size, padding_mode, align_corners), _cubic_weight(distance, step in (0, 1)))
        for step, distance in distances.items()
    ]


@composite(forms="functional", autocast="float32")
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """The values of `input` at the points of `grid`, whose coordinates (x, y and maybe z) run from -1 to 1."""
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            "expected bilinear, nearest or bicubic, padded by zeros, border or reflection, "
            f"got {mode!r} and {padding_mode!r}"
        )
    sizes = input.shape[2:]
    if len(sizes) not in ((2,) if mode == "bicubic" else (2, 3)) or 0 in sizes:
        raise RuntimeError(f"expected images, or volumes unless bicubic, that have points, got {list(input.shape)}")
    if grid.ndim != input.ndim or len(grid) != len(input) or grid.shape[-1] != len(sizes):
        raise RuntimeError(f"expected a grid of points for an input of {list(input.shape)}, got {list(grid.shape)}")
    if grid.dtype is not input.dtype or not input.is_floating_point():
        raise RuntimeError(f"expected one floating-point dtype, got {input.dtype} and {grid.dtype}")
    values, points = input.flatten(2), grid.flatten(1, -2).unsqueeze(1).to(promote_types(grid.dtype, float32))
    along = [
        _taps(points[..., -1 - dim], size, mode, padding_mode, bool(align_corners)) for dim, size in enumerate(sizes)
    ]
    total: Any = 0
    for corner in itertools.product(*along):
        offset: Any = 0
        inside: Any = True
        for (index, _), size in zip(corner, sizes, strict=True):
            offset, inside = offset * size + index.long().clamp(0, size - 1), inside & (index >= 0) & (index < size)
        read = values.gather(2, offset.expand(-1, values.shape[1], -1)).where(inside, 0)
        total = total + read * math.prod(weight for _, weight in corner)
    return total.unflatten(2, grid.shape[1:-1]).to(input.dtype)


@composite(forms="functional")
def affine_grid(theta: Tensor, size: Ints, align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` gives a result of `size`, whose points are mapped by the matrices `theta`."""
    rank = len(size) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"expected the size of a batch of images or volumes, got {list(size)}")
    if not theta.is_floating_point() or theta.shape[1:] != (rank, rank + 1) or min(size) <= 0:
        raise ValueError(
            f"expected a positive size and floating-point matrices of {rank} by {rank + 1}, "
            f"got {list(size)} and {theta.dtype} of shape {list(theta.shape)}"
        )
    axes = []
    for count in size[2:]:
        reach = 1 if align_corners and count > 1 else (count - 1) / count
        axes.append(ops.linspace(-reach, reach, count, dtype=theta.dtype, device=theta.device))
    coordinates = ops.meshgrid(axes, indexing="ij")[::-1]
    points = ops.stack([*coordinates, ops.ones_like(coordinates[0])], -1)
    return (points.view(-1, rank + 1) @ theta.mT).view(size[0], *size[2:], rank)
