"""Where a program is, read from its Python stack."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import weakref
from types import CodeType, FrameType
from typing import Any, NamedTuple

from rushlight import _core
from rushlight.declare import journal
from rushlight.lazy import if_loaded

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_PROGRAM = PACKAGE, "<frozen "
_MOST_FRAMES, _MOST_STACKS = 100, 5000

write_stack = functools.partial(_core.write_stack, journal.STACK, _NOT_THE_PROGRAM, _MOST_FRAMES)  # runs no Python


class Site(NamedTuple):
    """A line of a source file."""

    file: str
    line: int
    function: str = ""

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class Place(NamedTuple):
    """The program's own lines and the modules that are being called, each with the outermost first."""

    stack: tuple[Site, ...]
    modules: tuple[str, ...]

    @property
    def site(self) -> Site | None:
        return self.stack[-1] if self.stack else None

    @property
    def module(self) -> str:
        return self.modules[-1] if self.modules else ""

    def __str__(self) -> str:
        return " in ".join(map(str, self.stack[-1:] + self.modules[-1:]))


def _site_at(code: CodeType, offset: int) -> Site:
    line, *_ = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
    return Site(code.co_filename, line or 0, code.co_name)


class Stacks:
    """Turns what `write_stack` wrote into lines, once for each different stack."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], tuple[tuple[Site, ...], object]] = {}

    def sites(self, codes: tuple[CodeType, ...], offsets: tuple[int, ...]) -> tuple[Site, ...]:
        if (key := (*map(id, codes), *offsets)) not in self._known:
            if len(self._known) > _MOST_STACKS:
                self._known.clear()
            self._known[key] = tuple(map(_site_at, codes, offsets))[::-1], codes  # which keep their `id`s
        return self._known[key][0]


def _module_callers() -> dict[int, str]:
    """The `id` of the code that calls a module's `forward`, with the variable that holds the module."""
    if (sequential := if_loaded("rushlight.nn.modules.container", "Sequential")) is None:
        return {}
    return {id(sequential.__call__.__code__): "self", id(sequential.forward.__code__): "module"}


class ModuleNames:
    """Names each module and parameter by its path from the first module that was seen to hold it."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[str, weakref.ref[Any]]] = {}

    def running(self, frame: FrameType | None) -> tuple[str, ...]:
        """Those that are being called, the outermost first."""
        callers = _module_callers()
        modules: list[Any] = []
        while frame:
            if variable := callers.get(id(frame.f_code)):
                module = frame.f_locals.get(variable)
                if module is not None and not (modules and modules[-1] is module):
                    modules.append(module)
            frame = frame.f_back
        return tuple(map(self._name, reversed(modules)))

    def _name(self, module: Any) -> str:
        names = self._names
        if id(module) not in names:
            for path, member in module.named_modules(prefix=type(module).__name__):
                if (key := id(member)) not in names:
                    names[key] = path, weakref.ref(member, lambda _, key=key: names.pop(key, None))  # type: ignore[misc]
                    for name, tensor in (*member._parameters.items(), *member._buffers.items()):
                        _core.write_journal(journal.NAME, f"{path}.{name}", tensor)
        return names[id(module)][0]
