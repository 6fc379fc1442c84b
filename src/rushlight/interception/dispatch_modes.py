"""`__torch_dispatch__`: modes and wrapper tensors that take over primitives, below autograd and in backward too."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, layers, ops
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_OUT
from rushlight.interception import namespaces
from rushlight.interception.modes import Mode, ModeStack, first_answer, overriders
from rushlight.interception.restating import RESTATED
from rushlight.interception.schemas import signature_of

_ABOVE = layers.FUNCTION_MODES | layers.OVERRIDES | layers.AUTOCAST | layers.TRANSFORMS | layers.AUTOGRAD


class TorchDispatchMode(Mode):
    """Subclass this to see every primitive that runs inside a `with` block, as a member of `ops`."""

    _stack = ModeStack(layers.OBSERVERS)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError("a TorchDispatchMode must define __torch_dispatch__")


class DisableTorchDispatch(layers.Off):
    """Inside the block, neither modes' nor tensors' `__torch_dispatch__` is called."""

    def __init__(self) -> None:
        super().__init__(layers.OBSERVERS)


@contextlib.contextmanager
def modes_set_aside() -> Iterator[None]:
    """Inside the block, the dispatch modes that were entered before it see nothing. Wrappers still work."""
    stack = TorchDispatchMode._stack
    aside = [stack.pop() for _ in range(len(stack.modes))]
    try:
        yield
    finally:
        for mode in reversed(aside):
            stack.push(mode)


def _overrides_dispatch(kind: type) -> bool:
    return issubclass(kind, Tensor) and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


def _as_schema_call(declaration: Declaration, values: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments as PyTorch's schemas show them: sequences are lists, and trailing defaults are left out."""
    if declaration.aten_call:
        args, kwargs = declaration.aten_call(*values)
        return tuple(list(value) if isinstance(value, tuple) else value for value in args), kwargs
    signature = signature_of(declaration)
    given = [
        (parameter, list(value) if isinstance(value, tuple) else value, value is not parameter.default)
        for parameter, value in zip(signature.parameters, values, strict=True)
    ]
    positional, named = given[: signature.positional_count], given[signature.positional_count :]
    while positional and not positional[-1][2]:
        positional.pop()
    kwargs = {p.name: value for p, value, is_given in named if is_given and p.name != "requires_grad"}
    return tuple(value for _, value, _ in positional), kwargs


def _offer(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    stack = TorchDispatchMode._stack if TorchDispatchMode._stack.modes else None
    asked = overriders((*args, *kwargs.values()), _overrides_dispatch)
    # This layer stays on for the handler's own calls, which may involve other wrappers or outer modes.
    with layers.Off(_ABOVE, except_for=layers.OBSERVERS):
        return first_answer("__torch_dispatch__", stack, asked, func, args, kwargs)


def _offer_as(name: str, *args: Any) -> Any:
    return _offer(getattr(namespaces.ops.aten, name).default, args, {})


def _observers_layer(operator: _core.Operator, values: tuple[Any, ...], destination: Any, in_place: bool) -> Any:
    if destination is None and operator in RESTATED:
        with layers.Off(_ABOVE, except_for=layers.OBSERVERS):
            if (restated := RESTATED[operator](_offer_as, *values)) is not None:
                return restated
    declaration = operator.declaration
    args, kwargs = _as_schema_call(declaration, values)
    form = IN_PLACE if in_place else PLAIN if destination is None else WITH_OUT
    if form == WITH_OUT:
        kwargs["out"] = destination
    version = destination._version if isinstance(destination, Tensor) and not destination.is_inference() else None
    result = _offer(namespaces.overload_for(declaration, values, form), args, kwargs)
    if destination is not None:
        if version is not None and destination._version == version:  # a wrapper wrote to what it holds instead
            _core.count_write(destination)
        return destination
    result = tuple(result) if isinstance(result, list | tuple) else result
    if declaration.family == "view" and _overrides_dispatch(type(values[0])):
        for view in result if isinstance(result, tuple) else (result,):
            if type(view) is type(values[0]):
                _core.adopt_view(view, values[0], bool(declaration.grads), view is not result)
    return result


def read_wrapper(tensor: Tensor) -> Tensor:
    """A plain tensor with the value of a wrapper that has one element, which is all that a wrapper can be asked for."""
    if tensor.numel() != 1:
        raise RuntimeError(f"the elements of a {type(tensor).__name__} cannot be read; unwrap it first")
    with layers.Off(_ABOVE | layers.OBSERVERS):
        plain = ops.empty(tensor.shape, dtype=tensor.dtype, device=_core.cpu)
    value = _offer(namespaces.ops.aten._local_scalar_dense._overloads["default"], (tensor,), {})
    with layers.Off(_ABOVE | layers.OBSERVERS):
        return plain.fill_(value)


_core.set_layer_handler(layers.OBSERVERS, _observers_layer)
