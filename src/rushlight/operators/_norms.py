"""What the normalisation layers share, by rows and by channels."""

from __future__ import annotations

from rushlight.declare import (
    Tensor,
    float32,
    float64,
)

Grads = tuple[Tensor, Tensor | None, Tensor | None]


def check_dtypes(input: Tensor, *parameters: Tensor | None) -> None:
    dtype = input.dtype
    if not dtype.is_floating_point:
        raise NotImplementedError(f"expected a floating-point input, got {dtype}")
    for parameter in parameters:
        if parameter is None or parameter.dtype is dtype:
            continue
        if parameter.dtype is not float32 or dtype is float64:
            raise RuntimeError(f"expected parameters and statistics of dtype {dtype}, got {parameter.dtype}")


def affine(normal: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        normal = normal * weight
    return normal if bias is None else normal + bias
