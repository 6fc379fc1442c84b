"""The level of a `vmap`: its table of rules, the loop for operators that have none, and random numbers.

A rule gets a call's arguments as the mapped function sees them. `unwrap` and `spread` give what a tensor stands for,
with the batch as its first dimension.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

from rushlight import _core
from rushlight.declare import Tensor, journal, layers, ops, supply
from rushlight.declare.declaration import Declaration
from rushlight.operators.generator import Generator
from rushlight.transforms.levels import (
    BATCH,
    Args,
    Level,
    Rule,
    Rules,
    batch_levels,
    map_tensors,
    own_name,
    tensors_in,
)

_F = TypeVar("_F", bound=Callable[..., Any])


class _Running(threading.local):
    innermost: Batch | None = None
    reads_shared_values = False  # as a composite may, when it checks its arguments


_running = _Running()


class Batch(Level):
    """One call of a mapped function."""

    kind, name, rules = BATCH, "vmap", Rules()

    def __init__(self, size: int, randomness: str = "error") -> None:
        self.size, self.randomness = size, randomness
        self.outer = _running.innermost
        self.warned: set[str] = self.outer.warned if self.outer else set()
        self.first_states: dict[Generator, Tensor] = {}  # of the generators passed to draws that the samples share

    def __enter__(self) -> Batch:
        _running.innermost = self
        # A random draw is this level's business even if it has no batched argument.
        self._was_on = bool(_core.layers_on() & layers.TRANSFORMS)
        layers.switch(layers.TRANSFORMS, True)
        return self

    def __exit__(self, *exception: object) -> None:
        _running.innermost = self.outer
        layers.switch(layers.TRANSFORMS, self._was_on)
        self.close()

    def note(self) -> None:
        journal.note(self.name, batch=self.size)

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Inside the block, random draws are only the outer levels' business."""
        before, _running.innermost = _running.innermost, self.outer
        try:
            yield
        finally:
            _running.innermost = before

    def spread(self, tensor: Tensor) -> Tensor:
        """The whole batch, which repeats a tensor that is not batched."""
        inner = self.unwrap(tensor)
        return tensor.expand(self.size, *tensor.shape) if inner is None else inner

    def aligned(self, value: Any, ndim: int) -> Any:
        """An operand that broadcasts against a batch of tensors of `ndim` dimensions, as it did against one."""
        inner = self.unwrap(value)
        if inner is None:
            return value
        for _ in range(ndim - value.ndim):
            inner = inner.unsqueeze(1)
        return inner

    def batched(self, tensor: Tensor) -> Tensor:
        """The same values, batched at this level whatever later levels they have."""
        if self in batch_levels(tensor):
            return tensor
        return ops.where(self.wrap(ops.ones(self.size, dtype=_core.bool, device=tensor.device)), tensor, tensor)


@supply
def innermost_vmap() -> Batch | None:
    return _running.innermost


class Refusal(RuntimeError):
    """What `vmap` cannot do at once for a whole batch. The core knows it by `vmap_level`."""

    def __init__(self, message: str, level: Any = None) -> None:
        super().__init__(message)
        self.vmap_level = level


class UnbatchedWrite(Refusal):
    """Batched data was to be written into a tensor that all the samples share."""


def _refuse_write(level: Batch, name: str) -> UnbatchedWrite:
    return UnbatchedWrite(
        f"vmap: {name} cannot write a value for each sample in place into a tensor that is not batched. Use an "
        "out-of-place operator, or make the destination from a batched tensor, as with x.new_zeros(...)",
        level,
    )


def refuse_read(tensor: Tensor) -> Refusal:
    return Refusal(
        "vmap: a batched tensor has a value for each sample, so it cannot be read as one: no data-dependent control "
        "flow (`if`, `while`), .item(), .tolist() or .numpy(). Choose between values with `where` instead",
        batch_levels(tensor)[0],
    )


