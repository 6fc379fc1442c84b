"""PyTorch's small private functions. `names.ALIASES` says where each appears."""

from __future__ import annotations

from collections.abc import Callable


def require(condition: object, message: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)


def check(cond: object, message: Callable[[], str] | None = None) -> None:
    """Raises a `RuntimeError`, with the text that `message` returns, unless the condition holds."""
    if not cond:
        raise RuntimeError("a condition given to _check() is false" if message is None else message())


def hint(*args: object, **kwargs: object) -> None:
    """Advice to a graph compiler, which has no effect on code that runs eagerly."""
