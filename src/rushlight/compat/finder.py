"""The import hook that gives each of our modules a second name under `torch`."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from rushlight.compat import placeholders

_IMMUTABLE_TYPE = 1 << 8


def adopt(name: str, module: ModuleType) -> None:
    """Enter a module under its `torch` name, make its classes print with that, and add PyTorch's other names."""
    alias = "torch" + name.removeprefix("rushlight")
    if sys.modules.get(alias) is module:
        return
    sys.modules[alias] = module
    if placeholders.is_listed(name):
        placeholders.complete(module)
    for value in list(vars(module).values()):
        if isinstance(value, type) and value.__module__ == name and not value.__flags__ & _IMMUTABLE_TYPE:
            value.__module__ = alias


class AliasFinder:
    """Imports `torch.x` by importing `rushlight.x`, and adopts our modules however they are imported."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        root, dot, rest = name.partition(".")
        if root not in ("torch", "rushlight"):
            return None
        spec = self._find_elsewhere("rushlight" + dot + rest, path)
        if spec is None and placeholders.is_listed(name):
            spec = ModuleSpec(name, _ListedLoader(), is_package=True)  # type: ignore[arg-type]
        if spec is None:
            return None
        if root == "torch":
            is_package = spec.submodule_search_locations is not None
            return ModuleSpec(name, _AliasLoader(), origin=spec.origin, is_package=is_package)  # type: ignore[arg-type]
        # Asked of the file, since another import hook (an editable install's, say) may have wrapped the loader.
        if spec.origin and spec.origin.endswith(".py") and os.path.isfile(spec.origin):
            spec.loader = _AdoptingLoader(name, spec.origin)
        return spec

    def _find_elsewhere(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path)):
                return spec
        return None


class _AdoptingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        adopt(self.name, module)


class _ListedLoader:
    """Makes a module that has only the names in the tables."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: ModuleType) -> None:
        adopt(blank.__name__, blank)


class _AliasLoader(_ListedLoader):
    """Replaces the blank module that `import` made. Handing over the real one instead would overwrite its spec."""

    def get_code(self, name: str) -> CodeType:
        """For `python -m torch.x`."""
        real = "rushlight" + name.removeprefix("torch")
        return compile(f"import runpy; runpy.run_module({real!r}, run_name='__main__')", name, "exec")

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[blank.__name__] = importlib.import_module("rushlight" + blank.__name__.removeprefix("torch"))
