"""Gives modules the names that `names` lists. A name that rushlight really has always comes first."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any, NoReturn

from rushlight.compat.names import ABSENT, ALIASES
from rushlight.lazy import submodule_loader

_FEATURES = {
    (module, name): feature
    for feature, modules in ABSENT.items()
    for module, names in modules.items()
    for name in names.split()
}
_LISTED = {*ALIASES, *(module for modules in ABSENT.values() for module in modules)}
_PARENTS = {module[:end] for module in _LISTED for end, letter in enumerate(module) if letter == "."}


def _inner_name(module: str) -> str:
    return module.partition(".")[2]


def is_listed(module: str) -> bool:
    """Whether the tables have names for this module of ours, or for one inside it."""
    return _inner_name(module) in _LISTED or _inner_name(module) in _PARENTS


@functools.cache
def _placeholder(feature: str, name: str) -> type:
    """A class, so that annotations, `isinstance` and subclassing work. Calling it raises."""

    def refuse(cls: type, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{name} belongs to {feature}, which rushlight lacks; see docs/compatibility.md")

    return type(name, (), {"__new__": refuse, "__module__": "torch", "__doc__": f"Absent: part of {feature}."})


def _listed_value(module: str, name: str) -> Any:
    if name in ALIASES.get(module, ()):
        home, _, original = ALIASES[module][name].partition(":")
        found = importlib.import_module(f"rushlight.{home}".rstrip("."))
        return getattr(found, original) if original else found
    return _placeholder(_FEATURES[module, name], name)


def complete(module: ModuleType) -> None:
    """Makes the module answer to its listed names and submodules."""
    inner = _inner_name(module.__name__)
    own_lookup = vars(module).get("__getattr__") or submodule_loader(module.__name__)
    vars(module).setdefault("__path__", [])

    def lookup(name: str) -> Any:
        try:
            return own_lookup(name)
        except AttributeError:
            if f"{inner}.{name}".lstrip(".") in _LISTED:  # a name such as `__config__`, which is not usually looked for
                return importlib.import_module(f"rushlight.{inner}".rstrip(".") + f".{name}")
            if (inner, name) not in _FEATURES and name not in ALIASES.get(inner, ()):
                raise
        return vars(module).setdefault(name, _listed_value(inner, name))

    vars(module)["__getattr__"] = lookup