def shared_value(tensor: Tensor) -> Tensor:
    """What a batched tensor is to code that reads it. A composite may, if all the samples agree."""
    whole, count = _core.all_samples(tensor), len(batch_levels(tensor))
    if _running.reads_shared_values and whole.shape[:count].numel():
        first = whole.detach()[(0,) * count]
        if (whole == first).all():
            return first
    raise refuse_read(tensor)


def _refuse_value(level: Batch, name: str) -> Refusal:
    return Refusal(f"vmap: {name} gives a Python value, which cannot differ between samples", level)


def refuse_shape(name: str) -> RuntimeError:
    return RuntimeError(
        f"vmap: the shape of what {name} gives depends on batched values, so it could differ between samples (a "
        "dynamic shape). Keep every element, and choose with `where` or `masked_fill`"
    )


# The loop.


def _warn_once(level: Batch, name: str) -> None:
    if name in level.warned:
        return
    level.warned.add(name)
    depth, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("rushlight."):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(
        f"vmap has no batching rule for {name}, so it loops over the samples: a performance drop", stacklevel=depth
    )


def _sample(level: Batch, args: Args, position: int) -> Args:
    return map_tensors(lambda tensor: tensor._inner[position] if tensor._level is level else tensor, args)


def _samples(level: Batch, args: Args) -> Iterator[Args]:
    """Each sample's arguments. One `unbind` has a cheaper derivative than a subscript for each."""
    parts = {id(tensor): tensor._inner.unbind() for tensor in tensors_in(args) if tensor._level is level}
    for position in range(level.size):
        yield map_tensors(lambda tensor, at=position: parts[id(tensor)][at] if id(tensor) in parts else tensor, args)  # type: ignore[misc]


def _stacked(level: Batch, name: str, column: tuple[Any, ...]) -> Any:
    if all(part is None for part in column):
        return None
    if isinstance(column[0], tuple | list):
        if len(set(map(len, column))) > 1:
            raise refuse_shape(name)
        return tuple(_stacked(level, name, parts) for parts in zip(*column, strict=True))
    if not isinstance(column[0], Tensor):
        raise _refuse_value(level, name)
    if any(part.shape != column[0].shape for part in column):
        raise refuse_shape(name)
    return level.wrap(ops.stack(column))


def _shows_part_of(result: Any, args: Args) -> bool:
    """Whether a result is a view of an argument. Writes to a stack of such results would be lost."""
    views = [each for each in tensors_in((result,)) if each._base is not None]
    return any(_core.shares_memory(view, tensor) for view in views for tensor in tensors_in(args))


def _without_samples(level: Batch, operator: _core.Operator, args: Args) -> Any:
    """The results for an empty batch, shaped as those for a sample of zeros. The sum that makes it keeps the graph."""
    zeros = map_tensors(lambda each: each._inner.sum(0).to(each.dtype) if each._level is level else each, args)
    with level.set_aside():
        one = operator.run(zeros, None, False)
    one = tuple(one) if isinstance(one, tuple | list) else one
    if one is not None and not tensors_in((one,)):
        raise _refuse_value(level, operator.declaration.base_name)
    return map_tensors(lambda each: level.wrap(each.unsqueeze(0)[:0]), one)


def loop(level: Batch, operator: _core.Operator, args: Args, in_place: bool) -> Any:
    """Calls the operator once for each sample."""
    declaration = operator.declaration
    name = declaration.base_name
    for mutated in declaration.mutates:
        if any(tensor._level is not level for tensor in tensors_in((args[declaration.signature().position(mutated)],))):
            raise _refuse_write(level, name)
    if not level.size:
        return args[0] if in_place else _without_samples(level, operator, args)
    if journal.is_open():
        journal.note(f"no batching rule: looped over {level.size} samples")
    writes = in_place or declaration.mutates
    samples = (_sample(level, args, at) for at in range(level.size)) if writes else _samples(level, args)
    with level.set_aside():
        results = [operator.run(sample, None, in_place) for sample in samples]
    if not writes and _shows_part_of(results[0], _sample(level, args, 0)):
        raise RuntimeError(
            f"vmap: {name} would view a different part of each sample, which no one view can. Index with a tensor "
            "of positions instead, as in x[start + arange(length)]"
        )
    result = args[0] if in_place else _stacked(level, name, tuple(results))
    _warn_once(level, name)
    return result


