"""Batching rules for formulas, views, factories, random draws, and the operators that copy or rearrange."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare import Ints, Tensor, Tensors, ops, wrap_dim
from rushlight.declare.declaration import Declaration
from rushlight.transforms.batching import Batch, Call, batches, batches_by_signature, rule_maker
from rushlight.transforms.levels import Args, Rule, map_tensors, results_in, tensors_in

# Element by element.


def _promoted_as_samples(args: Args, operands: list[int]) -> Args:
    """A tensor without dimensions yields in type promotion, but the batch of it would not. So it is converted first."""
    tensors = [args[i] for i in operands if isinstance(args[i], Tensor)]
    if len({tensor.dtype for tensor in tensors}) < 2:
        return args
    ranks = [[tensor.dtype for tensor in tensors if bool(tensor.ndim) == rank] for rank in (False, True)]
    lone, *others = (functools.reduce(_core.promote_types, dtypes) for dtypes in ranks if dtypes)
    common = _core.result_type(ops.empty((), dtype=lone), ops.empty(0, dtype=others[0])) if others else lone
    return tuple(
        arg.to(common) if i in operands and isinstance(arg, Tensor) and not arg.ndim else arg
        for i, arg in enumerate(args)
    )


def _require_fit(destination: Tensor, ndim: int) -> None:
    if ndim > destination.ndim:
        raise RuntimeError(f"a result of {ndim} dimensions does not fit in place into shape {list(destination.shape)}")


@batches_by_signature("[pointwise] special_* igamma igammac higher_polygamma gcd lcm nextafter")
def _pointwise(declaration: Declaration) -> Rule:
    """The core passes a formula's call on by itself if the operands line up already."""
    parameters = declaration.signature().parameters
    tensors = [i for i, parameter in enumerate(parameters) if parameter.holds_tensors]
    operands = [i for i in tensors if parameters[i].kind_name != "Mask" and declaration.promote != "first"]

    def body(level: Batch, call: Call, *args: Any) -> Any:
        ndim, has_lone = 0, False
        for i in tensors:
            if isinstance(arg := args[i], Tensor):
                ndim = max(ndim, arg.ndim)
                has_lone = has_lone or (not arg.ndim and arg._level is level)
        if call.in_place:
            _require_fit(args[0], ndim)
            if has_lone:
                args = (args[0], *_promoted_as_samples(args, operands)[1:])
        elif has_lone:
            args = _promoted_as_samples(args, operands)
        return call(*[level.aligned(arg, ndim) for arg in args])

    return rule_maker(body, writes=True)(declaration)


@batches("copy fill.tensor", writes=True)
def _copy(level: Batch, call: Call, input: Tensor, source: Any, *rest: Any) -> Any:
    if isinstance(source, Tensor) and source.ndim > (input.ndim if rest else 0):
        return NotImplemented
    if rest:
        return call(level.spread(input), level.aligned(source, input.ndim), *rest)
    copy = ops.copy_ if call.in_place else ops.copy
    return copy(level.spread(input), level.aligned(source, input.ndim))


