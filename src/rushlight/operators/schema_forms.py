"""Top-level spellings of what `nn.functional` offers, with the arguments and extra results of PyTorch's schemas.

This file's name sorts after those of the usual signatures, so they are tried first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.declare import Any, DType, Ints, Tensor, composite, ops
from rushlight.declare import bool as bool_
from rushlight.operators._precision import in_full_precision

_REDUCTIONS = ("none", "mean", "sum")
_Three = tuple[Tensor, Tensor, Tensor]


def _named(number: int, names: Sequence[str] = _REDUCTIONS) -> str:
    if not 0 <= number < len(names):
        raise RuntimeError(f"expected the position of one of {list(names)}, got {number}")
    return names[number]


@composite(name="kl_div.numbered", forms="function")
def kl_div(input: Tensor, target: Tensor, reduction: int = 1, *, log_target: bool = False) -> Tensor:
    """The same, with the reduction as a number: 0 for none, 1 for the mean, 2 for the sum."""
    terms = ops.kl_div(input, target, reduction="none", log_target=log_target)
    return terms if _named(reduction) == "none" else getattr(terms, _named(reduction))()


@composite(name="ctc_loss.numbered", forms="function", aten=".IntList")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, _named(reduction), zero_infinity)


@composite(name="poisson_nll_loss.numbered", forms="function")
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.poisson_nll_loss(input, target, log_input, full, eps=eps, reduction=_named(reduction))


@composite(name="binary_cross_entropy_with_logits.numbered", forms="function")
def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.binary_cross_entropy_with_logits(
        input, target, weight, pos_weight=pos_weight, reduction=_named(reduction)
    )


@composite(name="hinge_embedding_loss.numbered", forms="function")
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, reduction: int = 1) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.hinge_embedding_loss(input, target, margin, reduction=_named(reduction))


@composite(name="cosine_embedding_loss.numbered", forms="function")
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 1
) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.cosine_embedding_loss(input1, input2, target, margin, reduction=_named(reduction))


@composite(name="margin_ranking_loss.numbered", forms="function")
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 1
) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.margin_ranking_loss(input1, input2, target, margin, reduction=_named(reduction))


@composite(name="triplet_margin_loss.numbered", forms="function")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = 1,
) -> Tensor:
    """The same, with the reduction as a number."""
    return ops.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction=_named(reduction))


@composite(forms="function", autocast="float32")
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sample`, with its modes as numbers."""
    mode = _named(interpolation_mode, ("bilinear", "nearest", "bicubic"))
    return ops.grid_sample(input, grid, mode, _named(padding_mode, ("zeros", "border", "reflection")), align_corners)


def _of_rank(input: Tensor, ndim: int) -> Tensor:
    if input.ndim != ndim:
        raise RuntimeError(f"expected an input of {ndim} dimensions, got shape {list(input.shape)}")
    return input


@composite(forms="function", autocast="float32")
def grid_sampler_2d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sampler` of images."""
    return grid_sampler(_of_rank(input, 4), grid, interpolation_mode, padding_mode, align_corners)


@composite(forms="function", autocast="float32")
def grid_sampler_3d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sampler` of volumes."""
    return grid_sampler(_of_rank(input, 5), grid, interpolation_mode, padding_mode, align_corners)


@composite(forms="function")
def affine_grid_generator(theta: Tensor, size: Ints, align_corners: bool) -> Tensor:
    """`affine_grid`."""
    return ops.affine_grid(theta, size, align_corners)


def _statistics(input: Tensor, dims: Sequence[int], eps: float, *parameters: Tensor | None) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal of the deviation, in the parameters' dtype."""
    dtype: DType = next((each.dtype for each in parameters if each is not None), input.dtype)
    wide = in_full_precision(input)
    mean = wide.mean(dims, True)
    return mean.to(dtype), ((wide - mean).square().mean(dims, True) + eps).rsqrt().to(dtype)


@composite(forms="function", autocast_cuda="float32")
def native_layer_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float
) -> _Three:
    """`layer_norm`, with each row's mean and the reciprocal of its deviation."""
    result = ops.layer_norm(input, normalized_shape, weight, bias, eps)
    return result, *_statistics(input.detach(), list(range(-len(normalized_shape), 0)), eps, weight, bias)


@composite(forms="function")
def native_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, N: int, C: int, HxW: int, group: int, eps: float
) -> _Three:
    """`group_norm`, with each group's mean and the reciprocal of its deviation."""
    result = ops.group_norm(input.reshape(N, C, HxW), group, weight, bias, eps, False).reshape(input.shape)
    mean, scale = _statistics(input.reshape(N, group, C // group * HxW), [2], eps, weight, bias)
    return result, mean.squeeze(2), scale.squeeze(2)


@composite(forms="function out")
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> _Three:
    """`batch_norm`, with, in `training`, each channel's mean and the reciprocal of its deviation."""
    parameters = weight, bias, running_mean, running_var
    result = ops.batch_norm(input, *parameters, training, momentum, eps, False)
    if not training:
        like = next(each for each in parameters if each is not None)
        return result, like.new_empty(0), like.new_empty(0)
    mean, scale = _statistics(input.detach(), [0, *range(2, input.ndim)], eps, *parameters)
    return result, mean.view(-1), scale.view(-1)


@composite(forms="function")
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """`dropout`, with the mask of what is kept."""
    if train is False:
        return input.clone(), ops.ones_like(input, dtype=bool_)
    keep = ops.empty_like(input, dtype=bool_).bernoulli_(1 - p)
    return ops.scale_kept(input, keep, 1 - p or math.inf), keep


@composite(name="adaptive_max_pool1d.with_indices", forms="function")
def adaptive_max_pool1d(input: Tensor, output_size: Ints) -> tuple[Tensor, Tensor]:
    """The same, always with the indices."""
    return ops.adaptive_max_pool1d(input, output_size, True)


@composite(forms="function")
def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """`max_pool1d`, with the indices of the maxima."""
    return ops.max_pool1d(input, kernel_size, stride or None, padding, dilation, ceil_mode, True)


@composite(forms="function functional", autocast="lower")
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of an input `(time, batch, channels)` with a weight `(width, channels, outputs)`."""
    result = ops.conv1d(_of_rank(input, 3).permute(1, 2, 0), _of_rank(weight, 3).permute(2, 1, 0), bias, 1, pad)
    return result.permute(2, 0, 1).contiguous()
