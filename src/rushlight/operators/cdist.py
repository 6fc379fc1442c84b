"""Distances between all the pairs from two sets of points."""

from __future__ import annotations

import math

from rushlight.declare import Tensor, broadcast_shapes, composite, ops, output, primitive

# The most differences of coordinates that are held at once.
_BAND_ELEMENTS = 1 << 18
# Above this many points, Euclidean distances come from a matrix product by default.
_FEW_POINTS = 25
_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def _band_height(x2: Tensor) -> int:
    return max(1, _BAND_ELEMENTS // max(1, x2.numel()))


def _norm_slopes(differences: Tensor, norms: Tensor, p: float) -> Tensor:
    """The derivative of each norm in each coordinate; zero where the points agree in it."""
    if p == 0:
        return ops.zeros_like(differences)
    if p == 1:
        return differences.sign()
    if p == math.inf:
        return differences.sign() * (differences.abs() == norms)
    ratios = differences / ops.where(norms == 0, 1, norms)
    return ratios if p == 2 else ratios.sign() * ops.where(ratios == 0, 1, ratios.abs()) ** (p - 1)


def _distance_grads(grad: Tensor, x1: Tensor, x2: Tensor, p: float, result: Tensor) -> tuple[Tensor, Tensor]:
    height = _band_height(x2)
    bands, grad_x2 = [], ops.zeros_like(x2)
    for weights, points, norms in zip(*(each.split(height, -2) for each in (grad, x1, result)), strict=True):
        slopes = _norm_slopes(points.unsqueeze(-2) - x2.unsqueeze(-3), norms.unsqueeze(-1), p) * weights.unsqueeze(-1)
        bands.append(slopes.sum(-2))
        grad_x2 = grad_x2 - slopes.sum(-3)
    return ops.cat(bands, -2), grad_x2


@primitive(forms="", grads={("x1", "x2"): _distance_grads}, node="CdistBackward0")
def distances(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    """`cdist` for equal batches, from the differences of a band of points at a time."""
    out = output((*x1.shape[:-1], x2.shape[-2]), x1.dtype, x1)
    if x1.shape[-1] == 0:
        return out.zero_()
    height = _band_height(x2)
    for band, points in zip(out.split(height, -2), x1.split(height, -2), strict=True):
        band.copy_(ops.linalg_vector_norm(points.unsqueeze(-2) - x2.unsqueeze(-3), p, -1))
    return out


def _euclidean_grads(grad: Tensor, x1: Tensor, x2: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    ratios = grad / ops.where(result == 0, math.inf, result)
    return x1 * ratios.sum(-1, keepdim=True) - ratios @ x2, x2 * ratios.sum(-2).unsqueeze(-1) - ratios.mT @ x1


@primitive(forms="", grads={("x1", "x2"): _euclidean_grads})
def euclidean_distances(x1: Tensor, x2: Tensor) -> Tensor:
    """`cdist` for equal batches and `p=2`, as one matrix product. It loses digits for points that are close."""
    left, right = ((points * points).sum(-1, keepdim=True) for points in (x1, x2))
    squares = ops.cat([x1 * -2, left, ops.ones_like(left)], -1) @ ops.cat([x2, ops.ones_like(right), right], -1).mT
    return squares.clamp_min_(0).sqrt_()


@composite(forms="function", autocast="float32")
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Tensor:
    """The `p`-norm of the difference of each row of `x1` from each row of `x2`. Leading dimensions broadcast.

    For `p=2`, `compute_mode` says when to use a matrix product, which is faster and less exact: above 25 rows, always
    (`"use_mm_for_euclid_dist"`) or never (`"donot_use_mm_for_euclid_dist"`).
    """
    if compute_mode not in _MODES:
        raise ValueError(f"expected a compute_mode among {_MODES}, got {compute_mode!r}")
    if x1.ndim < 2 or x2.ndim < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"expected points (..., P, M) and (..., R, M), got {list(x1.shape)} and {list(x2.shape)}")
    if x1.dtype is not x2.dtype or not x1.is_floating_point():
        raise RuntimeError(f"expected points of one floating-point dtype, got {x1.dtype} and {x2.dtype}")
    if not p >= 0:
        raise RuntimeError(f"expected p of at least 0, got {p}")
    batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    x1, x2 = x1.expand(*batch, -1, -1), x2.expand(*batch, -1, -1)
    if_necessary, always, _ = _MODES
    many = max(x1.shape[-2], x2.shape[-2]) > _FEW_POINTS
    if p == 2 and (compute_mode == always or (compute_mode == if_necessary and many)):
        return ops.euclidean_distances(x1, x2)
    return ops.distances(x1, x2, p)
