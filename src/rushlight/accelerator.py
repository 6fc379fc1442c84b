"""What programs ask about accelerators. There is none, so the answers are those of a build of PyTorch for the CPU.

`cuda`, `mps` and `xpu` share these functions.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import rushlight


def is_available() -> bool:
    """Whether there is such a device."""
    return False


def device_count() -> int:
    """How many such devices there are."""
    return 0


def current_accelerator(check_available: bool = False) -> None:
    """The kind of accelerator that this build supports."""


def get_device_module(device: Any = None) -> ModuleType:
    """The module, such as `cpu` or `cuda`, for a device; by default for the one that programs should use."""
    name = "cpu" if device is None else rushlight.device(device).type
    if not isinstance(module := getattr(rushlight, name, None), ModuleType):
        raise RuntimeError(f"get_device_module(): the device type {name!r} has no module")
    return module


def is_initialized() -> bool:
    """Whether this process has used such a device."""
    return False


def is_current_stream_capturing() -> bool:
    """Whether work is being recorded in a graph instead of run."""
    return False


def manual_seed(seed: int) -> None:
    """Seeds the devices' generators. Programs call it whether or not there are any."""


def empty_cache() -> None:
    """Gives back the devices' unused memory, of which there is none."""


def memory_allocated(device: object = None) -> int:
    """The bytes of the device's memory in use."""
    return 0


manual_seed_all = manual_seed
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
