"""Layer and RMS norm, which take their moments along rows and have a weight for each element of a row."""

from __future__ import annotations

import math

from rushlight.declare import (
    Ints,
    Tensor,
    composite,
    float32,
    float64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.operators._norms import Grads, affine, check_dtypes
from rushlight.operators._precision import in_full_precision

# A backward pass sums the parameters' gradients in blocks of rows: enough to share among threads, and none so long
# that float32 sums go astray.
_ELEMENTS_PER_BLOCK = 16384
_BLOCKS_FOR_THREADS = 16
_LONGEST_BLOCK = 128


def _standardised(input: Tensor, dims: tuple[int, ...], centred: bool, eps: float) -> tuple[Tensor, Tensor]:
    """`input` with unit variance over `dims`, and the factor that gave it that."""
    if centred:
        input = input - input.mean(dims, True)
    scale = ((input * input).mean(dims, True) + eps).rsqrt()
    return input * scale, scale


def _standardised_grad(grad: Tensor, normal: Tensor, scale: Tensor, dims: tuple[int, ...], centred: bool) -> Tensor:
    direct = grad - grad.mean(dims, True) if centred else grad
    return (direct - normal * (grad * normal).mean(dims, True)) * scale


def _check_rows(input: Tensor, shape: Ints, weight: Tensor | None, bias: Tensor | None) -> None:
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"expected a normalized_shape that is the end of the input's shape {list(input.shape)}, got {list(shape)}"
        )
    if weight is not None and weight.shape != shape:
        raise RuntimeError(f"expected a weight of shape {list(shape)}, got {list(weight.shape)}")
    if bias is not None and bias.shape != shape:
        raise RuntimeError(f"expected a bias of shape {list(shape)}, got {list(bias.shape)}")


def _last_dims(shape: Ints) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


def _plain_row_norm_backward(
    grad: Tensor, input: Tensor, shape: tuple[int, ...], weight: Tensor | None, centred: bool, eps: float
) -> tuple[Tensor, Tensor]:
    dims = _last_dims(shape)
    grad = in_full_precision(grad)
    normal, scale = _standardised(in_full_precision(input), dims, centred, eps)
    input_grad = _standardised_grad(affine(grad, weight, None), normal, scale, dims, centred)
    rows = math.prod(input.shape[: -len(shape)])
    return input_grad.to(input.dtype), ops.stack([grad * normal, grad]).reshape(2, rows, *shape).sum(1)


@primitive(forms="", decomposition=_plain_row_norm_backward)
def row_norm_backward(
    grad: Tensor, input: Tensor, shape: Ints, weight: Tensor | None, centred: bool, eps: float
) -> tuple[Tensor, Tensor]:
    """The gradient of the input, and those of the weight and the bias, stacked."""
    width, count = math.prod(shape), input.numel()
    blocks = 1
    if count > _ELEMENTS_PER_BLOCK:
        rows = count // width
        blocks = max(min(rows, count // _ELEMENTS_PER_BLOCK, _BLOCKS_FOR_THREADS), 1 + rows // _LONGEST_BLOCK)
    out = output(input.shape, input.dtype, input)
    sums = output((blocks, 2, *shape), float64 if input.dtype is float64 else float32, input)
    kernels.row_norm_backward(sums, out, grad, input, weight, width, centred, eps)
    return out, sums.sum(0) if blocks > 1 else sums[0]


def _plain_layer_norm(
    input: Tensor, normalized_shape: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    check_dtypes(input, weight, bias)
    normal, _ = _standardised(in_full_precision(input), _last_dims(normalized_shape), True, eps)
    return affine(normal, weight, bias).to(input.dtype)


def _layer_norm_grads(
    grad: Tensor,
    input: Tensor,
    normalized_shape: tuple[int, ...],
    weight: Tensor | None,
    eps: float,
    needs: tuple[bool, ...],
) -> Grads:
    input_grad, sums = ops.row_norm_backward(grad, input, normalized_shape, weight, True, eps)
    return input_grad, sums[0] if needs[1] else None, sums[1] if needs[2] else None


@primitive(
    forms="function functional",
    node="NativeLayerNormBackward0",
    autocast_cuda="float32",
    grads={("input", "weight", "bias"): _layer_norm_grads},
    decomposition=_plain_layer_norm,
)
def layer_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Give the last dimensions, of `normalized_shape`, zero mean and unit variance; then scale and shift them."""
    _check_rows(input, normalized_shape, weight, bias)
    check_dtypes(input, weight, bias)
    out = output(input.shape, input.dtype, input)
    kernels.row_norm(out, input, weight, bias, math.prod(normalized_shape), True, eps)
    return out


@composite(name="layer_norm.cudnn", forms="function")
def layer_norm_with_flag(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn_enable: bool
) -> Tensor:
    """The same, with PyTorch's permission to use cuDNN, which is never needed."""
    return ops.layer_norm(input, normalized_shape, weight, bias, eps)


def _plain_rms_norm(input: Tensor, shape: Ints, weight: Tensor | None, eps: float) -> Tensor:
    normal, _ = _standardised(in_full_precision(input), _last_dims(shape), False, eps)
    return affine(normal, weight, None).to(input.dtype)


def _rms_norm_grads(
    grad: Tensor, input: Tensor, shape: tuple[int, ...], weight: Tensor | None, eps: float, needs: tuple[bool, ...]
) -> tuple[Tensor, Tensor | None]:
    input_grad, sums = ops.row_norm_backward(grad, input, shape, weight, False, eps)
    return input_grad, sums[0] if needs[1] else None


@primitive(forms="", grads={("input", "weight"): _rms_norm_grads}, decomposition=_plain_rms_norm)
def fused_rms_norm(input: Tensor, shape: Ints, weight: Tensor | None, eps: float) -> Tensor:
    """`rms_norm` of real numbers."""
    out = output(input.shape, input.dtype, input)
    kernels.row_norm(out, input, weight, None, math.prod(shape), False, eps)
    return out


@composite(forms="function functional", autocast_cuda="float32")
def rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """Divide the last dimensions, of `normalized_shape`, by their root mean square; then scale each element."""
    if input.ndim < len(normalized_shape):
        raise ValueError(f"expected an input of at least {len(normalized_shape)} dimensions, got {input.ndim}")
    _check_rows(input, normalized_shape, weight, None)
    if eps is None:
        eps = 2.0**-52 if input.real.dtype is float64 else 2.0**-23
    if input.is_complex():
        return _plain_rms_norm(input, normalized_shape, weight, eps)
    check_dtypes(input)
    return ops.fused_rms_norm(input, normalized_shape, weight, eps)
