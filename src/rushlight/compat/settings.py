"""The settings of PyTorch's compiler and of its build, which programs assign and read."""

from __future__ import annotations

import contextlib
import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

import rushlight
from rushlight import _core

cache_size_limit, suppress_errors = 8, False
cpp, triton = SimpleNamespace(), SimpleNamespace()


class _Patch(contextlib.ContextDecorator):
    """Assigns settings for a block or a function: one by its name, a dict of them, or keywords."""

    def __init__(self, module: str, arg1: Any = None, arg2: Any = None, /, **kwargs: Any) -> None:
        self._settings, self._before = vars(sys.modules[module]), list[dict[str, Any]]()
        self._changes = {arg1: arg2} if isinstance(arg1, str) else (arg1 or {}) | kwargs

    def __enter__(self) -> None:
        self._before.append({name: self._settings[name] for name in self._changes if name in self._settings})
        self._settings.update(self._changes)

    def __exit__(self, *exception: object) -> None:
        for name in self._changes:
            del self._settings[name]
        self._settings.update(self._before.pop())

    def __call__(self, function: Any) -> Any:
        """A class, such as a test case, stays one."""
        return function if isinstance(function, type) else super().__call__(function)


patch_dynamo, patch_inductor = partial(_Patch, "torch._dynamo.config"), partial(_Patch, "torch._inductor.config")


def show() -> str:
    """A description of the build."""
    return f"rushlight, as PyTorch {rushlight.__version__}\n  - Build settings: USE_MKL=OFF, USE_MKLDNN=OFF\n"


def parallel_info() -> str:
    """A description of the threads."""
    return f"rushlight's thread pool:\n\tget_num_threads() : {_core.get_num_threads()}\n"
