"""Reading an image or a volume at arbitrary points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.declare import Ints, Tensor, composite, float32, kernels, ops, output, primitive, promote_types

_CUBIC_SLOPE = -0.75

_Taps = list[tuple[Tensor, Any]]  # the indices along one dimension that each point reads, with their weights


def _padded(position: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Where a position outside the input is read, unless it reads as zero."""
    if padding_mode == "zeros":
        return position
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and span:
        folded = (position - low).abs().fmod(2 * span)  # exact, so that no point moves into another cell
        position = ops.where(folded < span, folded, 2 * span - folded) + low
    # At the edge itself the position has no gradient, which `clamp` would give it.
    return ops.where(position > 0, ops.where(position < size - 1, position, size - 1), 0)


def _cubic_weight(distance: Tensor, near: bool) -> Tensor:
    if near:
        return ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance * distance + 1
    return _CUBIC_SLOPE * (distance - 1) * (distance - 2) ** 2


def _cubic_taps(position: Tensor, size: int, padding_mode: str, align_corners: bool) -> _Taps:
    below = position.detach().floor()
    past = position - below
    distances = {-1: past + 1, 0: past, 1: 1 - past, 2: 2 - past}
    return [
        (_padded(below + step, size, padding_mode, align_corners), _cubic_weight(distance, step in (0, 1)))
        for step, distance in distances.items()
    ]


def _linear_taps(positions: Tensor, slopes: int) -> Iterator[_Taps]:
    for axis, position in enumerate(positions.unbind(1)):
        below = position.detach().floor()
        past = position - below
        yield [(below, -1), (below + 1, 1)] if slopes >> axis & 1 else [(below, 1 - past), (below + 1, past)]


def _corners(along: Sequence[_Taps], sizes: Sequence[int]) -> Iterator[tuple[Tensor, Tensor, Any]]:
    """For each choice of a tap on every axis, x first: its offset in a plane, whether it is inside, and its weight."""
    for corner in itertools.product(*reversed(along)):
        offset: Any = 0
        inside: Any = True
        for (index, _), size in zip(corner, sizes, strict=True):
            offset, inside = offset * size + index.long().clamp(0, size - 1), inside & (index >= 0) & (index < size)
        weight = math.prod(weight for _, weight in corner)
        yield offset.unsqueeze(1), inside.unsqueeze(1), weight.unsqueeze(1) if isinstance(weight, Tensor) else weight


def _read(input: Tensor, along: Sequence[_Taps]) -> Tensor:
    total: Any = 0
    for offset, inside, weight in _corners(along, input.shape[2:]):
        total = total + input.flatten(2).gather(2, offset.expand(-1, input.shape[1], -1)).where(inside, 0) * weight
    return total


def _plain_read_between(input: Tensor, positions: Tensor, slopes: int) -> Tensor:
    return _read(input, list(_linear_taps(positions, slopes)))


def _plain_spread_between(samples: Tensor, positions: Tensor, slopes: int, sizes: Ints) -> Tensor:
    total = samples.new_zeros(*samples.shape[:2], math.prod(sizes))
    for offset, inside, weight in _corners(list(_linear_taps(positions, slopes)), sizes):
        total = total.scatter_add(2, offset.expand(samples.shape), (samples * weight).where(inside, 0))
    return total.unflatten(2, sizes)


def _positions_grad(grad: Tensor, input: Tensor, positions: Tensor, slopes: int) -> Tensor:
    """Along an axis whose slope has been taken already, the result is constant."""
    by_axis = [
        ops.zeros_like(positions[:, 0])
        if slopes >> axis & 1
        else (grad * ops.read_between(input, positions, slopes | 1 << axis)).sum(1)
        for axis in range(positions.shape[1])
    ]
    return ops.stack(by_axis, 1)


@primitive(
    forms="",
    node="GridSampler2DBackward0",
    grads={
        "input": lambda grad, positions, slopes, input_shape: ops.spread_between(
            grad, positions, slopes, input_shape[2:]
        ),
        "positions": _positions_grad,
    },
    decomposition=_plain_read_between,
)
def read_between(input: Tensor, positions: Tensor, slopes: int) -> Tensor:
    """Linear interpolation at `(batch, axes, points)` positions; its slope along the axes whose bits `slopes` sets."""
    out = output((*input.shape[:2], positions.shape[2]), input.dtype, input)
    kernels.read_between(out, input, positions, slopes)
    return out


@primitive(
    forms="",
    grads={
        "samples": lambda grad, positions, slopes: ops.read_between(grad, positions, slopes),
        "positions": lambda grad, samples, positions, slopes: _positions_grad(samples, grad, positions, slopes),
    },
    decomposition=_plain_spread_between,
)
def spread_between(samples: Tensor, positions: Tensor, slopes: int, sizes: Ints) -> Tensor:
    """The adjoint of `read_between`, onto images or volumes of `sizes`."""
    out = output((*samples.shape[:2], *sizes), samples.dtype, samples)
    kernels.spread_between(out, samples, positions, slopes)
    return out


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
    wide, aligned = promote_types(grid.dtype, float32), bool(align_corners)
    along, unit = [], grid.flatten(1, -2).to(wide) + 1
    for coordinate, size in zip(unit.unbind(2), sizes[::-1], strict=True):
        position = coordinate * ((size - 1) / 2) if aligned else coordinate * (size / 2) - 0.5
        along.append(position if mode == "bicubic" else _padded(position, size, padding_mode, aligned))
    if mode == "bilinear":
        total = ops.read_between(input.to(wide), ops.stack(along, 1), 0)
    elif mode == "nearest":
        total = _read(input, [[(position.round(), 1)] for position in along])
    else:
        total = _read(
            input, [_cubic_taps(*pair, padding_mode, aligned) for pair in zip(along, sizes[::-1], strict=True)]
        )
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
