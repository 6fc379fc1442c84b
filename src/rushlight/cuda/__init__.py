"""NVIDIA's GPUs. None is available, and programs that ask first take their CPU path."""

from __future__ import annotations

from typing import NoReturn

from rushlight.accelerator import (
    device_count,
    empty_cache,
    is_available,
    is_current_stream_capturing,
    is_initialized,
    manual_seed,
    manual_seed_all,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
)
from rushlight.lazy import submodule_loader


class OutOfMemoryError(RuntimeError):
    """A device has no room for a tensor."""


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU computes in bfloat16."""
    return False


def get_rng_state_all() -> list[object]:
    """The state of each GPU's generator."""
    return []


def _needs_a_gpu(*args: object, **kwargs: object) -> NoReturn:
    """Needs a GPU, so raises what a build of PyTorch for the CPU raises."""
    raise AssertionError("no CUDA device is available; ask cuda.is_available() first, and see docs/compatibility.md")


current_device = current_stream = get_device_capability = get_device_name = get_device_properties = _needs_a_gpu
mem_get_info = reset_peak_memory_stats = set_device = synchronize = _needs_a_gpu
__getattr__ = submodule_loader(__name__)
