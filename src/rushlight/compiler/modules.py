"""What `compile` and `disable` return for a module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from rushlight.nn.modules.module import Module


def _of_original(name: str) -> Any:
    return property(attrgetter(f"_orig_mod.{name}"))


class OptimizedModule(Module):
    """Calls the module `_orig_mod` through `caller`. Its hooks and other attributes are that module's."""

    _orig_mod: Any

    def __init__(self, caller: Callable[..., Any], module: Module) -> None:
        super().__init__()
        del self.__dict__["training"]
        self.__dict__["_caller"] = caller
        self._orig_mod = module

    # With no Python frame of its own, the wrapper adds next to nothing to a small model's call.
    __call__ = property(attrgetter("_call"))
    register_forward_pre_hook = _of_original("register_forward_pre_hook")
    register_forward_hook = _of_original("register_forward_hook")
    register_backward_hook = _of_original("register_backward_hook")
    register_full_backward_pre_hook = _of_original("register_full_backward_pre_hook")
    register_full_backward_hook = _of_original("register_full_backward_hook")

    @property
    def forward(self) -> Callable[..., Any]:  # type: ignore[override]
        """The original's `forward`, through the caller."""
        forward = self._orig_mod.forward
        return functools.update_wrapper(functools.partial(self._caller, forward), forward)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":
            super().__setattr__(name, value)
            self.__dict__["_call"] = functools.partial(self._caller, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._caller, self._orig_mod)
