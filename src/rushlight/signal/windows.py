"""Windows with SciPy's names. Each has `M` points; `sym=False` gives the periodic form, for spectral analysis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.operators.spectrograms import kaiser_profile

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _sampled(
    profile: Callable[[Tensor, int], Tensor],
    M: int,
    sym: bool,
    *,
    dtype: rushlight.dtype | None = None,
    layout: rushlight.layout = rushlight.strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`profile` gets each point's distance from the middle, and the distance between the two ends."""
    dtype = dtype or rushlight.get_default_dtype()
    if M < 0 or dtype not in (rushlight.float32, rushlight.float64) or layout is not rushlight.strided:
        raise ValueError(f"a window needs M >= 0, float32 or float64, and strides, got {M}, {dtype} and {layout}")
    span = M - 1 if sym or M == 1 else M
    offsets = rushlight.arange(M, dtype=rushlight.float64, device=device) - span / 2
    return profile(offsets, span).to(dtype).requires_grad_(requires_grad)


def _require(holds: bool, requirement: str, value: Any) -> None:
    if not holds:
        raise ValueError(f"a window needs {requirement}, got {value}")


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of harmonics, with the weights `a`, that all peak in the middle."""
    weights = list(a)
    _require(bool(weights), "at least one coefficient", weights)

    def profile(x: Tensor, span: int) -> Tensor:
        if not span:
            return rushlight.ones_like(x)
        return rushlight.stack([weight * (2 * math.pi * k / span * x).cos() for k, weight in enumerate(weights)]).sum(0)

    return _sampled(profile, M, sym, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """A cosine, raised to the level `alpha`, whose peak is 1."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine that cancels its nearest side lobe."""
    return general_hamming(M, alpha=0.54, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine that starts at zero."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A sum of two cosines, with low side lobes."""
    return general_cosine(M, a=(0.42, 0.5, 0.08), sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The sum of three cosines that has the lowest side lobes."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _sampled(lambda x, span: 1 - 2 * x.abs() / max(span, 1), M, sym, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """One arch of a cosine, whose zeros are half a step beyond the ends."""
    return _sampled(lambda x, span: (math.pi * x / (span + 1)).cos(), M, sym, **options)


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A decay by a factor of e in every `tau` points, on both sides of `center`."""
    _require(tau > 0, "a positive tau", tau)
    _require(center is None or not sym, "sym=False to have a center", center)
    return _sampled(
        lambda x, span: ((x if center is None else x + (span / 2 - center)).abs() / -tau).exp(), M, sym, **options
    )


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell whose deviation is `std` points."""
    _require(std > 0, "a positive std", std)
    return _sampled(lambda x, _: ((x / std).square() / -2).exp(), M, sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell that `beta` narrows, trading the width of its main lobe for lower side lobes."""
    _require(beta >= 0, "a beta of 0 or more", beta)
    return _sampled(lambda x, span: kaiser_profile(2 * x / max(span, 1), beta), M, sym, **options)
