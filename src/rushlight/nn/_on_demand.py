"""Package attributes that are imported when first used, so that a program pays only for the layers that it has."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def on_demand(package: str, contents: dict[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a package. `contents` gives each submodule, and the names to take from it."""
    homes = {name: name for name in contents} | {name: home for home in contents for name in contents[home].split()}
    namespace = vars(sys.modules[package])

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        __import__(path := f"{package}.{homes[name]}")
        namespace[name] = sys.modules[path] if name in contents else getattr(sys.modules[path], name)
        return namespace[name]

    return load, lambda: sorted(namespace.keys() | homes)
