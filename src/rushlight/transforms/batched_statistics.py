"""Batching rules for reductions, searches, norms and losses."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Ints, Tensor, ops
from rushlight.declare.declaration import Declaration
from rushlight.transforms.batched_shapes import as_vectors, shifted
from rushlight.transforms.batching import Batch, Call, batches, batches_by_signature, restates, rule_maker
from rushlight.transforms.levels import Rule


@batches_by_signature("[reduction] logsumexp var std linalg_vector_norm")
def _reduction(declaration: Declaration) -> Rule:
    at = declaration.signature().position("dim")

    def body(level: Batch, call: Call, *args: Any) -> Any:
        input = args[0]
        if at < 0:
            return NotImplemented
        dims = shifted(args[at], input.ndim) if args[at] else tuple(range(1, max(input.ndim, 1) + 1))
        moved = (input._inner, *args[1:at], dims, *args[at + 1 :])
        return call(*moved) if input.ndim else as_vectors(level, call, args, moved)

    return rule_maker(body)(declaration)


@batches("argmax argmin")
def _position_of_extreme(level: Batch, call: Call, input: Tensor, dim: int | None, keepdim: bool) -> Any:
    if dim is not None and input.ndim:
        return call(input._inner, shifted(dim, input.ndim), keepdim)
    positions = call(input._inner.reshape(level.size, input.numel()), shifted(dim or 0, 1), False)
    return positions.view(level.size, *[1] * input.ndim) if keepdim else positions


restates("max.all")(lambda level, call, input: input.amax())
restates("min.all")(lambda level, call, input: input.amin())


def _median_of_all(input: Tensor, along: Any) -> Any:
    if not input.numel():
        return input.sum() * float("nan") if input.is_floating_point() else NotImplemented
    values = input.reshape(-1)
    median = along(values.detach(), 0).values
    if not _core.is_differentiated(input):
        return median
    # Equal elements share the gradient. The second term is zero.
    equal = (values == median) | (values.isnan() & median.isnan())
    return median + ((values - values.detach()).nan_to_num(0) * equal).sum() / equal.sum()


restates("median.all")(lambda level, call, input: _median_of_all(input, ops.median))
restates("nanmedian.all")(lambda level, call, input: _median_of_all(input, ops.nanmedian))


@batches("searchsorted")
def _search(level: Batch, call: Call, sequence: Tensor, input: Any, *rest: Any) -> Any:
    *options, sorter = rest
    if sequence.ndim == 1 and sequence._level is not level and level.unwrap(sorter) is None:
        return call(sequence, input._inner, *rest)
    if not sequence.ndim or (sequence.ndim > 1 and not isinstance(input, Tensor)):
        return NotImplemented
    if not isinstance(input, Tensor):
        input = ops.full((), input, dtype=_core.result_type(sequence, input), device=sequence.device)
    values = level.spread(input if sequence.ndim > 1 else input.reshape(-1))
    order = None if sorter is None else level.spread(sorter)
    return call(level.spread(sequence), values, *options, order).view(level.size, *input.shape)


@restates("isin")
def _isin(level: Batch, call: Call, elements: Any, tests: Any, assume_unique: bool, invert: bool) -> Any:
    if level.unwrap(tests) is None:
        return level.wrap(call(elements._inner, tests, assume_unique, invert))
    # The last of the sorted tests that is no larger than an element is that element, if any is.
    dtype = _core.result_type(elements, tests)
    elements = elements.to(dtype) if isinstance(elements, Tensor) else tests.new_full((), elements, dtype=dtype)
    if not tests.numel():
        return tests.new_full(elements.shape, invert, dtype=_core.bool)
    ordered = tests.to(dtype).reshape(-1).sort().values
    ordered = ops.where(ordered.isnan(), ordered.nan_to_num(-float("inf"), float("inf")).amax(), ordered)
    found = ordered[(ops.searchsorted(ordered, elements, right=True) - 1).clamp(min=0)] == elements
    found = found & ~tests.isnan().all()
    return ~found if invert else found


@restates("reduced_squared_error")
def _squared_error(level: Batch, call: Call, input: Tensor, target: Tensor, reduction: str) -> Any:
    errors = level.wrap(call(level.spread(input), level.spread(target), "none"))
    return errors if reduction == "none" else errors.mean() if reduction == "mean" else errors.sum()


# Norms along rows. Their backward operator, which sums the parameters' gradients over all rows, is decomposed.


def _scaled_and_shifted(normal: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = normal if weight is None else normal * weight
    return (scaled if bias is None else scaled + bias).to(normal.dtype)


@restates("layer_norm fused_rms_norm")
def _row_norm(level: Batch, call: Call, input: Tensor, shape: Ints, *rest: Any) -> Any:
    *parameters, eps = rest
    if len(shape) > input.ndim or any(each is not None and each.shape != shape for each in parameters):
        return NotImplemented
    if all(level.unwrap(each) is None for each in parameters):
        return level.wrap(call(input._inner, shape, *rest))
    return _scaled_and_shifted(call(input, shape, *[None] * len(parameters), eps), *(*parameters, None)[:2])


# Norms by channel. The samples become runs of channels, each of which is normalised by itself.


def into_channels(level: Batch, tensor: Tensor) -> Tensor:
    """`(N, C, ...)` for each sample, as one `(N, samples * C, ...)`."""
    return level.spread(tensor).transpose(0, 1).flatten(1, 2)


def from_channels(level: Batch, tensor: Tensor) -> Tensor:
    return tensor.unflatten(1, (level.size, tensor.shape[1] // level.size)).transpose(0, 1)


def _joined(level: Batch, vector: Tensor | None, runs: int = 1) -> Tensor | None:
    """A vector of `runs` equal parts for each sample, with the samples' parts side by side."""
    return None if vector is None else into_channels(level, vector.reshape(runs, -1)).reshape(-1)


@batches("channel_norm")
def _channel_norm(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
    *vectors, groups, eps = rest
    if not level.size:
        return NotImplemented
    out, *moments = call(into_channels(level, input), *[_joined(level, v) for v in vectors], groups * level.size, eps)
    runs = input.shape[0] if groups else 1
    return from_channels(level, out), *[from_channels(level, each.view(runs, -1)).flatten(1) for each in moments]


@batches("channel_norm_backward")
def _channel_norm_backward(level: Batch, call: Call, grad: Tensor, input: Tensor, *rest: Any) -> Any:
    weight, mean, variance, groups, *options = rest
    if not level.size:
        return NotImplemented
    runs = input.shape[0] if groups else 1
    tensors = into_channels(level, grad), into_channels(level, input), _joined(level, weight)
    results = call(*tensors, _joined(level, mean, runs), _joined(level, variance, runs), groups * level.size, *options)
    return tuple(from_channels(level, each) for each in results)
