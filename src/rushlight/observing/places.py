"""Where a program is, read from its Python stack."""

from __future__ import annotations

import linecache
import os
import sys
import weakref
from types import CodeType, FrameType
from typing import Any, NamedTuple

from rushlight import _core
from rushlight.declare import journal

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_PROGRAM = PACKAGE, "<frozen "
_MOST_FRAMES, _MOST_SITES = 100, 10_000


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


def _module_callers() -> dict[int, str]:
    """The `id` of the code that calls a module's `forward`, with the variable that holds the module."""
    if (sequential := getattr(sys.modules.get("rushlight.nn.modules.container"), "Sequential", None)) is None:
        return {}
    return {id(sequential.__call__.__code__): "self", id(sequential.forward.__code__): "module"}


class Locator:
    """Finds places, and names each module and parameter by its path from the first module that was seen to hold it."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[str, weakref.ref[Any]]] = {}
        self._sites: dict[tuple[int, int], tuple[Site, CodeType]] = {}

    def place_of(self, frame: FrameType | None) -> Place:
        callers, sites = _module_callers(), self._sites
        stack: list[Site] = []
        modules: list[Any] = []
        while frame:
            code = frame.f_code
            if not code.co_filename.startswith(_NOT_THE_PROGRAM):
                known = sites.get(key := (id(code), frame.f_lasti))
                stack.append(known[0] if known else self._site(frame, key))
            elif id(code) in callers:
                module = frame.f_locals.get(callers[id(code)])
                if module is not None and not (modules and modules[-1] is module):
                    modules.append(module)
            frame = frame.f_back
        return Place(tuple(stack[_MOST_FRAMES - 1 :: -1]), tuple(map(self._name, reversed(modules))))

    def _site(self, frame: FrameType, key: tuple[int, int]) -> Site:
        if len(self._sites) > _MOST_SITES:
            self._sites.clear()
        code = frame.f_code
        self._sites[key] = Site(code.co_filename, frame.f_lineno or 0, code.co_name), code  # which keeps its `id`
        return self._sites[key][0]

    def _name(self, module: Any) -> str:
        names = self._names
        if id(module) not in names:
            for path, member in module.named_modules(prefix=type(module).__name__):
                if (key := id(member)) not in names:
                    names[key] = path, weakref.ref(member, lambda _, key=key: names.pop(key, None))  # type: ignore[misc]
                    for name, tensor in (*member._parameters.items(), *member._buffers.items()):
                        _core.write_journal(journal.NAME, f"{path}.{name}", tensor)
        return names[id(module)][0]