@supply
def rescue_composite(operator: _core.Operator, args: Args, refusal: Refusal) -> Any:
    """Runs a composite of which `vmap` refused a part, since it writes into a buffer of its own or reads values."""
    if any(map(callable, args)):  # what was refused may be in the user's own function
        raise refusal
    level, args = refusal.vmap_level, map_tensors(_core.live_part, args)
    if isinstance(refusal, UnbatchedWrite) and any(level not in batch_levels(tensor) for tensor in tensors_in(args)):
        copies = map_tensors(level.batched, args)
        made = [copy for copy, given in zip(tensors_in(copies), tensors_in(args), strict=True) if copy is not given]
        result = operator.run(copies, None, False)
        if any(not copy.is_inference() and copy._version for copy in made):  # the buffer was an argument after all
            raise refusal
        return result
    if not isinstance(refusal, UnbatchedWrite) and tensors_in(args) and not _running.reads_shared_values:
        _running.reads_shared_values = True
        try:
            result = operator.run(args, None, False)
        finally:
            _running.reads_shared_values = False
        if not tensors_in((result,)):
            raise refusal
        return result
    top = _core.top_level(args) or (level if operator.declaration.signature().draws else None)
    if not isinstance(top, Batch):
        raise refusal
    if operator.declaration.signature().draws:
        _require_randomness(top, operator.declaration.base_name, "different")
    return loop(top, operator, args, False)


# The table.

_MAKERS: dict[str, Callable[[Declaration], Rule]] = {}


class Call(Protocol):
    """The operator, for a rule to call with a value for each parameter."""

    in_place: bool

    def __call__(self, *args: Any) -> Any: ...


def _caller(operator: _core.Operator, in_place: bool) -> Call:
    call: Any = lambda *args: operator.run(args, None, in_place)  # noqa: E731
    call.in_place = in_place
    return call


def _as_rule(body: Callable[..., Any], operator: _core.Operator, wraps: bool, writes: bool) -> Rule:
    """Adds to a rule's body the in-place form, the loop for what it declines, and errors about one sample."""

    call, call_in_place = _caller(operator, False), _caller(operator, True)

    def rule(level: Batch, operator: _core.Operator, args: Args, in_place: bool) -> Any:
        destination = args[0] if in_place and operator.declaration.family != "view" else None
        if destination is not None and destination._level is not level:
            raise _refuse_write(level, f"{operator.declaration.base_name}_")
        try:
            if destination is None:
                result = body(level, call, *args)
            elif writes:
                result = body(level, call_in_place, *args)
            else:
                result = body(level, call, *_with_copy_of(destination, args))
        except (RuntimeError, IndexError) as error:
            if level.size and not isinstance(error, Refusal):
                _raise_for_sample(level, operator, args)
            raise
        if result is NotImplemented:
            return loop(level, operator, args, in_place)
        if destination is None:
            return level.wrap(result) if wraps else result
        return destination if writes else _written(destination, level.wrap(result) if wraps else result)

    return rule


def _with_copy_of(destination: Tensor, args: Args) -> Args:
    """Autograd may save what the result will overwrite."""
    if not any(map(_core.is_differentiated, tensors_in(args))):
        return args
    return map_tensors(lambda tensor: tensor.clone() if _core.shares_memory(tensor, destination) else tensor, args)


def _written(destination: Tensor, result: Tensor) -> Tensor:
    if result.shape != destination.shape:
        raise RuntimeError(
            f"a result of shape {list(result.shape)} does not fit in place into shape {list(destination.shape)}"
        )
    return destination.copy_(result)


