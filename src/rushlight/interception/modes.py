"""What the two kinds of mode share: a stack for each thread, and the order in which overriding arguments are asked."""

from __future__ import annotations

from _thread import _local
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

from rushlight.declare import layers


class ModeStack(_local):
    """The modes of one kind that a thread has entered, innermost last. The layer is on while there are any."""

    def __init__(self, layer: int) -> None:
        self.layer = layer
        self.modes: list[Any] = []

    def push(self, mode: Any) -> None:
        self.modes.append(mode)
        layers.switch(self.layer, True)

    def pop(self) -> Any:
        mode = self.modes.pop()
        layers.switch(self.layer, bool(self.modes))
        return mode

    def ask_innermost(self, protocol: str, *call: Any) -> Any:
        """Gives it the call. Meanwhile it is off the stack, so that its own calls go on to the next."""
        mode = self.pop()
        try:
            return getattr(mode, protocol)(*call)
        finally:
            self.push(mode)


class Mode:
    """A `with` block in which every call is offered to this object."""

    _stack: ClassVar[ModeStack]

    def __enter__(self) -> Self:
        self._stack.push(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.pop()


def overriders(values: Iterable[Any], overrides: Callable[[type], bool]) -> list[Any]:
    """One value of each overriding class, in lists too, from left to right, but subclasses before their parents."""
    found: list[Any] = []
    for value in values:
        for item in value if type(value) in (list, tuple) else (value,):
            if overrides(type(item)) and all(type(item) is not type(known) for known in found):
                parent = next((i for i, known in enumerate(found) if issubclass(type(item), type(known))), len(found))
                found.insert(parent, item)
    return found


def first_answer(protocol: str, stack: ModeStack | None, asked: list[Any], func: Any, args: Any, kwargs: Any) -> Any:
    """Offers a call to the innermost mode and then to the overriding arguments, until one does not decline."""
    call = func, tuple(map(type, asked)), args, kwargs
    if stack and (result := stack.ask_innermost(protocol, *call)) is not NotImplemented:
        return result
    for value in asked:
        if (result := getattr(value, protocol)(*call)) is not NotImplemented:
            return result
    names = [type(value).__name__ for value in (*(stack.modes[-1:] if stack else ()), *asked)]
    raise TypeError(f"no implementation found for {func.__name__}: each {protocol} of {names} returned NotImplemented")
