"""Puts each declaration's forms where users find them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from rushlight import _core
from rushlight.declare.declaration import Declaration
from rushlight.declare.extending import supply
from rushlight.declare.forms import PLAIN, WITH_OUT, placements
from rushlight.declare.published import fft, functional, linalg, ops, special, top

_PUBLISHED: dict[str, tuple[Declaration, Any]] = {}  # by name, each with a function for it alone

# A reserved function gets its overloads at first use: the modules that declare them, and those declared so far.
_RESERVED: dict[Any, tuple[list[str], list[tuple[Declaration, int]]]] = {}
_UNREAD_MODULES: list[str] = []


class _Declarations:
    """Every operator of the package's own. Asking loads those that nothing has used yet."""

    def __iter__(self) -> Iterator[Declaration]:
        for module in tuple(_UNREAD_MODULES):
            __import__(module)
        _UNREAD_MODULES.clear()
        declared = [declaration for declaration, _ in tuple(_PUBLISHED.values())]
        return iter(sorted(declared, key=lambda declaration: declaration.function.__module__))

    def __len__(self) -> int:
        return sum(1 for _ in self)


DECLARATIONS = _Declarations()

_METHODS: dict[str, Any] = {}
_PLACES: dict[str, tuple[dict[str, Any], str]] = {
    "ops": (vars(ops), ops.__name__),
    "top": (vars(top), "rushlight"),
    "functional": (vars(functional), "rushlight.nn.functional"),
    "linalg": (vars(linalg), "rushlight.linalg"),
    "special": (vars(special), "rushlight.special"),
    "fft": (vars(fft), "rushlight.fft"),
    "method": (_METHODS, "rushlight"),
}


def new_function(name: str, module: str, is_method: bool = False) -> Any:
    attributes = {"__name__": name, "__qualname__": f"Tensor.{name}" if is_method else name, "__module__": module}
    return _core.new_function(is_method, attributes)


def function_for(declaration: Declaration) -> Any:
    """A function that has this declaration as its only overload."""
    alone = new_function(declaration.function.__name__, declaration.function.__module__)
    alone._add_overload(declaration.operator, WITH_OUT if "out" in declaration.forms else PLAIN)
    return alone


def _public_function(place: str, name: str) -> Any:
    names, module = _PLACES[place]
    if name not in names:
        names[name] = new_function(name, module, place == "method")
        if place == "method":
            setattr(_core.Tensor, name, names[name])
        elif place == "ops":
            _core.supplied[name] = names[name]
    return names[name]


def publish(declaration: Declaration) -> Any:
    """Adds the declaration to each function that it is an overload of. Returns a function for it alone."""
    if declaration.name in _PUBLISHED:
        earlier, alone = _PUBLISHED[declaration.name]
        if earlier.function.__code__ == declaration.function.__code__:  # its module's import was interrupted
            vars(earlier).update(vars(declaration), operator=earlier.operator)
            return alone
        raise TypeError(f"{declaration.name} is declared twice; give an overload a name such as `max.dim`")
    alone = function_for(declaration)
    if "property" in declaration.forms:
        setattr(_core.Tensor, declaration.base_name, property(alone, doc=declaration.function.__doc__))
    for place, name, form in placements(declaration.base_name, declaration.forms, declaration.aliases):
        function = _public_function(place, name)
        if function in _RESERVED:
            _RESERVED[function][1].append((declaration, form))
        else:
            function._add_overload(declaration.operator, form)
    _PUBLISHED[declaration.name] = declaration, alone
    return alone


def reserve(module: str, placed_names: Iterable[tuple[str, str]]) -> None:
    """Makes the functions that `module` declares operators for, without importing it."""
    _UNREAD_MODULES.append(module)
    for place, name in placed_names:
        _RESERVED.setdefault(_public_function(place, name), ([], []))[0].append(module)


@supply
def declare_overloads(function: Any) -> None:
    """Completes a function, if it is still reserved."""
    if (reservation := _RESERVED.get(function)) is None:
        return
    modules, declared = reservation
    for module in modules:
        __import__(module)
    in_order = sorted(declared, key=lambda overload: overload[0].function.__module__)
    # In one step, so that no other thread sees some of the overloads.
    list(starmap(function._add_overload, [(declaration.operator, form) for declaration, form in in_order]))
    _RESERVED.pop(function, None)
