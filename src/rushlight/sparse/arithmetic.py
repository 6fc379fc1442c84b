"""Operators that work element by element and keep zeros zero."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, broadcast_shapes, ops
from rushlight.extending.layouts import named
from rushlight.sparse.layouts import (
    Unmerged,
    added_up,
    cell,
    definition,
    elements_at,
    find,
    in_layout,
    is_sparse,
    merged,
    pattern_of,
    put_together,
    sparse_coo,
    taken_apart,
    unshared,
)
from rushlight.sparse.patterns import flatten_axes
from rushlight.sparse.shapes import broadcast

_LINEAR = "neg conj_physical"
_NOT_LINEAR = """abs angle asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac isinf isnan isneginf isposinf
    log1p nan_to_num rad2deg relu round sgn sign signbit sin sinh sqrt tan tanh trunc"""
# Whether these keep zeros zero depends on their other arguments.
_CONDITIONAL = "clamp clamp_min clamp_max pow floor_divide"


def _on_values(name: str, parts: Callable[..., Any], input: Tensor, *args: Any, **options: Any) -> Any:
    if not is_sparse(input):
        return NotImplemented
    pattern, values = parts(input)
    result = getattr(ops, name)(values, *args, **options)
    return put_together(pattern, values.clone() if result is values else result)


def _is_single(value: Any) -> bool:
    return not isinstance(value, Tensor) or (value.layout is _core.strided and not value.ndim)


def _if_zero_stays(name: str, input: Any, *args: Any) -> Any:
    if not is_sparse(input) or not all(map(_is_single, args)):
        return NotImplemented
    if getattr(ops, name)(ops.zeros(1, dtype=input.dtype, device=input.device), *args) != 0:
        raise RuntimeError("with these arguments zero does not stay zero, so the result would be dense")
    return _on_values(name, merged, input, *args)


for _name in _LINEAR.split():
    cell(_name)(functools.partial(_on_values, _name, taken_apart))
for _name in _NOT_LINEAR.split():
    cell(_name)(functools.partial(_on_values, _name, merged))
for _name in _CONDITIONAL.split():
    cell(_name)(functools.partial(_if_zero_stays, _name))


@cell("conj")
def _conj(input: Tensor) -> Tensor:
    return input.conj_physical() if input.is_complex() else input


@cell("real")
def _real(input: Tensor) -> Tensor:
    return _on_values("real", taken_apart, input) if input.is_complex() else input


cell("imag")(functools.partial(_on_values, "imag", taken_apart))


@cell("div")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if not is_sparse(input) or not _is_single(other):
        raise RuntimeError("a sparse tensor can only be divided, and only by a number or a tensor with no dimensions")
    return _on_values("div", merged if rounding_mode else taken_apart, input, other, rounding_mode=rounding_mode)


def _require_same_dims(input: Tensor, other: Tensor) -> None:
    sizes = [list(pattern_of(tensor).sizes) for tensor in (input, other)]
    if input.shape != other.shape or sizes[0] != sizes[1]:
        raise RuntimeError(
            f"expected sparse tensors of one shape and the same sparse dimensions, got {list(input.shape)} with "
            f"{len(sizes[0])} and {list(other.shape)} with {len(sizes[1])}"
        )


@cell("mul")
def _mul(input: Any, other: Any) -> Any:
    if not is_sparse(input):
        input, other = other, input
    if not is_sparse(input):
        return NotImplemented
    if _is_single(other):
        return _on_values("mul", taken_apart, input, other)
    shape = broadcast_shapes(input.shape, other.shape)
    input = broadcast(input, shape)
    if not is_sparse(other):
        pattern, values = taken_apart(input)
        return put_together(pattern, values * elements_at(other[(None,) * (len(shape) - other.ndim)], pattern))
    other = broadcast(other, shape)
    _require_same_dims(input, other)
    (pattern, values), (other_pattern, factors) = merged(input), merged(other)
    if pattern.is_same(other_pattern):
        return put_together(pattern, values * factors)
    found, at = find(other_pattern, pattern.axes(), pattern.count)
    both = pattern.with_axes([axis[found] for axis in pattern.axes()], len(found))
    return put_together(both, values.index_select(0, found) * factors.index_select(0, at))


@cell("mul_")
def _mul_into(input: Tensor, other: Any) -> Any:
    if input.layout is not _core.strided or not is_sparse(other):
        return NotImplemented
    if broadcast_shapes(input.shape, other.shape) != input.shape:
        raise RuntimeError(f"a tensor of shape {list(other.shape)} cannot multiply {list(input.shape)} in place")
    return input.copy_((other * input).to_dense())


@cell("fill")
def _fill(input: Tensor, value: Any) -> Any:
    """As in PyTorch, a compressed tensor fills the places that it stores."""
    if input.layout is sparse_coo or not is_sparse(input) or not _is_single(value):
        return NotImplemented
    return _on_values("fill", merged, input, value)


def _interleaved(first: Tensor, second: Tensor) -> tuple[Tensor, int]:
    """The position of each key of two rising vectors in their union, and its length, without a sort."""
    before = ops.searchsorted(first, second)
    is_new = (ops.cat([first, first.new_full((1,), -1)]).index_select(0, before) != second).long()
    steps = first.new_ones(len(first) + 1).index_add_(0, before, is_new).cumsum(0).sub_(1)
    return ops.cat([steps[:-1], before + is_new.cumsum(0) - is_new]), int(steps[-1])


def _sum_of_sparse(operator: Callable[..., Tensor], input: Tensor, other: Tensor, alpha: Any) -> Tensor:
    first, second = Unmerged.of(input), Unmerged.of(other)
    if first and second and first.pattern is second.pattern and input.shape == other.shape:
        total = operator(first.grad, second.grad, alpha=alpha)
        return definition(input.layout).gradient_of_tensor(input.shape, total, first.pattern)
    _require_same_dims(input, other)
    (pattern, values), (other_pattern, terms) = taken_apart(input), taken_apart(other)
    if pattern.is_same(other_pattern):
        return put_together(pattern, operator(values, terms, alpha=alpha))
    terms = operator(values.new_zeros(1), terms, alpha=alpha)
    values = ops.cat([values.to(terms.dtype), terms])
    if pattern.layout_name == other_pattern.layout_name and not (pattern.count and other_pattern.count):
        return put_together(pattern if pattern.count else other_pattern, values)
    axes = [ops.cat(pair) for pair in zip(pattern.axes(), other_pattern.axes(), strict=True)]
    if pattern.layout_name != other_pattern.layout_name or pattern.merging() or other_pattern.merging():
        return in_layout(input.layout, pattern.sizes, axes, values, pattern)
    places, count = _interleaved(*(each.positions(each.axes(), each.count) for each in (pattern, other_pattern)))
    union = pattern.with_axes([axis.new_empty(count).index_copy_(0, places, axis) for axis in axes], count)
    return put_together(union, added_up(values, places, count))


def _add_into(subtracts: bool, input: Tensor, other: Any, *, alpha: Any) -> Any:
    """A strided tensor changes only at the other's places, so this is how an optimizer applies a sparse gradient."""
    if input.layout is not _core.strided or not is_sparse(other):
        return NotImplemented
    if broadcast_shapes(input.shape, other.shape) != input.shape:
        raise RuntimeError(f"a tensor of shape {list(other.shape)} cannot be added to {list(input.shape)} in place")
    pattern, values = taken_apart(broadcast(other, input.shape))
    terms = (ops.sub if subtracts else ops.add)(input.new_zeros(1), values, alpha=alpha)
    if not _core.can_cast(terms.dtype, input.dtype):
        raise RuntimeError(f"a result of type {terms.dtype} can't be cast to the destination's, {input.dtype}")
    axes, terms = pattern.axes(), terms.to(input.dtype)
    if len(axes) > 1:
        return input.index_put_(tuple(axes), terms, accumulate=True)
    table = input if axes else input.unsqueeze(0)
    table.index_add_(0, flatten_axes(axes, pattern.sizes, pattern.count, terms), terms)
    return input


