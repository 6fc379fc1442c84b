"""The settings of PyTorch's compiler and of its build, which programs assign and read."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import rushlight
from rushlight import _core

cache_size_limit, suppress_errors = 8, False
cpp, triton = SimpleNamespace(), SimpleNamespace()


def _patcher(module: str) -> Callable[..., Any]:
    @contextlib.contextmanager
    def patch(arg1: Any = None, arg2: Any = None, **kwargs: Any) -> Iterator[None]:
        """Assigns settings for a block or a function: one by its name, a dict of them, or keywords."""
        settings = vars(sys.modules[module])
        changes = {arg1: arg2} if isinstance(arg1, str) else (arg1 or {}) | kwargs
        before = {name: settings[name] for name in changes if name in settings}
        settings.update(changes)
        try:
            yield
        finally:
            for name in changes:
                del settings[name]
            settings.update(before)

    return patch


patch_dynamo, patch_inductor = _patcher("torch._dynamo.config"), _patcher("torch._inductor.config")


def show() -> str:
    """A description of the build."""
    return f"rushlight, as PyTorch {rushlight.__version__}\n  - Build settings: USE_MKL=OFF, USE_MKLDNN=OFF\n"


def parallel_info() -> str:
    """A description of the threads."""
    return f"rushlight's thread pool:\n\tget_num_threads() : {_core.get_num_threads()}\n"
