"""The short-time Fourier transform, and the windows that taper its frames."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Unpack

from rushlight.declare import Options, Tensor, composite, float64, get_default_dtype, ops


def _window(length: int, periodic: bool, options: Options, profile: Callable[[Tensor], Tensor]) -> Tensor:
    """Samples of `profile`, a function of the angle from 0 to 2 pi. A periodic window leaves out the far end."""
    dtype = options["dtype"] or get_default_dtype()
    if length < 0 or not dtype.is_floating_point:
        raise RuntimeError(f"expected a length of 0 or more and a floating-point dtype, got {length} and {dtype}")
    if length < 2:
        return ops.ones(length, **options)
    steps = ops.arange(length, **options | {"dtype": float64})
    return profile(steps * (2 * math.pi / (length - (not periodic)))).to(dtype)


@composite(forms="function")
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Unpack[Options]
) -> Tensor:
    """`alpha - beta * cos(angle)`."""
    return _window(window_length, periodic, options, lambda angle: alpha - beta * angle.cos())


@composite(forms="function")
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A raised cosine that starts at zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


@composite(forms="function")
def blackman_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A sum of two cosines, with low side lobes."""
    return _window(window_length, periodic, options, lambda angle: 0.42 - 0.5 * angle.cos() + 0.08 * (2 * angle).cos())


@composite(forms="function")
def bartlett_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle."""
    return _window(window_length, periodic, options, lambda angle: 1 - (angle / math.pi - 1).abs())


@composite(autocast="float32")
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The frequencies of frames of `n_fft` points, `hop_length` apart, as `(batch, frequencies, frames)`."""
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    is_complex = input.is_complex() or (window is not None and window.is_complex())
    if input.ndim not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(f"expected an inexact signal or a batch of them, got {input.dtype} {list(input.shape)}")
    if return_complex is None and not is_complex:
        raise RuntimeError("a real signal needs return_complex to be given")
    if center:
        input = ops.pad(input.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    if not (0 < width <= n_fft <= input.shape[-1] and hop > 0):
        raise RuntimeError(
            "expected 0 < win_length <= n_fft <= the signal's length, and a positive hop_length, "
            f"got {width}, {n_fft}, {input.shape[-1]} and {hop}"
        )
    if window is None:
        window = input.new_ones(width)
    elif window.shape != (width,):
        raise RuntimeError(f"expected a window of shape [{width}], got {list(window.shape)}")
    margin = (n_fft - width) // 2
    frames = input.unfold(-1, n_fft, hop) * ops.pad(window, (margin, n_fft - width - margin))
    transform = ops.fft_rfft if (not is_complex if onesided is None else onesided) else ops.fft_fft
    result = transform(frames, norm="ortho" if normalized else None).mT
    return ops.view_as_real(result) if return_complex is False else result
