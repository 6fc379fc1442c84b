"""Multi-head attention from projections to projection. Inside, everything is `(batch, heads, length, features)`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.declare.published import functional as F


def _require(condition: bool, requirement: str, *tensors: Tensor) -> None:
    if not condition:
        shapes = " and ".join(str(list(tensor.shape)) for tensor in tensors)
        raise AssertionError(requirement + (f", got shape {shapes}" if tensors else ""))


def _project(sequence: Tensor, weight: Tensor, bias: Tensor | None, parts: int, heads: int) -> Sequence[Tensor]:
    """Project `(length, batch, features)` by `parts` stacked matrices at once, and split each result into heads."""
    split = parts, heads, weight.shape[0] // (parts * heads)
    if sequence.stride(0) < sequence.stride(1):  # the batch comes first in memory: spare the product a copy
        return F.linear(sequence.transpose(0, 1), weight, bias).unflatten(2, split).permute(2, 0, 3, 1, 4).unbind()
    return F.linear(sequence, weight, bias).unflatten(2, split).permute(2, 1, 3, 0, 4).unbind()


def _project_all(
    inputs: Sequence[Tensor], weights: Tensor | Sequence[Tensor], bias: Tensor | None, heads: int
) -> list[Tensor]:
    """Queries, keys and values. With packed `weights`, neighbours that are the same tensor share one product."""
    query, key, value = inputs
    if query.ndim == 2:
        inputs = [sequence.unsqueeze(1) for sequence in inputs]
    runs = [1, 1, 1]
    if isinstance(weights, Tensor) and key is value:
        runs = [3] if query is key else [1, 2]
    rows = [run * query.shape[-1] for run in runs]
    if isinstance(weights, Tensor):
        weights = [weights] if len(runs) == 1 else weights.split(rows)
    biases = [bias] * len(runs) if bias is None or len(runs) == 1 else bias.split(rows)
    projected: list[Tensor] = []
    for run, matrix, offset in zip(runs, weights, biases, strict=True):
        projected += _project(inputs[len(projected)], matrix, offset, run, heads)
    return projected


def _as_scores(mask: Tensor, like: Tensor) -> Tensor:
    """A mask as what it adds to the scores."""
    if mask.dtype == rushlight.bool:
        return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    _require(mask.is_floating_point(), f"a mask must be bool or floating-point, got {mask.dtype}")
    return mask


def _merged_mask(attn_mask: Tensor | None, key_padding_mask: Tensor | None, q: Tensor, keys: int) -> Tensor | None:
    batch, heads, queries, _ = q.shape
    merged = None
    if attn_mask is not None:
        shapes = (queries, keys), (batch * heads, queries, keys)
        if attn_mask.shape not in shapes:
            error = RuntimeError if attn_mask.ndim in (2, 3) else AssertionError
            raise error(f"attn_mask must have shape {shapes[0]} or {shapes[1]}, got {tuple(attn_mask.shape)}")
        merged = _as_scores(attn_mask if attn_mask.ndim == 2 else attn_mask.unflatten(0, (batch, heads)), q)
    if key_padding_mask is not None:
        _require(
            key_padding_mask.shape == (batch, keys), f"key_padding_mask must be {batch} by {keys}", key_padding_mask
        )
        padding = _as_scores(key_padding_mask, q)[:, None, None]
        merged = padding if merged is None else merged + padding
    return merged


def _with_extra_position(sequence: Tensor, extra: Tensor) -> Tensor:
    batch, heads, _, features = sequence.shape
    return rushlight.cat([sequence, extra.reshape(heads, 1, features).expand(batch, -1, -1, -1)], 2)


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for inputs of shape `(length, [batch,] features)`.

    `is_causal` is a promise that `attn_mask` hides exactly the later positions. `static_k` and `static_v`, of shape
    `(batch * heads, length, head features)`, stand in for the projected keys and values.
    """
    inputs, width, batched = (query, key, value), embed_dim_to_check, query.ndim == 3
    _require(query.ndim in (2, 3) and query.ndim == key.ndim == value.ndim, "inputs need 2 or 3 dimensions", *inputs)
    _require(query.shape[-1] == width, f"the query must have {width} features", query)
    _require(num_heads > 0 and width % num_heads == 0, f"{width} features cannot be split among {num_heads} heads")
    _require(key.shape[:-1] == value.shape[:-1], "there must be a value for each key", key, value)
    if query.shape[1:-1] != key.shape[1:-1]:
        raise RuntimeError(f"queries and keys need one batch size, got {list(query.shape)} and {list(key.shape)}")
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal describes attn_mask, so that must be given too")

    given = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else (in_proj_weight,)
    matrices = [matrix for matrix in given if matrix is not None]
    _require(len(matrices) == len(given), "the weights of the input projection are missing")
    _require(sum(map(len, matrices)) == 3 * width, f"the input projection needs {3 * width} rows in all", *matrices)
    _require(use_separate_proj_weight or key.shape == value.shape, "keys and values must be alike", key, value)
    q, k, v = _project_all(inputs, matrices if use_separate_proj_weight else matrices[0], in_proj_bias, num_heads)
    batch, _, length, features = q.shape

    for static in (static_k, static_v):
        if static is not None:
            _require(static.shape[::2] == (batch * num_heads, features), "static keys and values must fit", static)
            _require(bias_k is None, "bias_k and bias_v cannot be added to static keys or values")
    k = k if static_k is None else static_k.unflatten(0, (batch, num_heads))
    v = v if static_v is None else static_v.unflatten(0, (batch, num_heads))

    causal = is_causal and key_padding_mask is None and not need_weights
    if key_padding_mask is not None and not batched:
        key_padding_mask = key_padding_mask.unsqueeze(0)
    mask = None if causal else _merged_mask(attn_mask, key_padding_mask, q, k.shape[2])

    _require((bias_k is None) == (bias_v is None), "bias_k and bias_v go together")
    extras = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    if add_zero_attn:
        extras.append((k.new_zeros(width), v.new_zeros(width)))
    for extra_key, extra_value in extras:
        k, v = _with_extra_position(k, extra_key), _with_extra_position(v, extra_value)
        mask = None if mask is None else F.pad(mask, (0, 1))

    dropout, weights = dropout_p if training else 0.0, None
    if need_weights:
        scores = (q * features**-0.5) @ k.transpose(2, 3)
        weights = F.dropout((scores if mask is None else scores + mask.to(scores.dtype)).softmax(-1), dropout)
        attended = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        attended = F.scaled_dot_product_attention(q, k, v, mask, dropout, causal)
    result = F.linear(attended.permute(2, 0, 1, 3).reshape(length * batch, width), out_proj_weight, out_proj_bias)
    if batched:
        return result.unflatten(0, (length, batch)), weights
    return result, None if weights is None else weights.squeeze(0)
