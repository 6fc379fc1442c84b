"""Random tensors for tests."""

from __future__ import annotations

import math
from typing import Any

import rushlight
from rushlight import Tensor


def value_range(dtype: rushlight.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    """The range to draw from, with defaults filled in and cut to what `dtype` holds."""
    inexact = dtype.is_floating_point or dtype.is_complex
    if dtype is rushlight.bool:
        least, most = 0.0, 2.0
    elif inexact:
        least, most = rushlight.finfo(dtype).min, rushlight.finfo(dtype).max
    else:
        least, most = rushlight.iinfo(dtype).min, rushlight.iinfo(dtype).max
    start = max(least, -9) if low is None else low
    stop = min(most, 9 if inexact else 10) if high is None else high
    if not (start <= stop if inexact else start < stop) or stop < least or start > most:
        raise ValueError(f"expected a rising range that {dtype} can hold, got {start} to {stop}")
    return max(start, least), min(stop, most)


def make_tensor(
    *shape: Any,
    dtype: rushlight.dtype,
    device: str | rushlight.device,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: rushlight.memory_format | None = None,
) -> Tensor:
    """A tensor of values drawn uniformly from `low` up to `high`, by default from -9 to 9.

    `noncontiguous` leaves gaps between the elements, and `exclude_zero` replaces zeros by the least positive value.
    """
    sizes = list(shape[0] if len(shape) == 1 and not isinstance(shape[0], int) else shape)
    inexact = dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("give either noncontiguous or memory_format, not both")
    if requires_grad and not inexact:
        raise ValueError(f"only floating-point and complex tensors can require gradients, got {dtype}")
    low, high = value_range(dtype, low, high)
    gaps = noncontiguous and math.prod(sizes) > 1
    if gaps:
        sizes[-1] *= 2
    if inexact:
        result = rushlight.empty(sizes, dtype=dtype, device=device)
        parts = rushlight.view_as_real(result) if dtype.is_complex else result
        if high - low > rushlight.finfo(dtype).max:
            parts.uniform_(low / 2, high / 2).mul_(2)
        else:
            parts.uniform_(low, high)
    else:
        result = rushlight.randint(math.ceil(low), math.ceil(high), sizes, dtype=dtype, device=device)
    if exclude_zero:
        result.masked_fill_(result == 0, rushlight.finfo(dtype).tiny if inexact else 1)
    if gaps:
        result = result[..., 1::2].detach()
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    return result.requires_grad_(requires_grad)
