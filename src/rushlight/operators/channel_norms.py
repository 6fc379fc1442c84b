"""Batch, group and instance norm, which have a weight for each channel, and local response norm.

With `groups`, each sample has moments for that many runs of channels; with 0, each channel has its own, over the whole
batch.
"""

from __future__ import annotations

import math

from rushlight._core import is_differentiated, suggests_channels_last
from rushlight.declare import (
    Operand,
    Tensor,
    composite,
    float32,
    float64,
    kernels,
    ops,
    output,
    pointwise,
    primitive,
)
from rushlight.operators._norms import Grads, affine, check_dtypes
from rushlight.operators._precision import in_full_precision
from rushlight.operators.windows import format_of, in_memory_order

# The columns of a taller matrix do not stay in cache from one pass to the next.
_MOST_ROWS = 2048

# Up to this size, copying channels-last images to suit the kernel costs less than a dozen calls of operators.
_FEW_ELEMENTS = 4096

_BLOCK_HEIGHT, _BLOCK_WIDTH, _LEAST_BLOCK_SIDE = 384, 64, 32


def _suits_kernels(input: Tensor) -> bool:
    """Whether to go channel by channel. Closely interleaved channels are better swept together by operators."""
    if input.ndim == 2:
        return input.shape[0] <= _MOST_ROWS or not input.is_contiguous()
    return not suggests_channels_last(input)


def _per_channel(values: Tensor | None, ndim: int) -> Tensor | None:
    return None if values is None else values.reshape(-1, *[1] * (ndim - 2))


def _summed_dims(input: Tensor, groups: int) -> tuple[int, ...]:
    return (*(() if groups else (0,)), *range(2, input.ndim))


