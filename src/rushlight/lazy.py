"""Loading subpackages, and names from them, on first use."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any


def submodule_loader(package: str, homes: Mapping[str, str] | None = None) -> Callable[[str], Any]:
    """A module `__getattr__` that imports submodules, and the names that `homes` maps to the modules holding them.

    The package also gets a `__dir__` that lists those names.
    """
    if homes:
        names = vars(sys.modules[package])
        names["__dir__"] = lambda: sorted({*names, *names.get("__all__", ()), *homes})

    def load(name: str) -> Any:
        if homes and name in homes:
            # From the top down: Python would lock a module before its package, which another thread may be importing.
            path = package + homes[name] if homes[name].startswith(".") else homes[name]
            *_, home = map(importlib.import_module, accumulate(path.split("."), "{}.{}".format))
            value = getattr(home, name)
            setattr(sys.modules[package], name, value)
            return value
        if name.isidentifier() and not name.startswith("__"):
            try:
                return importlib.import_module(f"{package}.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load


def if_loaded(module: str, name: str, default: Any = None) -> Any:
    """A name from a module that the program may not have imported, or that another thread is only now importing."""
    return getattr(sys.modules.get(module), name, default)
