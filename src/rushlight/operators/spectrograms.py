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


def kaiser_profile(place: Tensor, beta: float) -> Tensor:
    """Kaiser's window at places from -1 to 1. The scaled Bessel function keeps a large `beta` from overflowing."""
    size = abs(beta) * (1 - place * place).clamp(min=0).sqrt()
    return ops.special_i0e(size) / ops.special_i0e(size.new_full((), beta)) * (size - abs(beta)).exp()


@composite(forms="function", aten=".default .periodic .beta")
def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]) -> Tensor:
    """A bell that `beta` narrows, trading the width of its main lobe for lower side lobes."""
    return _window(window_length, periodic, options, lambda angle: kaiser_profile(angle / math.pi - 1, beta))


def _centred(window: Tensor | None, width: int, n_fft: int, like: Tensor) -> Tensor:
    """The window, by default a flat one, in the middle of a frame."""
    if window is None:
        window = like.new_ones(width)
    elif window.shape != (width,):
        raise RuntimeError(f"expected a window of shape [{width}], got {list(window.shape)}")
    margin = (n_fft - width) // 2
    return ops.pad(window, (margin, n_fft - width - margin))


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
    frames = input.unfold(-1, n_fft, hop) * _centred(window, width, n_fft, input)
    transform = ops.fft_rfft if (not is_complex if onesided is None else onesided) else ops.fft_fft
    result = transform(frames, norm="ortho" if normalized else None).mT
    return ops.view_as_real(result) if return_complex is False else result


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """The sum of `(..., count, width)` frames that start `hop` apart: a shifted sum of their pieces of that length."""
    count, width = frames.shape[-2:]
    pieces = frames.split(hop, -1)
    total = frames.new_zeros(*frames.shape[:-2], count + len(pieces) - 1, hop)
    for shift, piece in enumerate(pieces):
        total[..., shift : shift + count, : piece.shape[-1]].add_(piece)
    return total.flatten(-2)[..., : width + hop * (count - 1)]


@composite
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `input`, cut or padded to `length`."""
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    if input.ndim not in (2, 3) or not input.is_complex() or not input.numel():
        raise RuntimeError(f"expected a complex spectrogram or a batch of them, got {input.dtype} {list(input.shape)}")
    if not 0 < hop <= width <= n_fft or (length is not None and length < 0):
        raise RuntimeError(
            f"expected 0 < hop_length <= win_length <= n_fft, and a length, got {hop}, {width}, {n_fft} and {length}"
        )
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (count := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"expected {count} frequencies, got shape {list(input.shape)}")
    if onesided if return_complex else window is not None and window.is_complex():
        raise RuntimeError("a complex signal needs every frequency, and a complex window needs return_complex")
    transform = ops.fft_ifft if return_complex else ops.fft_irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None)
    window = _centred(window, width, n_fft, frames)
    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    coverage = _overlapped(window.square().expand(frames.shape[-2:]), hop)[kept]
    if not coverage.is_meta and (coverage.abs() < 1e-11).any():
        raise RuntimeError("expected overlapping windows that leave no point of the signal with a weight of zero")
    signal = _overlapped(frames * window, hop)[..., kept] / coverage
    return signal if length is None else ops.pad(signal, (0, length - signal.shape[-1]))