def _spread(moments: Tensor, input: Tensor, groups: int) -> Tensor:
    """A vector of moments, repeated for each channel of its group and shaped to broadcast against `input`."""
    batch, channels = input.shape[:2]
    if groups:
        moments = moments.view(-1, 1).expand(batch * groups, channels // groups)
    return moments.reshape(-1, channels, *[1] * (input.ndim - 2))


def _pooled(values: Tensor, input: Tensor, groups: int) -> Tensor:
    """`values`, one for each channel, with each replaced by the mean of its group."""
    return _spread(values.reshape(input.shape[0] * groups, -1).mean(1), input, groups) if groups else values


def _with_space(input: Tensor) -> Tensor:
    """`input` widened, and with at least one dimension after the channels to take moments over."""
    return in_full_precision(input if input.ndim > 2 else input.unsqueeze(2))


def _moments(input: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    dims = _summed_dims(input, groups)
    mean = input.mean(dims, True)
    if groups:
        mean = mean.reshape(input.shape[0] * groups, -1).mean(1)
    distances = input - (_spread(mean, input, groups) if groups else mean)
    # The fused sum has no derivative.
    squares = distances.square().sum(dims) if is_differentiated(distances) else ops.sum_of_squares(distances, dims)
    if groups:
        squares = squares.reshape(len(mean), -1).sum(1)
    return mean.view(-1), squares / (input.numel() // mean.numel())


def _interleaved_moments(input: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """`_moments` of channels-last images, pooled from those of the columns of blocks that stay in cache."""
    samples, channels = input.size(0) if groups else 1, input.size(1)
    pixels = input.numel() // (samples * channels)
    abreast = math.gcd(pixels, 1 << ((_BLOCK_WIDTH - 1) // channels).bit_length())
    blocks = math.gcd(pixels // abreast, 1 << (pixels // abreast // _BLOCK_HEIGHT).bit_length())
    height, width = pixels // (abreast * blocks), abreast * channels
    if min(height, width) < _LEAST_BLOCK_SIDE:
        return _moments(input, groups)
    shape = samples, blocks * abreast, groups or channels, channels // (groups or channels)
    means, variances = input.new_empty(shape), input.new_empty(shape)
    kernels.column_moments(means, variances, in_memory_order(input).reshape(-1, height, width))
    mean = means.mean((1, 3), True)
    spread = means - mean
    return mean.view(-1), variances.addcmul_(spread, spread).mean((1, 3)).view(-1)


@pointwise(
    forms="",
    dtypes="float",
    grads={
        "input": lambda grad, gain: grad * gain,
        "centre": lambda grad, gain: -grad * gain,
        "gain": lambda grad, input, centre: grad * (input - centre),
        "shift": lambda grad: grad,
    },
)
def recentred(input: Tensor, centre: Tensor, gain: Tensor, shift: Operand) -> Tensor:
    """The distance from `centre`, scaled and shifted."""
    return (input - centre) * gain + shift


def _plain_channel_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    given_mean: Tensor | None,
    given_variance: Tensor | None,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    x = _with_space(input)
    if given_mean is None or given_variance is None:
        mean, variance = _moments(x, groups)
    else:
        mean, variance = given_mean.to(x.dtype, copy=True), given_variance.to(x.dtype, copy=True)
    gain = affine(_spread((variance + eps).rsqrt(), x, groups), _per_channel(weight, x.ndim), None)
    shift = _per_channel(bias, x.ndim)
    result = ops.recentred(x, _spread(mean, x, groups), gain, 0 if shift is None else shift)
    return (result if input.ndim > 2 else result.squeeze(2)).to(input.dtype), mean.detach(), variance.detach()


def _swept_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    groups: int,
    measured: bool,
    eps: float,
) -> tuple[Tensor, Tensor]:
    x, grad = _with_space(input), _with_space(grad)
    dims = _summed_dims(x, groups)
    centre, scale = _spread(mean, x, groups), _spread((variance + eps).rsqrt(), x, groups)
    gain = affine(scale, _per_channel(weight, x.ndim), None)
    products, totals = ops.recentred(x, centre, grad, 0).sum(dims, True) * scale, grad.sum(dims, True)
    if measured:
        share = -totals.numel() / x.numel()
        slope, level = _pooled(gain * products, x, groups) * scale, _pooled(gain * totals, x, groups)
        input_grad = ops.recentred(x, centre, slope * share, level * share).addcmul_(grad, gain)
    else:
        input_grad = grad * gain
    sums = ops.stack([products, totals]).sum(1).view(2, -1)
    return (input_grad if input.ndim > 2 else input_grad.squeeze(2)).to(input.dtype), sums


def _plain_channel_norm_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    groups: int,
    measured: bool,
    eps: float,
) -> tuple[Tensor, Tensor]:
    if measured:  # again, so that second derivatives see the moments depend on the input
        mean, variance = _moments(_with_space(input), groups)
    return _swept_backward(grad, input, weight, mean, variance, groups, measured, eps)


@primitive(forms="", decomposition=_plain_channel_norm_backward)
def channel_norm_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    groups: int,
    measured: bool,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """The gradient of the input, and those of the weight and the bias, stacked."""
    if not _suits_kernels(input):
        return _swept_backward(grad, input, weight, mean, variance, groups, measured, eps)
    out = output(input.shape, input.dtype, input)
    sums = output((input.size(0) if groups else 1, 2, input.size(1)), mean.dtype, input)
    kernels.channel_norm_backward(sums, out, grad, input, weight, mean, variance, groups, measured, eps)
    return out, sums.sum(0) if groups else sums[0]


def _channel_norm_grads(
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    given_mean_shape: tuple[int, ...] | None,
    groups: int,
    eps: float,
    needs: tuple[bool, ...],
) -> Grads:
    measured = given_mean_shape is None
    input_grad, sums = ops.channel_norm_backward(grad, input, weight, mean, variance, groups, measured, eps)
    return input_grad, sums[0] if needs[1] else None, sums[1] if needs[2] else None


@primitive(
    forms="",
    returns=("normalised", "mean", "variance"),
    node="NativeBatchNormBackward0",
    grads={("input", "weight", "bias"): _channel_norm_grads},
    decomposition=_plain_channel_norm,
)
def channel_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    given_mean: Tensor | None,
    given_variance: Tensor | None,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """A normalised, non-empty `input`, with copies of the moments used: the given ones, or else its own."""
    layout = None
    if not _suits_kernels(input):
        if input.ndim == 2:
            return _plain_channel_norm(input, weight, bias, given_mean, given_variance, groups, eps)
        if input.numel() > _FEW_ELEMENTS:
            wide = in_full_precision(input)
            moments = _interleaved_moments(wide, groups) if given_mean is None else (given_mean, given_variance)
            result, mean, variance = _plain_channel_norm(wide, weight, bias, *moments, groups, eps)
            return result.to(input.dtype), mean, variance
        layout = format_of(input)
    count = input.size(0) * groups or input.size(1)
    dtype = float64 if input.dtype is float64 else float32
    out = output(input.shape, input.dtype, input, layout)
    mean, variance = output((count,), dtype, input), output((count,), dtype, input)
    kernels.channel_norm(out, mean, variance, input, weight, bias, given_mean, given_variance, groups, eps)
    return out, mean, variance


def _check_channels(input: Tensor, *parameters: Tensor | None) -> None:
    if input.ndim < 2 and input.numel():
        raise RuntimeError(f"expected an input with a batch and channels, got shape {list(input.shape)}")
    check_dtypes(input, *parameters)
    channels = (input.shape[1] if input.ndim > 1 else 0,)
    for parameter in parameters:
        if parameter is not None and parameter.shape != channels:
            raise RuntimeError(
                f"expected parameters and statistics of shape {list(channels)}, one for each channel, "
                f"got {list(parameter.shape)}"
            )


def _normalised_nothing(input: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """The result for an empty input, which still takes the parameters into the graph."""
    return affine(input, _per_channel(weight, input.ndim), _per_channel(bias, input.ndim)).to(input.dtype, copy=True)


def _norm_with_history(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    measures: bool,
    momentum: float,
    eps: float,
    per_sample: bool,
) -> Tensor:
    """Batch or instance norm, which either `measures` its input and updates the running moments, or uses those."""
    _check_channels(input, running_mean, running_var, weight, bias)
    if (running_mean is None) != (running_var is None):
        raise ValueError("expected both running_mean and running_var, or neither")
    if running_mean is None or running_var is None:
        if not measures:
            raise RuntimeError("expected running_mean and running_var, since the input's own moments are not in use")
    elif is_differentiated(running_mean) or is_differentiated(running_var):
        raise RuntimeError("expected running statistics that do not require a gradient")
    if not input.numel():
        return _normalised_nothing(input, weight, bias)
    if not measures:
        return ops.channel_norm(input, weight, bias, running_mean, running_var, 0, eps)[0]

    batch, channels = input.shape[:2]
    count = input.numel() // (batch * channels if per_sample else channels)
    if count == 1:
        raise ValueError(
            f"expected several values in each channel to take a variance of, got shape {list(input.shape)}"
        )
    result, mean, variance = ops.channel_norm(input, weight, bias, None, None, channels if per_sample else 0, eps)
    if running_mean is not None and running_var is not None:
        if per_sample:
            mean, variance = mean.view(batch, channels).mean(0), variance.view(batch, channels).mean(0)
        running_mean.lerp_(mean.to(running_mean.dtype), momentum)
        running_var.lerp_((variance * (count / (count - 1))).to(running_var.dtype), momentum)
    return result


@composite(forms="functional")
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel over the whole batch.

    In `training` the batch's own moments are used, and the running ones move towards them by `momentum`.
    """
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"expected a positive eps, got {eps}")
    return _norm_with_history(input, running_mean, running_var, weight, bias, training, momentum, eps, False)


@composite(name="batch_norm.cudnn", forms="function")
def batch_norm_with_flag(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """The same, with the parameters first."""
    return _norm_with_history(input, running_mean, running_var, weight, bias, training, momentum, eps, False)


@composite(forms="functional")
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample, by its own moments or else by the running ones."""
    input = input.contiguous()
    return _norm_with_history(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps, True)


@composite(name="instance_norm.cudnn", forms="function")
def instance_norm_with_flag(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """The same, with the parameters first."""
    input = input.contiguous()
    return _norm_with_history(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps, True)


def _group_norm(input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    _check_channels(input, weight, bias)
    if input.ndim < 2 or groups <= 0 or input.shape[1] % groups:
        raise RuntimeError(
            f"expected a number of groups that divides the channels of {list(input.shape)}, got {groups}"
        )
    if not input.numel():
        return _normalised_nothing(input, weight, bias)
    return ops.channel_norm(input, weight, bias, None, None, groups, eps)[0]


@composite(forms="functional", autocast_cuda="float32")
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalise each of `num_groups` runs of channels in each sample; then scale and shift each channel."""
    if input.ndim >= 2 and input.numel() == num_groups == input.shape[1]:
        raise ValueError(f"expected several values in each group to take a variance of, got shape {list(input.shape)}")
    return _group_norm(input, num_groups, weight, bias, eps)


@composite(name="group_norm.cudnn", forms="function", autocast_cuda="float32")
def group_norm_with_flag(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """The same, for groups of any size."""
    return _group_norm(input, num_groups, weight, bias, eps)


@composite(forms="functional", autocast=lambda input: "float32" if input.ndim > 3 else "keep", autocast_cuda="float32")
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divide each element by `(k + alpha * m) ** beta`, where `m` is the mean square over `size` nearby channels."""
    if input.ndim < 3:
        raise ValueError(f"expected an input of at least 3 dimensions, got shape {list(input.shape)}")
    if size <= 0:
        raise RuntimeError(f"expected a positive size, got {size}")
    if not input.numel():
        return input
    batch, channels, *space = input.shape
    squares = (input.float() if input.element_size() == 2 else input).square()
    before, after = (squares.new_zeros(batch, min(margin, channels), *space) for margin in (size // 2, (size - 1) // 2))
    window = before.shape[1] + 1 + after.shape[1]
    totals = ops.cat([before, squares, after], 1).unfold(1, window, 1).sum(-1)
    if not input.is_floating_point():
        return input / (k + alpha * (totals // size)) ** beta
    return (input / (k + alpha / size * totals) ** beta).to(input.dtype)
