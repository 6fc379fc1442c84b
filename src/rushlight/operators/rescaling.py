"""Bringing numbers within bounds: slices to a largest norm, and elements to the levels of an integer type."""

from __future__ import annotations

from rushlight.declare import Operand, Scalar, Tensor, composite, float32, ops, promote_types, wrap_dim
from rushlight.operators._precision import in_full_precision


def _slice_norms(input: Tensor, order: Scalar, dim: int) -> Tensor:
    others = [each for each in range(input.ndim) if each != wrap_dim(dim, input.ndim)]
    return ops.linalg_vector_norm(input, order, others, True) if others else input.abs()


@composite(forms="function")
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, shaped to broadcast. -1 stands for the whole tensor."""
    return ops.linalg_vector_norm(v, pow) if dim == -1 else _slice_norms(v, pow, dim)


@composite(forms="function method inplace out", autocast_cuda="float32")
def renorm(input: Tensor, p: Scalar, dim: int, maxnorm: Scalar) -> Tensor:
    """`input`, with each slice along `dim` whose `p`-norm is above `maxnorm` shrunk to it."""
    if isinstance(p, complex) or isinstance(maxnorm, complex) or not (p > 0 and maxnorm >= 0):
        raise RuntimeError(f"expected a positive p and a maxnorm of 0 or more, got {p} and {maxnorm}")
    if input.ndim < 2:
        raise RuntimeError(f"expected at least 2 dimensions, got shape {list(input.shape)}")
    wide = in_full_precision(input)
    norms = _slice_norms(wide, p, dim)
    return (wide * ops.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(input.dtype)


def _fake_quantized(input: Tensor, scale: Operand, zero_point: Operand, low: int, high: int) -> Tensor:
    if not input.is_floating_point() or low > high:
        raise RuntimeError(f"expected floats and quant_min <= quant_max, got {input.dtype}, {low} and {high}")
    levels = (input.detach().to(promote_types(input.dtype, float32)) * (1 / scale)).round() + zero_point
    result = ((levels.nan_to_num(low).clamp(low, high) - zero_point) * scale).to(input.dtype).detach()
    return result + (input - input.detach()).where((levels >= low) & (levels <= high), 0)


@composite(forms="function", aten=".default .tensor_qparams", autocast="float32")
def fake_quantize_per_tensor_affine(
    input: Tensor, scale: Operand, zero_point: Operand, quant_min: int, quant_max: int
) -> Tensor:
    """`input` rounded to the levels that quantising would leave. The gradient passes wherever nothing is clipped."""
    if not isinstance(zero_point, Tensor) and not quant_min <= zero_point.real <= quant_max:
        raise RuntimeError(f"expected a zero_point from {quant_min} to {quant_max}, got {zero_point}")
    scale, zero_point = (each.reshape(()) if isinstance(each, Tensor) else each for each in (scale, zero_point))
    return _fake_quantized(input, scale, zero_point, quant_min, quant_max)


@composite(forms="function")
def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """The same, with a scale and a zero point for each slice along `axis`."""
    if not scale.shape == zero_point.shape == (input.size(axis),):
        raise RuntimeError(f"expected {input.size(axis)} scales and zero points, got {scale.shape}, {zero_point.shape}")
    shape = (len(scale), *[1] * (input.ndim - 1 - wrap_dim(axis, input.ndim)))
    return _fake_quantized(input, scale.view(shape), zero_point.view(shape), quant_min, quant_max)