def _add(subtracts: bool, input: Any, other: Any, *, alpha: Any) -> Any:
    operator = ops.sub if subtracts else ops.add
    if is_sparse(input) and is_sparse(other):
        return _sum_of_sparse(operator, input, other, alpha)
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)) or input.layout is sparse_coo:
        raise RuntimeError("the result would be dense: put a strided tensor first, or call to_dense()")
    if is_sparse(input):
        return operator(input.to_dense(), other, alpha=alpha) if other.shape == input.shape else NotImplemented
    shape, dtype = broadcast_shapes(input.shape, other.shape), _core.result_type(input, other)
    total = input.expand(shape).to(dtype, copy=True, memory_format=_core.contiguous_format)
    return _add_into(subtracts, total, other, alpha=alpha)


for _name in ("add", "sub"):
    cell(_name)(functools.partial(_add, _name == "sub"))
    cell(f"{_name}_")(functools.partial(_add_into, _name == "sub"))


def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """The elements of `input` at the places that the sparse tensor `mask` stores, in its layout."""
    if input.shape != mask.shape:
        raise RuntimeError(f"sparse_mask(): expected a mask of shape {list(input.shape)}, got {list(mask.shape)}")
    pattern = pattern_of(mask)
    result = put_together(pattern, elements_at(input, pattern))
    return unshared(result, input, "SparseMaskBackward0") if is_sparse(input) else named(result, "SparseMaskBackward0")
