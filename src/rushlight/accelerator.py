"""What programs ask about accelerators, whatever their kind. The only kind is CUDA."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import rushlight
from rushlight.cuda import current_device as current_device_index
from rushlight.cuda import (
    current_stream,
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_peak_memory_stats,
    synchronize,
)
from rushlight.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> rushlight.device | None:
    """The kind of accelerator that can be used here, if any."""
    return rushlight.device("cuda") if is_available() else None


def get_device_module(device: Any = None) -> ModuleType:
    """The module, such as `cpu` or `cuda`, for a device; by default for the one that programs should use."""
    name = rushlight.device((current_accelerator() or "cpu") if device is None else device).type
    if not isinstance(module := getattr(rushlight, name, None), ModuleType):
        raise RuntimeError(f"get_device_module(): the device type {name!r} has no module")
    return module
