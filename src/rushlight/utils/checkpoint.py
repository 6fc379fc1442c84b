"""Trading time for memory: run a function without keeping its intermediate tensors, and again during backward."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import rushlight
from rushlight import Tensor, _core
from rushlight.amp.autocast_mode import current_settings
from rushlight.autograd import Function, backward
from rushlight.autograd.graph import saved_tensors_hooks
from rushlight.operators.generator import default_generators
from rushlight.tensors.devices import backend_of
from rushlight.utils._pytree import tree_leaves

_stops_early: ContextVar[bool | None] = ContextVar("stops_early", default=None)


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not do what the first did."""


class _Replay:
    """Runs a function again, with gradients on and with the first run's random numbers and autocast."""

    def __init__(self, function: Callable[..., Any], preserve_rng_state: bool) -> None:
        self.function = function
        generators = default_generators() if preserve_rng_state else []
        self.rng_states = [(generator, generator.get_state()) for generator in generators]
        self.autocasts = current_settings()

    def __call__(self, *args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            random_stream = rushlight.random.fork_rng(enabled=bool(self.rng_states))
            for context in (random_stream, rushlight.enable_grad(), *(block.clone() for block in self.autocasts)):
                stack.enter_context(context)
            for generator, state in self.rng_states:
                generator.set_state(state)
            return self.function(*args)


def _with_tensors(args: Sequence[Any], tensors: Sequence[Tensor | None]) -> list[Any]:
    return [arg if tensor is None else tensor for arg, tensor in zip(args, tensors, strict=True)]


def _keep_arguments(ctx: Any, args: Sequence[Any]) -> None:
    ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
    ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The indices of the accelerators that the tensors lie on, and their generators' states."""
    devices = {leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor)}
    used = [each for each in default_generators() if each.device.index is not None and each.device in devices]
    return [each.device.index or 0 for each in used], [each.get_state() for each in used]


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restores what `get_device_states` gave, for CUDA unless `device_type` names another kind."""
    for index, state in zip(devices, states, strict=True):
        backend_of(device_type or "cuda").default_generators()[index].set_state(state)


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The same values, with each tensor a new leaf."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


class CheckpointFunction(Function):
    """The re-entrant mode: one node, whose backward runs the function and a whole backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        if not any(ctx.needs_input_grad):
            warnings.warn("no input of the checkpoint requires grad, so no gradient will flow through it", stacklevel=4)
        ctx.replay = _Replay(function, preserve_rng_state)
        _keep_arguments(ctx, args)
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if not _core.pass_fills_every_leaf():
            raise RuntimeError(
                "checkpoint with use_reentrant=True cannot be used with grad(), or with backward(inputs=...), "
                "since it fills the .grad of every leaf; pass use_reentrant=False"
            )
        inputs = detach_variable(tuple(_with_tensors(ctx.others, ctx.saved_tensors)))
        outputs = ctx.replay(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        pairs = [(y, g) for y, g in zip(outputs, grads, strict=True) if isinstance(y, Tensor) and y.requires_grad]
        if not pairs:
            raise RuntimeError("no output of the checkpointed function requires grad, so the checkpoint is not needed")
        backward([output for output, _ in pairs], [grad for _, grad in pairs])
        return None, None, *(x.grad if isinstance(x, Tensor) else None for x in inputs)


class _Arguments(Function):
    """Saves a region's arguments as any node would, so that an enclosing checkpoint can drop them in turn."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, *args: Any) -> Tensor:
        _keep_arguments(ctx, args)
        return anchor.new_empty(0)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> None:
        """The result is never used, so it needs no tangent."""


class _Placeholder:
    """Stands for one tensor that a region's first run would have saved."""

    def __init__(self, tensor: Tensor) -> None:
        self.description = _describe(tensor)
        self.tensor: Tensor | None = None
        self.version = 0


class _AllRecomputed(BaseException):
    """Ends a second run early. A user's `except Exception` must not catch it."""


def _describe(tensor: Tensor) -> str:
    return f"{tensor.dtype} of shape {list(tensor.shape)} on {tensor.device}"


class _Region:
    """The other mode: the graph is recorded, but each saved tensor is a placeholder until backward needs one."""

    def __init__(self, replay: _Replay, args: tuple[Any, ...], context: Any, checks: bool, stops_early: bool) -> None:
        self.replay, self.context, self.checks, self.stops_early = replay, context, checks, stops_early
        self.arguments: Any = _Arguments.apply(rushlight.empty(0, requires_grad=True), *args).grad_fn
        self.placeholders: list[weakref.ref[_Placeholder]] = []  # so that a tensor goes when its node is done

    def pack(self, tensor: Tensor) -> _Placeholder:
        placeholder = _Placeholder(tensor)
        self.placeholders.append(weakref.ref(placeholder))
        return placeholder

    def unpack(self, placeholder: _Placeholder) -> Tensor:
        while (tensor := placeholder.tensor) is None:
            self.recompute()
        placeholder.tensor = None
        if tensor._version != placeholder.version:
            raise RuntimeError("a tensor that the gradient needs has been modified by an inplace operation")
        return tensor

    def recompute(self) -> None:
        waiting = self.placeholders[::-1]

        def fill(tensor: Tensor) -> Tensor:
            if not waiting:
                raise CheckpointError("the checkpointed function saved more tensors when it ran again")
            kept = tensor.detach()
            if placeholder := waiting.pop()():
                if self.checks and _describe(tensor) != placeholder.description:
                    raise CheckpointError(f"a saved {placeholder.description} was recomputed as {_describe(tensor)}")
                placeholder.tensor, placeholder.version = kept, kept._version
            if self.stops_early and not waiting:
                raise _AllRecomputed
            return kept

        args = _with_tensors(self.arguments.others, self.arguments.saved_tensors)
        with contextlib.suppress(_AllRecomputed), self.context, saved_tensors_hooks(fill, lambda kept: kept):
            self.replay(*args)
        if waiting:  # then those that were filled may hold the wrong ones
            raise CheckpointError("the checkpointed function saved fewer tensors when it ran again")


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Overrides `early_stop` for the checkpoints made inside the block."""
    token = _stops_early.set(enable)
    try:
        yield
    finally:
        _stops_early.reset(token)


def noop_context_fn() -> tuple[Any, Any]:
    """Contexts for the first and the second run that do nothing."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Any, Any]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments; backward runs it again for whatever else it needs.

    `use_reentrant=False` is the more general mode, and the only one that takes `kwargs`, `context_fn` (which returns a
    context for each run) and `early_stop` (the second run ends at the last tensor needed).
    """
    if debug:
        raise NotImplementedError("checkpoint(): debug=True is not available")
    if use_reentrant is None:
        warnings.warn("checkpoint(): pass use_reentrant; False is recommended, and True is assumed", stacklevel=2)
    if use_reentrant or use_reentrant is None:
        if kwargs or context_fn is not noop_context_fn:
            raise ValueError(f"checkpoint(): {[*kwargs] or 'context_fn'} can be passed only with use_reentrant=False")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint(): determinism_check must be 'default' or 'none', got {determinism_check!r}")
    first, second = context_fn()
    if not rushlight.is_grad_enabled():
        with first:
            return function(*args, **kwargs)
    override = _stops_early.get()
    replay = _Replay(functools.partial(function, **kwargs), preserve_rng_state)
    region = _Region(replay, args, second, determinism_check == "default", early_stop if override is None else override)
    with saved_tensors_hooks(region.pack, region.unpack), first:
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, *, preserve_rng_state: bool = True
) -> Any:
    """Runs a sequence of modules or functions in `segments` pieces, with all but the last checkpointed."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential(): expected 1 to {len(steps)} segments, got {segments}")
    length = len(steps) // segments

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    for start in range(0, length * (segments - 1), length):
        piece = functools.partial(run, start, start + length)
        input = checkpoint(piece, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return run(length * (segments - 1), len(steps), input)
