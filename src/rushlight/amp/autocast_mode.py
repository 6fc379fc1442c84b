"""Autocast: the layer that converts the arguments of each operator that declares a policy.

`docs/operators.md` lists the policies.
"""

from __future__ import annotations

import functools
import warnings
import weakref
from _thread import _local
from collections.abc import Callable
from typing import Any

from rushlight import _core, cuda
from rushlight.autograd.grad_mode import Mode
from rushlight.declare import DType, Tensor, layers
from rushlight.declare.declaration import Declaration
from rushlight.interception.schemas import signature_of

_LOWER = (_core.bfloat16, _core.float16)
_CASTABLE = (*_LOWER, _core.float32)


class _State(_local):
    def __init__(self) -> None:
        self.enabled: set[str] = set()
        self.dtypes: dict[str, DType] = {"cpu": _core.bfloat16}
        self.depth, self.cache_enabled = 0, True
        self.cache: dict[int, tuple[Tensor, Any, Tensor]] = {}


_state = _State()


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast can be turned on for that type of device."""
    return _core.device(device_type) is not _core.meta


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on, on this thread, for that type of device."""
    return device_type in _state.enabled and bool(_core.layers_on() & layers.AUTOCAST)


def set_autocast_enabled(device_type: str, enabled: bool) -> None:
    """Turns autocast on or off, on this thread, for that type of device."""
    _state.enabled = _state.enabled | {device_type} if enabled else _state.enabled - {device_type}
    layers.switch(layers.AUTOCAST, bool(_state.enabled))


def get_autocast_dtype(device_type: str) -> DType:
    """The lower precision for that type of device."""
    return _state.dtypes.get(device_type, _core.float16)


def set_autocast_dtype(device_type: str, dtype: DType) -> None:
    """Sets the lower precision for that type of device."""
    _state.dtypes[device_type] = dtype


def is_autocast_cache_enabled() -> bool:
    """Whether a weight is converted only once in each outermost block."""
    return _state.cache_enabled


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Sets whether a weight is converted only once in each outermost block."""
    _state.cache_enabled = enabled


def clear_autocast_cache() -> None:
    """Forgets the converted weights."""
    _state.cache.clear()


class autocast(Mode):
    """Inside the block, or the decorated function, products run in `dtype` and delicate operators in float32."""

    def __init__(
        self, device_type: str, dtype: DType | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast(): expected the name of a type of device, got {type(device_type).__name__}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast(): there is none for the device type {device_type!r}")
        self.device, self.fast_dtype = device_type, dtype or get_autocast_dtype(device_type)
        self._enabled = False
        if enabled and device_type == "cuda" and not cuda.is_available():
            warnings.warn('autocast is off, as there is no CUDA device; pass "cpu" to use it', stacklevel=2)
        elif enabled and self.fast_dtype not in _LOWER:
            warnings.warn(f"autocast is off: its dtype must be bfloat16 or float16, got {dtype}", stacklevel=2)
        else:
            self._enabled = enabled
        self._cache_enabled = _state.cache_enabled if cache_enabled is None else cache_enabled
        self._outer: tuple[Any, ...] = ()  # the settings before each block, since one object may serve nested ones

    def __enter__(self) -> Any:
        self._outer += ((_state.enabled, _core.layers_on(), get_autocast_dtype(self.device), _state.cache_enabled),)
        set_autocast_enabled(self.device, self._enabled)
        _state.dtypes[self.device], _state.cache_enabled = self.fast_dtype, self._cache_enabled
        _state.depth += 1
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        _state.enabled, layers_on, _state.dtypes[self.device], _state.cache_enabled = self._outer[-1]
        self._outer = self._outer[:-1]
        layers.switch(layers.AUTOCAST, bool(layers_on & layers.AUTOCAST))
        _state.depth -= 1
        if not _state.depth:
            clear_autocast_cache()


def current_settings() -> list[autocast]:
    """Blocks that bring back this thread's present settings, as a recomputation needs."""
    return [autocast(device, get_autocast_dtype(device)) for device in _state.enabled if is_autocast_enabled(device)]


def _is_castable(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _CASTABLE and value.device.name in _state.enabled


def _cast(value: Any, dtype: DType | None) -> Any:
    """Converts the tensors in an argument to `dtype`, or else to their devices' lower precision."""
    if type(value) in (tuple, list):
        return type(value)(_cast(item, dtype) for item in value)
    if type(value) is dict:
        return {name: _cast(item, dtype) for name, item in value.items()}
    if not _is_castable(value):
        return value
    is_weight = value.requires_grad and value.is_leaf and value.dtype is _core.float32 and value._level is None
    if dtype or not (_state.cache_enabled and is_weight):
        return value.to(dtype or get_autocast_dtype(value.device.name))
    # A conversion is stale once the weight is updated, and one made without a graph would stop its gradient.
    lower = get_autocast_dtype(value.device.name)
    memory = weakref.ref(value.untyped_storage()), value.storage_offset()  # `data_ptr()` would stop its fusion
    stamp = lower, value.is_inference() or value._version, memory, _core.is_grad_enabled()
    known = _state.cache.get(id(value))
    if known is None or known[1] != stamp:
        known = _state.cache[id(value)] = value, stamp, value.to(lower)
    return known[2]


def _policy_for(declaration: Declaration, args: tuple[Any, ...]) -> str:
    """Which of "lower", "float32" and "keep" holds for one call."""
    policy = declaration.autocast or "keep"
    if declaration.autocast_cuda and "cuda" in _state.enabled and any(getattr(each, "is_cuda", False) for each in args):
        policy = declaration.autocast_cuda
    if callable(policy):
        wanted = policy.__code__.co_varnames[: policy.__code__.co_argcount]
        policy = policy(*(args[signature_of(declaration).position(name)] for name in wanted))
    if policy != "widest":
        return policy
    flat = (item for value in args for item in (value if isinstance(value, tuple) else (value,)))
    return "float32" if any(_is_castable(item) and item.dtype is _core.float32 for item in flat) else "keep"


def _autocast_layer(operator: _core.Operator, args: tuple[Any, ...], destination: Any, in_place: bool) -> Any:
    # A call that says where its result goes, or what dtype it has, is left alone.
    if destination is None and not any(isinstance(value, DType) for value in args):
        policy = _policy_for(operator.declaration, args)
        if policy != "keep":
            args = _cast(args, {"lower": None, "float32": _core.float32}[policy])
    return operator.run(args, destination, in_place)


_core.set_layer_handler(layers.AUTOCAST, _autocast_layer)


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None) -> Any:
    """Decorates a `Function`'s forward. Under autocast, `cast_inputs` converts its arguments and turns autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        ctx._autocast = autocast(device_type, enabled=enabled and cast_inputs is None)
        if enabled and cast_inputs is not None:
            args, kwargs = _cast((args, kwargs), cast_inputs)
        with ctx._autocast.clone():
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates a `Function`'s backward, so that it runs with the autocast settings that its forward had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        if ctx._autocast.device != device_type:
            raise RuntimeError(f"custom_bwd is for {device_type!r}, but custom_fwd was for {ctx._autocast.device!r}")
        with ctx._autocast.clone():
            return bwd(ctx, *grads)

    return backward
