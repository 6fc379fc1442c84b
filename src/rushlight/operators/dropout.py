"""Dropout of elements or of whole channels, in its plain and self-normalising kinds."""

from __future__ import annotations

import math
import warnings

from rushlight.declare import Mask, Tensor, composite, ops, pointwise
from rushlight.declare import bool as boolean

# How far below zero SELU levels off; alpha dropout puts dropped elements there.
SELU_FLOOR = 1.7580993408473766


@pointwise(
    forms="inplace_function",  # in no package, so both forms are only in `ops`
    dtypes="float",
    node="MulBackward0",
    namespace="rushlight",
    grads={"input": lambda grad, keep, fraction: ops.scale_kept(grad, keep, fraction)},
)
def scale_kept(input: Tensor, keep: Mask, fraction: float) -> Tensor:
    """`input / fraction` where `keep`, and `input * 0` elsewhere. Backward then holds one byte for each element."""
    return input * (1 / fraction if keep else 0)


def _drop(
    input: Tensor, p: float, training: bool, inplace: bool, *, drawn_dims: int | None = None, alpha: bool = False
) -> Tensor:
    """Drop with one draw for each position in the first `drawn_dims` dimensions; by default, for each element."""
    if not 0 <= p <= 1:
        raise _BadProbability(f"expected a probability between 0 and 1, got {p}")
    if not training or p == 0 or input.numel() == 0:
        return input
    if p == 1:
        return input.mul_(0) if inplace else input * 0
    if drawn_dims is None:
        keep = ops.empty_like(input, dtype=boolean)
    elif input.ndim >= drawn_dims:
        keep = input.new_empty((*input.shape[:drawn_dims], *[1] * (input.ndim - drawn_dims)), dtype=boolean)
    else:
        raise RuntimeError(f"expected an input with a dimension of channels, got shape {list(input.shape)}")
    keep.bernoulli_(1 - p)
    scale = ops.scale_kept_ if inplace else ops.scale_kept
    if not alpha:
        return scale(input, keep, 1 - p)
    spread = math.sqrt((1 + p * SELU_FLOOR**2) * (1 - p))
    return scale(input, keep, spread).add_(keep.to(input.dtype) - (1 - p), alpha=SELU_FLOOR / spread)


class _BadProbability(ValueError, RuntimeError):
    """PyTorch raises the first from `nn.functional` and the second from the top-level functions."""


@composite(name="dropout.plain", forms="function inplace_function")
def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """If `train`, zero each element with probability `p`, and scale the rest to keep the mean."""
    return _drop(input, p, train, False)


@composite(forms="function inplace_function")
def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """As `dropout`, for whole channels (dimension 1) of each sample."""
    return _drop(input, p, train, False, drawn_dims=2)


@composite(name="alpha_dropout.plain", forms="function inplace_function")
def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for use after SELU."""
    return _drop(input, p, train, False, alpha=True)


@composite(name="feature_alpha_dropout.plain", forms="function inplace_function")
def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """As `alpha_dropout`, for whole channels (dimension 1) of each sample."""
    return _drop(input, p, train, False, drawn_dims=2, alpha=True)


@composite(name="dropout.layer", forms="functional")
def dropout_layer(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p`, and scale the rest to keep the mean."""
    return _drop(input, p, training, inplace)


@composite(name="alpha_dropout.layer", forms="functional")
def alpha_dropout_layer(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for use after SELU."""
    return _drop(input, p, training, inplace, alpha=True)


@composite(name="feature_alpha_dropout.layer", forms="functional")
def feature_alpha_dropout_layer(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """As `alpha_dropout`, for whole channels (dimension 1) of each sample."""
    return _drop(input, p, training, inplace, drawn_dims=2, alpha=True)


@composite(forms="functional")
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input shaped (batch, channels, length) or (channels, length)."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"expected 2 or 3 dimensions, got shape {list(input.shape)}")
    return _drop(input, p, training, inplace, drawn_dims=input.ndim - 1)


@composite(forms="functional")
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input shaped (batch, channels, height, width)."""
    if input.ndim != 4:
        _warn_of_rank("dropout2d", input, "a batch and channels")
    return _drop(input, p, training, inplace, drawn_dims=2)


@composite(forms="functional")
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input shaped (batch, channels, depth, height, width); the batch is optional."""
    if input.ndim not in (4, 5):
        _warn_of_rank("dropout3d", input, "channels, with no batch")
    return _drop(input, p, training, inplace, drawn_dims=2 if input.ndim == 5 else 1)


def _warn_of_rank(name: str, input: Tensor, reading: str) -> None:
    warnings.warn(
        f"{name} is not meant for shape {list(input.shape)}, and takes it to start with {reading}", stacklevel=3
    )
