"""The CPU, with the functions that code written for any device calls on its module."""

from __future__ import annotations

from typing import Any

from rushlight.lazy import submodule_loader

__getattr__ = submodule_loader(__name__)


def is_available() -> bool:
    """Always true."""
    return True


def device_count() -> int:
    """One, however many cores there are."""
    return 1


def current_device() -> str:
    """The name of the only CPU device."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Returns at once, since a call on the CPU has finished when it returns."""


def set_device(device: Any) -> None:
    """Has nothing to choose, since there is one CPU device."""
