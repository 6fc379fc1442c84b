"""The dtype in which a sequence of operators computes."""

from __future__ import annotations

from rushlight.declare import Tensor, float32


def in_full_precision(input: Tensor) -> Tensor:
    """Halves as float32, for a result that takes several steps and should be rounded once."""
    return input.to(float32) if input.dtype.itemsize == 2 and input.dtype.is_floating_point else input
