"""A linear layer and its cross-entropy in one, which need never hold the logits of the whole batch."""

from __future__ import annotations

import math
import warnings

from rushlight.declare import Any, Tensor, composite, float32, ops, primitive, promote_types
from rushlight.operators.class_losses import check_target, labels_of
from rushlight.operators.losses import chosen_reduction, reduced


def _chunked_grads(
    grad: Tensor,
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    rows: int,
    needs: tuple[bool, ...],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    input_grads, bias_grad = [], grad.new_zeros(matrix.shape[0], dtype=matrix.dtype)
    matrix_grad = bias_grad.new_zeros(matrix.shape) if needs[1] else None
    for part, features, classes in zip(grad.split(rows), input.split(rows), target.split(rows), strict=True):
        logits = ops.linear(features, matrix, bias)
        slopes = ops.class_loss_backward(part, logits, classes, weight, ignore_index, True, "none")
        if needs[0]:
            input_grads.append(slopes @ matrix)
        if matrix_grad is not None:
            matrix_grad.addmm_(slopes.t(), features)
        if needs[2]:
            bias_grad += slopes.sum(0)
    return ops.cat(input_grads) if needs[0] else None, matrix_grad, bias_grad if needs[2] else None


@primitive(forms="", grads={("input", "matrix", "bias"): _chunked_grads})
def chunked_linear_loss(
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    rows: int,
) -> Tensor:
    """Each sample's loss, from the logits of `rows` samples at a time. The derivative computes them again."""
    losses = [
        ops.class_loss(ops.linear(features, matrix, bias), classes, weight, ignore_index, True, "none")
        for features, classes in zip(input.split(rows), target.split(rows), strict=True)
    ]
    return ops.cat(losses)


def _chunk_rows(options: Any, features: int) -> int:
    """How many samples to take at once: by default, as many as make logits the size of the layer's weight."""
    if options.batch_chunk_size is not None:
        if options.batch_chunk_size < 1:
            raise ValueError(f"expected a positive batch_chunk_size, got {options.batch_chunk_size}")
        return options.batch_chunk_size
    method, _, divisor = (options.chunking_method or "auto").partition(":")
    if method not in ("auto", "aspect_ratio") or not (divisor or "1").isdecimal() or int(divisor or 1) < 1:
        raise ValueError(f"expected the chunking_method 'auto' or 'aspect_ratio[:N]', got {options.chunking_method!r}")
    return max(features // int(divisor or 1), 1)


def _in_chunks(
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    options: Any,
) -> Tensor:
    # The checks need only the shape and dtype that the logits would have.
    logits = input.new_empty(()).expand(input.shape[0], matrix.shape[0])
    check_target(logits, target, None if weight is None else weight.to(input.dtype))
    rows, wide = _chunk_rows(options, input.shape[1]), promote_types(input.dtype, options.acc_dtype or float32)
    bias, weight = (None if tensor is None else tensor.to(wide) for tensor in (bias, weight))
    losses = ops.chunked_linear_loss(input.to(wide), matrix.to(wide), bias, target, weight, ignore_index, rows)
    if chosen_reduction(reduction) == "mean":
        _, _, weights = labels_of(losses, target, weight, ignore_index)
        return (losses.sum() / weights.sum()).to(input.dtype)
    return reduced(losses, reduction).to(input.dtype)


@composite(forms="functional")
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy` of the logits of a linear layer, whose weight is `[classes, *extra, features]`.

    With `options`, a batch with plain class numbers is taken in chunks, to save memory.
    """
    if input.ndim not in (1, 2) or linear_weight.ndim < 2 or linear_weight.shape[-1] != input.shape[-1]:
        raise RuntimeError(
            "expected an input of shape [batch, features] or [features] and a linear_weight that ends in the features, "
            f"got {list(input.shape)} and {list(linear_weight.shape)}"
        )
    *outputs, features = linear_weight.shape
    if len(outputs) > 1 and input.ndim == 1:
        raise RuntimeError("expected an input with a batch, because the linear_weight has extra dimensions")
    if linear_bias is not None:
        if list(linear_bias.shape) != outputs:
            raise RuntimeError(f"expected a linear_bias of shape {outputs}, got {list(linear_bias.shape)}")
        linear_bias = linear_bias.flatten()
    shape = (*input.shape[:-1], *outputs)
    soft = target.shape == shape
    if ignore_index is not None and soft:
        raise RuntimeError("ignore_index needs a target of class numbers, not of probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    matrix = linear_weight.reshape(math.prod(outputs), features)
    if options is not None:
        if len(shape) == 2 and not soft and not label_smoothing:
            return _in_chunks(input, matrix, linear_bias, target, weight, ignored, reduction, options)
        warnings.warn(
            "only a batch with plain class numbers is taken in chunks; these logits are held whole", stacklevel=2
        )
    logits = ops.linear(input, matrix, linear_bias).reshape(shape)
    return ops.cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
