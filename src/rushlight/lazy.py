"""Loading subpackages, and names from them, on first use."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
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
            value = getattr(importlib.import_module(homes[name], package), name)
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
