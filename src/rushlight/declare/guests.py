"""Guests: operators that are declared outside the package. They are checked at once, and may be replaced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN
from rushlight.declare.registry import function_for, new_function

# The guests by namespace and name, and who is told (new, replaced) when one arrives.
GUESTS: dict[tuple[str, str], Declaration] = {}
GUEST_WATCHERS: list[Callable[[Declaration, Declaration | None], None]] = []
_POLICIES = ("lower", "float32", "widest", "keep")
_GUEST_FORMS = {"method", "property", "inplace", "out"}
_GUEST_MEMBERS: dict[str, str] = {}  # the namespace that each of their members of Tensor came from


def _check_guest(declaration: Declaration) -> None:
    """Finds mistakes now rather than at the first call, and those that the core trusts our own not to make."""
    name, signature = declaration.name, declaration.signature()
    if declaration.family in ("pointwise", "reduction"):
        raise NotImplementedError(
            f"{name}: formulas are compiled only when rushlight itself is built. Declare a @composite, or a "
            "@primitive that calls a kernel from rushlight.utils.cpp_extension.load_inline"
        )
    if not all(part.isidentifier() for part in (declaration.namespace, *name.split(".", 1))):
        raise ValueError(f"an operator's namespace and name must be identifiers, got {declaration.namespace}.{name}")
    if declaration.namespace == "aten":
        raise ValueError(f"{name}: the namespace `aten` is for rushlight's own operators")
    if declaration.native or declaration.aliases or not declaration.forms <= _GUEST_FORMS:
        raise TypeError(f"{name}: `native`, `aliases` and forms other than {sorted(_GUEST_FORMS)} are rushlight's own")
    if declaration.autocast not in ("", *_POLICIES) and not callable(declaration.autocast):
        raise TypeError(f"{name}: `autocast` must be a function or one of {_POLICIES}, got {declaration.autocast!r}")
    if declaration.autocast_cuda not in ("", *_POLICIES):
        raise TypeError(f"{name}: `autocast_cuda` must be one of {_POLICIES}, got {declaration.autocast_cuda!r}")
    if signature.takes_varargs and declaration.family != "composite":
        raise TypeError(f"{name}: only a composite can take *args")
    if signature.takes_options and "Options" not in str(declaration.function.__annotations__):
        raise TypeError(f"{name}: the only **keywords that a declaration can take are `Unpack[Options]`")
    if declaration.family == "view" and [(p.annotation, p.required) for p in signature.parameters[:1]] != [
        ("Tensor", True)
    ]:
        raise TypeError(f"{name}: the first parameter of a view must be a Tensor, without a default")
    for parameter in signature.parameters:
        absent = parameter.required or parameter.default is None or parameter.kind_name == "Operand"
        if parameter.holds_tensors and not absent and parameter.default != ():
            raise TypeError(f"{name}: the default of `{parameter.name}` must be None, got {parameter.default!r}")
    declaration.plan()


def _guest_members(declaration: Declaration) -> dict[str, int]:
    """The names that it asks for on Tensor, each with its form."""
    forms, name = declaration.forms, declaration.base_name
    members = {name: PLAIN} if forms & {"method", "property"} else {}
    return members | ({f"{name}_": IN_PLACE} if {"method", "inplace"} <= forms else {})


def _update_member(namespace: str, name: str) -> None:
    guests = [guest for guest in GUESTS.values() if guest.namespace == namespace and name in _guest_members(guest)]
    if guests:
        method = new_function(name, guests[0].function.__module__, is_method=True)
        for guest in guests:
            method._add_overload(guest.operator, _guest_members(guest)[name])
        setattr(_core.Tensor, name, property(method) if "property" in guests[0].forms else method)
        _GUEST_MEMBERS[name] = namespace
    elif _GUEST_MEMBERS.pop(name, None):
        delattr(_core.Tensor, name)


def publish_guest(declaration: Declaration) -> Any:
    """Enters an operator from outside the package, in place of any of the same name. Returns a function for it."""
    _check_guest(declaration)
    members = _guest_members(declaration)
    for name in members:
        if hasattr(_core.Tensor, name) and _GUEST_MEMBERS.get(name) != declaration.namespace:
            raise TypeError(f"{declaration.name}: Tensor has a `{name}` already, which a declaration cannot replace")
    declaration.aten = declaration.aten or declaration.name
    key = declaration.namespace, declaration.name
    replaced, GUESTS[key] = GUESTS.get(key), declaration
    for name in members | (_guest_members(replaced) if replaced else {}):
        _update_member(declaration.namespace, name)
    for watcher in GUEST_WATCHERS:
        watcher(declaration, replaced)
    return function_for(declaration)
