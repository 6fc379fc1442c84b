"""Scaled dot-product attention: tiled kernels, and the same in plain operators."""

from __future__ import annotations

import math

from rushlight._core import is_differentiated
from rushlight.declare import (
    Tensor,
    broadcast_shapes,
    composite,
    contiguous_format,
    float32,
    float64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.declare import bool as boolean
from rushlight.operators._precision import in_full_precision

_FEWEST_TASKS = 4
_FEWEST_QUERIES = 128  # for a task to pay for its own sums


def _repeat_heads(tensor: Tensor, heads: int) -> Tensor:
    """Give each head of the queries its own copy of the head that it shares."""
    *batch, shared, length, width = tensor.shape
    if shared == heads:
        return tensor
    return tensor.unsqueeze(-3).expand(*batch, shared, heads // shared, length, width).flatten(-4, -3)


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    scores = (in_full_precision(query) * scale) @ in_full_precision(key).transpose(-2, -1)
    if mask is not None:
        scores = scores + mask
    if causal:
        queries, keys = (ops.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = ops.where(keys > queries.unsqueeze(1), -math.inf, scores)
    return scores


def _weights(scores: Tensor) -> Tensor:
    """Softmax, with zeros for a query that may see no key."""
    blind = (scores == -math.inf).all(-1, keepdim=True)
    return ops.where(blind, 0, ops.where(blind, 0, scores).softmax(-1))


def _plain_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    heads = query.shape[1]
    scores = _scores(query, _repeat_heads(key, heads), mask, causal, scale)
    weights = _weights(scores)
    statistics = ops.stack([scores.amax(-1).nan_to_num(math.nan, math.inf), weights.amax(-1)], 2)
    out = (weights @ in_full_precision(_repeat_heads(value, heads))).to(query.dtype)
    return out.transpose(1, 2).contiguous().transpose(1, 2) if _keeps_heads_together(query) else out, statistics


def _plain_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    statistics: Tensor,
    causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Starts again from the inputs, so that it can be differentiated in them."""
    heads, shared = query.shape[1], key.shape[1]
    key, value, grad = _repeat_heads(key, heads), _repeat_heads(value, heads), in_full_precision(grad)
    weights = _weights(_scores(query, key, mask, causal, scale))
    slopes = grad @ in_full_precision(value).mT
    slopes = (slopes - (slopes * weights).sum(-1, keepdim=True)) * weights * scale
    grad_key, grad_value = (
        each.unflatten(1, (shared, heads // shared)).sum(2).to(query.dtype)
        for each in (slopes.mT @ in_full_precision(query), weights.mT @ grad)
    )
    return (slopes @ in_full_precision(key)).to(query.dtype), grad_key, grad_value


def _with_dense_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(3) == 1 else tensor.contiguous()


def _keeps_heads_together(tensor: Tensor) -> bool:
    """Heads that were split out of one row stay together, so that joining them again is free."""
    return 0 < tensor.stride(1) < tensor.stride(2)


def _output_like(tensor: Tensor, width: int) -> Tensor:
    batch, heads, length, _ = tensor.shape
    if _keeps_heads_together(tensor):
        return output((batch, length, heads, width), tensor.dtype, tensor).transpose(1, 2)
    return output((batch, heads, length, width), tensor.dtype, tensor)


def _over_scores(mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor | None:
    return None if mask is None else mask.expand(*query.shape[:3], key.shape[2])


@primitive(forms="", decomposition=_plain_backward)
def attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    statistics: Tensor,
    causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the queries, keys and values of `attention`."""
    inputs = [_with_dense_rows(tensor) for tensor in (query, key, value)]
    grad_query, grad_key, grad_value = (_output_like(tensor, tensor.shape[3]) for tensor in inputs)
    mask = _over_scores(mask, query, key)
    batch, heads, shared = *query.shape[:2], key.shape[1]
    totals: tuple[Tensor, ...] = grad_key, grad_value
    parts = totals
    turns = max(1, min(_FEWEST_TASKS // (batch * heads), query.shape[2] // _FEWEST_QUERIES)) if query.is_cpu else 1
    if batch * shared < _FEWEST_TASKS and shared < heads * turns:
        # A thread takes a whole head of these gradients, so each head of the queries gets one or more, to be summed.
        wide = statistics.dtype
        parts = tuple(each.new_empty((batch, heads * turns, *each.shape[2:]), dtype=wide) for each in totals)
    kernels.attention_backward(
        grad_query, *parts, grad, *inputs, mask, _with_dense_rows(out), statistics, causal, scale
    )
    if parts is not totals:
        for total, part in zip(totals, parts, strict=True):
            total.copy_(part.unflatten(1, (shared, -1)).sum(2))
    return grad_query, grad_key, grad_value


def _attention_grads(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    statistics: Tensor,
    causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    return ops.attention_backward(grad, query, key, value, mask, out, statistics, causal, scale)


@primitive(
    forms="",
    returns=("out", "statistics"),
    grads={("query", "key", "value"): _attention_grads},
    decomposition=_plain_attention,
    node="ScaledDotProductFlashAttentionForCpuBackward0",
)
def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    """Attention over `(batch, heads, length, width)`, in memory linear in the lengths.

    No tensor is empty, `key` and `value` may have fewer heads, and `mask` is added to the scores. The second result is
    what the backward pass needs: each query's largest score and largest weight.
    """
    batch, heads, length, _ = query.shape
    out = _output_like(query, value.shape[3])
    statistics = output((batch, heads, 2, length), float64 if query.dtype is float64 else float32, query)
    mask = _over_scores(mask, query, key)
    query, key, value = _with_dense_rows(query), _with_dense_rows(key), _with_dense_rows(value)
    kernels.attention(out, statistics, query, key, value, mask, causal, scale)
    return out, statistics


def _check_inputs(query: Tensor, key: Tensor, value: Tensor) -> None:
    dtype = query.dtype
    if key.dtype is not dtype or value.dtype is not dtype:
        raise RuntimeError(f"expected query, key and value of one dtype, got {dtype}, {key.dtype} and {value.dtype}")
    if not dtype.is_floating_point:
        raise NotImplementedError(f"expected floating-point tensors, got {dtype}")
    queries, keys, values = query.shape, key.shape, value.shape
    if len(queries) < 2 or len(keys) < 2 or len(values) < 2 or queries[-1] != keys[-1] or keys[-2] != values[-2]:
        raise RuntimeError(
            "expected query (..., L, E), key (..., S, E) and value (..., S, V), "
            f"got shapes {list(queries)}, {list(keys)} and {list(values)}"
        )


def _additive_mask(mask: Tensor, query: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`mask` as a term to add to scores of that shape, in the dtype that they are computed in."""
    if mask.dtype not in (boolean, float32, query.dtype):
        raise RuntimeError(f"expected an attn_mask of dtype bool, float32 or {query.dtype}, got {mask.dtype}")
    if broadcast_shapes(mask.shape, shape) != shape:
        raise RuntimeError(f"expected an attn_mask that broadcasts to {list(shape)}, got shape {list(mask.shape)}")
    dtype = float64 if query.dtype is float64 else float32
    if mask.dtype is boolean:
        return ops.where(mask, query.new_zeros((), dtype=dtype), -math.inf)
    return mask.to(dtype)


def _in_four_dims(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Broadcast the dimensions before the last three to `batch`, and make them one."""
    last = (1, 1, 1, *tensor.shape)[-3:]
    return tensor.expand(*batch, *last).reshape(math.prod(batch), *last)


@composite(forms="functional", autocast="lower", aten=".default")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """For each query, the mean of the values weighted by the softmax of its scaled products with the keys.

    A bool `attn_mask` is true where a query may see a key; any other is added to the scores. With `is_causal`, query
    `i` sees keys up to `i`. A query that may see nothing gets zeros. `scale` defaults to one over the square root of
    the width. With `enable_gqa`, neighbouring heads of the queries share a head of the keys and values.
    """
    _check_inputs(query, key, value)
    batch = query.shape[:-2]
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1] or 1)
    if enable_gqa:
        heads, key_heads, value_heads = query.size(-3), key.size(-3), value.size(-3)
        if any(shared != heads and (not shared or heads % shared) for shared in (key_heads, value_heads)):
            raise RuntimeError(
                f"expected heads of key and value that divide {heads}, got {key_heads} and {value_heads}"
            )
    uniform = key.shape[:-2] == batch == value.shape[:-2]
    if not uniform:
        others = [(*each.shape[:-3], heads) if enable_gqa else each.shape[:-2] for each in (key, value)]
        batch = broadcast_shapes(batch, *others)
    mask = attn_mask
    if mask is not None:
        mask = _additive_mask(mask, query, (*batch, query.shape[-2], key.shape[-2]))

    if (
        dropout_p > 0
        or (mask is not None and is_differentiated(mask))
        or not (query.numel() and key.numel() and value.numel())
    ):
        if enable_gqa:
            key, value = _repeat_heads(key, heads), _repeat_heads(value, heads)
        weights = _weights(_scores(query, key, mask, is_causal, scale))
        if dropout_p > 0:
            weights = ops.dropout(weights, dropout_p, True)
        return (weights @ in_full_precision(value)).to(query.dtype)
    usual = len(batch) == 2 and query.size(-1) == value.size(-1)
    if uniform and usual:
        return ops.attention(query, key, value, mask, is_causal, scale)[0]

    query = _in_four_dims(query.expand(*batch, -1, -1), batch[:-1])
    key, value = _in_four_dims(key, batch[:-1]), _in_four_dims(value, batch[:-1])
    shared = math.lcm(key.shape[1], value.shape[1])
    if mask is not None and len(batch) > 2:
        mask = _in_four_dims(mask, batch[:-1])
    out = ops.attention(query, _repeat_heads(key, shared), _repeat_heads(value, shared), mask, is_causal, scale)[0]
    if not usual:  # PyTorch then ends with a plain product, which is contiguous and may be overwritten
        out = out.clone(memory_format=contiguous_format) if is_differentiated(out) else out.contiguous()
    return out.reshape(*batch, *out.shape[2:])
