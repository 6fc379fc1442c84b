"""The package name that types print with: ours, or PyTorch's when we stand in for it."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Size, extend


def package_name() -> str:
    return Size.__module__


def set_package_name(name: str) -> None:
    """Makes dtypes, `Size`, `Tensor` and the like print as members of the package `name`."""
    for kind in (
        Size,
        _core.Tensor,
        _core.UntypedStorage,
        _core.dtype,
        _core.device,
        _core.layout,
        _core.memory_format,
    ):
        kind.__module__ = name


@extend(_core.dtype)
@extend(_core.layout)
@extend(_core.memory_format)
class _Constant:
    def __repr__(self: Any) -> str:
        return f"{package_name()}.{self.name}"

    def __reduce__(self: Any) -> str:
        return self.name
