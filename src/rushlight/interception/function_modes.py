"""`__torch_function__`: modes and arguments that take over a public call, as it was written and before any check."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, layers, ops, supply
from rushlight.declare.published import top
from rushlight.interception.modes import Mode, ModeStack, first_answer, overriders


class TorchFunctionMode(Mode):
    """Subclass this to see every public call made inside a `with` block, factories included."""

    _stack = ModeStack(layers.FUNCTION_MODES)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError("a TorchFunctionMode must define __torch_function__")


class DisableTorchFunctionSubclass(layers.Off):
    """Inside the block, arguments' `__torch_function__` is not called."""

    def __init__(self) -> None:
        super().__init__(layers.OVERRIDES)


class DisableTorchFunction(layers.Off):
    """Inside the block, neither modes' nor arguments' `__torch_function__` is called."""

    def __init__(self) -> None:
        super().__init__(layers.FUNCTION_MODES | layers.OVERRIDES)


def disabled_torch_function(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """As a subclass's `__torch_function__`: operators treat it as a plain tensor, and return plain ones."""
    with DisableTorchFunctionSubclass():
        return func(*args, **(kwargs or {}))


def overrides_functions(kind: type) -> bool:
    hook = getattr(kind, "__torch_function__", disabled_torch_function)
    return kind is not Tensor and hook is not disabled_torch_function


def _modes_are_on() -> bool:
    return bool(_core.layers_on() & ~_core.layers_off() & layers.FUNCTION_MODES)


def _asked(values: Iterable[Any]) -> list[Any]:
    return [] if _core.layers_off() & layers.OVERRIDES else overriders(values, overrides_functions)


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a call with these arguments would be taken over, by one of them or by a mode."""
    return _modes_are_on() or bool(_asked(relevant_args))


def handle_torch_function(public_api: Any, relevant_args: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    """Offers a call of a function written in Python to the modes, and to the overrides among `relevant_args`."""
    stack = TorchFunctionMode._stack if _modes_are_on() else None
    return first_answer("__torch_function__", stack, _asked(relevant_args), public_api, args, kwargs)


@supply
def run_overrides(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The boundary calls this. Python's operators arrive as members of `ops`, and are shown as the public forms."""
    if getattr(function, "__module__", None) == ops.__name__:
        method = getattr(Tensor, function.__name__, None) if args and isinstance(args[0], Tensor) else None
        function = method if isinstance(method, _core.Method) else getattr(top, function.__name__, function)
    function = getattr(function, "_shown_as", function)
    return handle_torch_function(function, (*args, *kwargs.values()), *args, **kwargs)
