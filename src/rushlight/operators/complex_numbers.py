"""Building complex numbers, and taking them apart."""

from __future__ import annotations

import math

from rushlight.declare import Tensor, composite, float32, float64, ops
from rushlight.operators.arithmetic import ALL_FORMS


def _check_parts(first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype or first.dtype not in (float32, float64):
        raise RuntimeError(f"expected two float32 or two float64 tensors, got {first.dtype} and {second.dtype}")


@composite(name="complex", forms="function out", refuses_cast=True)
def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """Complex numbers with these parts."""
    _check_parts(real, imag)
    return ops.view_as_complex(ops.stack(ops.broadcast_tensors(real, imag), -1))


@composite(forms="function out", autocast="float32")
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Complex numbers with these magnitudes and angles."""
    _check_parts(abs, angle)
    return ops.complex(abs * angle.cos(), abs * angle.sin())


@composite(forms="function method out")
def angle(input: Tensor) -> Tensor:
    """The angle of each element from the positive real axis, from -pi to pi."""
    if input.dtype.is_complex:
        return input.imag.atan2(input.real)
    return ops.where(input.isnan(), math.nan, ops.zeros_like(input).atan2(input.sign()))


@composite(forms=ALL_FORMS)
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate, stored as such where `conj` only marks it."""
    return input.conj().clone() if input.dtype.is_complex else input
