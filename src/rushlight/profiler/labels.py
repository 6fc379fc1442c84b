"""Naming a part of a program for the profiler and `explain`."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Self

from rushlight.declare import journal


class record_function(ContextDecorator):
    """Shows a block, or each call of a decorated function, as an event. With nothing observing, it does nothing."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str) or not isinstance(args, str | None):
            raise TypeError(f"record_function(): expected a name and args that are strings, got {name!r} and {args!r}")
        self.name, self.args = name, args
        self._spans: list[journal.span | None] = []

    def _recreate_cm(self) -> Self:
        return type(self)(self.name, self.args)  # a decorated function may run on several threads

    def __enter__(self) -> Self:
        span = None
        if journal.is_open():
            span = journal.span(self.name) if self.args is None else journal.span(self.name, args=self.args)
            span.__enter__()
        self._spans.append(span)
        return self

    def __exit__(self, *exception: object) -> None:
        if span := self._spans.pop():
            span.__exit__()