def _raise_for_sample(level: Batch, operator: _core.Operator, args: Args) -> None:
    """If the first sample fails alone, that error has the shapes and dimensions that the user knows."""
    try:
        with level.set_aside():
            operator.run(_sample(level, args, 0), None, False)
    except (RuntimeError, IndexError) as error:
        raise error from None


def rule_maker(body: Callable[..., Any], wraps: bool = True, writes: bool = False) -> Callable[[Declaration], Rule]:
    return lambda declaration: _as_rule(body, declaration.operator, wraps, writes)


def batches(names: str, writes: bool = False) -> Callable[[_F], _F]:
    """Registers `rule(level, call, *args)`, which gives the results of the whole batch, or `NotImplemented`.

    `call` is the operator. If the rule `writes`, it passes on a view of its first argument, so `call` may be in place.
    """

    def register(body: _F) -> _F:
        _MAKERS.update(dict.fromkeys(names.split(), rule_maker(body, True, writes)))
        return body

    return register


def restates(names: str) -> Callable[[_F], _F]:
    """As `batches`, for a rule that gives one sample's results in other operators, which have rules of their own."""

    def register(body: _F) -> _F:
        _MAKERS.update(dict.fromkeys(names.split(), rule_maker(body, False)))
        return body

    return register


def batches_by_signature(names: str) -> Callable[[_F], _F]:
    """Registers a function that makes a rule from the declaration. A name in brackets stands for a whole family."""

    def register(maker: _F) -> _F:
        _MAKERS.update(dict.fromkeys(names.split(), maker))
        return maker

    return register


def _make_rule(declaration: Declaration) -> Rule:
    name = own_name(declaration)
    maker = _MAKERS.get(name) or _MAKERS.get(f"{name.partition('_')[0]}_*") or _MAKERS.get(f"[{declaration.family}]")
    if declaration.signature().draws:
        return _drawing(declaration, maker or (_MAKERS["[draw]"] if name else None))
    if maker is None and (parts := declaration.decomposition):
        maker = rule_maker(lambda level, call, *args: _decomposed(declaration, parts, args), wraps=False)
    return maker(declaration) if maker else loop


def _decomposed(declaration: Declaration, parts: Callable[..., Any], args: Args) -> Any:
    signature = declaration.signature()
    count = signature.positional_count
    return parts(
        *args[:count], **{p.name: arg for p, arg in zip(signature.parameters[count:], args[count:], strict=True)}
    )


Batch.rules.make = _make_rule


# Random numbers.


def _require_randomness(level: Batch, name: str, *allowed: str) -> None:
    if level.randomness == "error":
        raise RuntimeError(
            f"vmap: {name} is a random operation, so say whether the samples share its numbers: pass "
            "randomness='same' or randomness='different' to vmap"
        )
    if level.randomness not in allowed:
        raise RuntimeError(f"vmap: {name} draws by batched values, so it cannot have randomness='same'")


def _drawing(declaration: Declaration, maker: Callable[[Declaration], Rule] | None) -> Rule:
    each_its_own = maker(declaration) if maker else loop
    name, fills = declaration.base_name, "inplace" in declaration.forms

    def rule(level: Batch, operator: _core.Operator, args: Args, in_place: bool) -> Any:
        parameters = tensors_in(args[1:] if fills else args)  # a fill takes only the shape of its first argument
        shared = not any(tensor._level is level for tensor in parameters)
        _require_randomness(level, name, "different", "same" if shared else "")
        with level.set_aside():
            if level.randomness == "different":
                if in_place and args[0]._level is not level:
                    raise _refuse_write(level, f"{name}_ with randomness='different'")
                return each_its_own(level, operator, args, in_place)
            for arg in args:
                if isinstance(arg, Generator) and arg not in level.first_states:
                    level.first_states[arg] = arg.get_state()
            if not (fills and isinstance(args[0], Tensor) and args[0]._level is level):
                return operator.run(args, None, in_place)
            drawn = operator.run((args[0]._inner.new_empty(args[0].shape), *args[1:]), None, True)
        return args[0].copy_(drawn) if in_place else drawn

    return rule
