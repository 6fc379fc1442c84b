"""Building a module without drawing its starting values."""

from __future__ import annotations

from typing import Any

from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]


def skip_init(module_cls: type[Module], *args: Any, device: Any = "cpu", **kwargs: Any) -> Any:
    """An instance whose tensors are uninitialised. The class must take a `device`, and honour `"meta"`."""
    import inspect

    if not issubclass(module_cls, Module):
        raise RuntimeError(f"expected a subclass of Module, got {module_cls.__name__}")
    accepted = inspect.signature(module_cls).parameters
    if "device" not in accepted and not any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
        raise RuntimeError(f"{module_cls.__name__} takes no `device`, so its initialisation cannot be skipped")
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
