"""Whether autograd records. Each mode holds for one thread, as a `with` block or a decorator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, Self

from rushlight._core import swap_grad_enabled, swap_inference_mode

_IS_GENERATOR = 0x20  # a flag of a code object


class Mode:
    """A context manager that also decorates functions and generators, with or without being called first."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else object.__new__(cls)

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        raise NotImplementedError

    def clone(self) -> Self:
        """A mode with the same settings, so that calls on several threads, or nested ones, share nothing."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __call__(self, function: Callable[..., Any]) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode is on while the generator runs, and off while it is suspended."""
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                try:
                    with self.clone():
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        is_generator = getattr(getattr(function, "__code__", None), "co_flags", 0) & _IS_GENERATOR
        return functools.wraps(function)(iterate if is_generator else call)


class _Switch(Mode):
    """Sets something to `mode` through `_swap`, which returns what it was."""

    mode: bool
    _swap: Callable[[bool], bool] = staticmethod(swap_grad_enabled)

    def __enter__(self) -> None:
        self.prev = self._swap(self.mode)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._swap(self.prev)


class ImmediateSwitch(_Switch):
    """A switch that is set as soon as it is made, and goes back only if it then serves as a block or a decorator."""

    def __init__(self, mode: bool) -> None:
        self.mode, self._before = mode, [self._swap(mode)]

    def __enter__(self) -> None:
        super().__enter__()
        if self._before:
            self.prev = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Any:
        if self._before:
            self._swap(self._before.pop())
        return super().__call__(function)


class no_grad(_Switch):
    """Nothing is recorded, and results do not require gradients."""

    mode = False


class enable_grad(_Switch):
    """Recording is on, even inside `no_grad`."""

    mode = True


class set_grad_enabled(ImmediateSwitch):
    """Turns recording on or off at once. As a `with` block or a decorator, only for that long."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled(): expected a bool, got {type(mode).__name__}")
        super().__init__(mode)


class inference_mode(Mode):
    """As `no_grad`, and the tensors made inside can never take part in a recorded computation's gradients."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self._before = swap_inference_mode(self.mode), swap_grad_enabled(not self.mode)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        swap_inference_mode(self._before[0])
        swap_grad_enabled(self._before[1])