@batches("alias detach conj_view neg_view view_as_real fill zero", writes=True)
def _each_element(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
    return call(input._inner, *rest)


@batches("clone to_copy empty_like zeros_like ones_like full_like")
def _in_format(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
    """A memory format concerns the dimensions of one sample."""
    layout = next((arg for arg in rest if arg is _core.channels_last or arg is _core.channels_last_3d), None)
    if layout is None:
        return call(input._inner, *rest)
    _core.strides_in_format(input.shape, layout)  # refuses the wrong number of dimensions
    plain = [_core.contiguous_format if arg is layout else arg for arg in rest]
    return call(input._inner.movedim(2, -1), *plain).movedim(-1, 2)


@batches("new_empty new_zeros new_ones new_full")
def _new(level: Batch, call: Call, input: Tensor, size: Ints, *rest: Any) -> Any:
    return call(input._inner, (level.size, *size), *rest)


@batches("rand randn")
def _draw_of_size(level: Batch, call: Call, size: Ints, *rest: Any) -> Any:
    return call((level.size, *size), *rest)


@batches("randint.between randint.below")
def _draw_integers(level: Batch, call: Call, *args: Any) -> Any:
    if not any(isinstance(arg, tuple | list) for arg in args):
        return NotImplemented
    return call(*[(level.size, *arg) if isinstance(arg, tuple | list) else arg for arg in args])


@batches("randperm")
def _draw_permutations(level: Batch, call: Call, *args: Any) -> Any:
    return ops.stack([call(*args) for _ in range(level.size)]) if level.size else NotImplemented


@batches("multinomial")
def _draw_classes(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
    if input.ndim not in (1, 2):
        return NotImplemented
    rows = level.spread(input)
    return call(rows.flatten(0, -2), *rest).unflatten(0, rows.shape[:-1])


@batches("[draw]", writes=True)
def _draw_each(level: Batch, call: Call, *args: Any) -> Any:
    if not (tensors := tensors_in(args)):
        return NotImplemented
    ndim = max(tensor.ndim for tensor in tensors)
    if call.in_place:
        _require_fit(args[0], ndim)
    return call(*map_tensors(lambda tensor: level.aligned(level.wrap(level.spread(tensor)), ndim), args))


# Along given dimensions, or the last ones.

_DIMS = {"dim", "dims", "dim0", "dim1", "dim2", "dimension", "axis0", "axis1"}


def shifted(dims: Any, ndim: int) -> Any:
    """A dimension of one sample, or a tuple of them, as that of the batch."""
    return tuple([wrap_dim(dim, ndim) + 1 for dim in dims]) if isinstance(dims, tuple) else wrap_dim(dims, ndim) + 1


def as_vectors(level: Batch, call: Call, args: Args, moved: Args) -> Any:
    """Makes a call in which some tensors have no dimension to work along, by giving them one for the while."""
    model = call(*map_tensors(lambda tensor: ops.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device), args))
    result = call(*map_tensors(lambda tensor: tensor if tensor.ndim > 1 else tensor.unsqueeze(1), moved))
    pairs = zip(results_in(result), results_in(model), strict=True)
    results = tuple(whole.reshape(level.size, *one.shape) for whole, one in pairs)
    return results if isinstance(model, tuple) else results[0]


@batches_by_signature(
    "transpose swapdims swapaxes select slice unfold diagonal split_with_sizes unbind flip max.dim min.dim cummax "
    "cummin cumsum cumsum_from_end linked_sum cumprod logcumsumexp softmax log_softmax softmax_backward sort argsort "
    "topk kthvalue median.dim nanmedian.dim mode dft real_dft real_inverse_dft gather scatter scatter.value "
    "scatter_add scatter_reduce"
)
def _along(declaration: Declaration) -> Rule:
    parameters = declaration.signature().parameters
    dims = [i for i, parameter in enumerate(parameters) if parameter.name in _DIMS]
    tensors = [i for i, parameter in enumerate(parameters) if parameter.holds_tensors]

    def body(level: Batch, call: Call, *args: Any) -> Any:
        moved, ndim, lone = list(args), args[0].ndim, False
        for i in dims:
            moved[i] = shifted(args[i], ndim)
        for i in tensors:
            moved[i] = level.spread(args[i])
            lone = lone or not args[i].ndim
        return as_vectors(level, call, args, tuple(moved)) if lone else call(*moved)

    return rule_maker(body, writes=True)(declaration)


def _on_last(count: Callable[..., int]) -> Callable[..., Any]:
    """The rule of an operator that works on the last `count(*args)` dimensions, whatever comes before."""

    def body(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
        return call(input._inner, *rest) if input.ndim >= count(*rest) else NotImplemented

    return body


batches("tril triu", writes=True)(_on_last(lambda diagonal: 2))
batches("view_as_complex")(_on_last(lambda: 1))
batches("constant_pad_nd repeating_pad")(_on_last(lambda pad, _: len(pad) // 2))
batches("window_sums window_maxima window_maxima_alone")(_on_last(lambda *_: 0))


# Views.


@batches("view.dtype")
def _view_dtype(level: Batch, call: Call, input: Tensor, dtype: Any) -> Any:
    return call(input._inner, dtype) if input.ndim or dtype.itemsize == input.element_size() else NotImplemented


@batches("view")
def _view(level: Batch, call: Call, input: Tensor, size: Ints) -> Any:
    if not level.size:  # an empty batch would fit any size, and leave -1 open
        size = ops.empty(input.shape, device="meta").view(size).shape
    return call(input._inner, (level.size, *size))


@batches("t")
def _t(level: Batch, call: Call, input: Tensor) -> Any:
    if input.ndim > 2:
        return NotImplemented
    return input._inner.transpose(1, 2) if input.ndim == 2 else ops.alias(input._inner)


@batches("permute")
def _permute(level: Batch, call: Call, input: Tensor, dims: Ints) -> Any:
    return call(input._inner, (0, *shifted(dims, input.ndim)))


@batches("unsqueeze")
def _unsqueeze(level: Batch, call: Call, input: Tensor, dim: int) -> Any:
    return call(input._inner, shifted(dim, input.ndim + 1))


@batches("squeeze")
def _squeeze(level: Batch, call: Call, input: Tensor, dim: Ints | None) -> Any:
    dims = tuple(range(1, input.ndim + 1)) if dim is None else shifted(dim, input.ndim)
    return call(input._inner, dims if input.ndim else ())


@batches("expand")
def _expand(level: Batch, call: Call, input: Tensor, size: Ints) -> Any:
    if -1 in size[: max(len(size) - input.ndim, 0)]:
        return NotImplemented
    return call(level.aligned(input, len(size)), (level.size, *size))


@batches("as_strided")
def _as_strided(level: Batch, call: Call, input: Tensor, size: Ints, stride: Ints, offset: int | None) -> Any:
    """Every sample gets the window that the arguments give the first."""
    inner = input._inner
    return inner.as_strided((level.size, *size), (inner.stride(0), *stride), offset)


@batches("[view]")
def _any_view(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
    """Shows every sample through the window that the view opens on the first."""
    first = call(input._inner[0], *rest)
    if any(view.dtype is not input.dtype or view.is_conj() != input.is_conj() for view in results_in(first)):
        raise NotImplementedError("vmap has no batching rule for a view that changes what the elements are")
    return map_tensors(
        lambda view: _as_strided(level, call, input, view.shape, view.stride(), view.storage_offset()), first
    )


# Joining and rearranging.


@batches("cat")
def _cat(level: Batch, call: Call, tensors: Tensors, dim: int) -> Any:
    parts = [part for part in tensors if part.shape != (0,)]  # which `cat` passes over, but for their dtypes
    if not parts:
        return call([level.spread(part) for part in tensors], 1)
    if not parts[0].ndim:
        return NotImplemented
    passed = [ops.empty(0, dtype=part.dtype, device=part.device) for part in tensors if part.shape == (0,)]
    return call([*map(level.spread, parts), *passed], shifted(dim, parts[0].ndim))


@batches("stack")
def _stack(level: Batch, call: Call, tensors: Tensors, dim: int) -> Any:
    return call([level.spread(part) for part in tensors], shifted(dim, tensors[0].ndim + 1))


@batches("repeat")
def _repeat(level: Batch, call: Call, input: Tensor, repeats: Ints) -> Any:
    return call(level.aligned(input, len(repeats)), (1, *repeats))


@batches("roll")
def _roll(level: Batch, call: Call, input: Tensor, shifts: Ints, dims: Ints) -> Any:
    if dims:
        return call(input._inner, shifts, shifted(dims, input.ndim)) if input.ndim else NotImplemented
    return call(input._inner.reshape(level.size, input.numel()), shifts, (1,)).view(level.size, *input.shape)


@batches("diag_embed")
def _diag_embed(level: Batch, call: Call, input: Tensor, offset: int, dim1: int, dim2: int) -> Any:
    return call(input._inner, offset, *shifted((dim1, dim2), input.ndim + 1)) if input.ndim else NotImplemented


def _with_optional_batch(plain_ndim: int) -> Callable[..., Any]:
    """The rule of an operator whose input has `plain_ndim` dimensions, or a batch before those."""

    def body(level: Batch, call: Call, input: Tensor, *rest: Any) -> Any:
        if input.ndim != plain_ndim + 1:
            return call(input._inner, *rest) if input.ndim == plain_ndim else NotImplemented
        return call(input._inner.flatten(0, 1), *rest).unflatten(0, input._inner.shape[:2])

    return body


batches("functional_unfold")(_with_optional_batch(3))
batches("fold")(_with_optional_batch(2))
