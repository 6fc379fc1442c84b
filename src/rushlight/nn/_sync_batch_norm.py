"""Batch normalisation by the statistics of every rank's batch together."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor, distributed
from rushlight.autograd.function import Function, once_differentiable
from rushlight.nn import functional as F


def _other_dims(input: Tensor) -> list[int]:
    return [0, *range(2, input.ndim)]


def _statistics(input: Tensor, group: Any) -> tuple[Tensor, Tensor, int]:
    """Each channel's mean and variance, and the number of elements behind them. A rank's batch may be empty."""
    mine = rushlight.zeros(3, input.shape[1], dtype=rushlight.float64, device=input.device)
    if input.numel():
        mine[0], mine[1] = rushlight.var_mean(input, _other_dims(input), correction=0)
        mine[2] = input.numel() // input.shape[1]
    everyones = mine.new_empty(distributed.get_world_size(group), *mine.shape)
    distributed.all_gather_into_tensor(everyones, mine, group)
    variances, means, counts = everyones.unbind(1)
    count = int(counts[:, 0].sum())
    if count < 2:
        raise ValueError(f"SyncBatchNorm needs more than one value per channel to train, got {count} on all the ranks")
    mean = (means * counts).sum(0) / count
    variance = ((variances + (means - mean).square()) * counts).sum(0) / count
    return mean.to(input.dtype), variance.to(input.dtype), count


class _Standardise(Function):
    """To a mean of zero and a variance of one, given the statistics that every rank's input went into."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, mean: Tensor, variance: Tensor, eps: float, count: int, group: Any) -> Tensor:
        ctx.save_for_backward(input, mean, variance)
        ctx.eps, ctx.count, ctx.group = eps, count, group
        return F.batch_norm(input, mean, variance, eps=eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        input, mean, variance = ctx.saved_tensors
        dims, standard = _other_dims(input), F.batch_norm(input, mean, variance, eps=ctx.eps)
        sums = rushlight.stack([grad.sum(dims, keepdim=True), (grad * standard).sum(dims, keepdim=True)])
        distributed.all_reduce(sums, group=ctx.group)
        shift, slope = sums / ctx.count
        scale = (variance + ctx.eps).rsqrt().view(shift.shape)
        return (grad - shift).addcmul_(standard, slope, value=-1).mul_(scale), *[None] * 5


def sync_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    group: Any,
) -> Tensor:
    wide = input.to(rushlight.promote_types(input.dtype, rushlight.float32))
    with rushlight.no_grad():
        mean, variance, count = _statistics(wide, group)
        for running, found in ((running_mean, mean), (running_var, variance * (count / (count - 1)))):
            if running is not None:
                running.data.lerp_(found.to(running.dtype), momentum)
    result = _Standardise.apply(wide, mean, variance, eps, count, group)
    by_channel = -1, *[1] * (input.ndim - 2)
    result = result if weight is None else result * weight.view(by_channel)
    return (result if bias is None else result + bias.view(by_channel)).to(input.dtype)
