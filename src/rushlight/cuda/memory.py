"""What the caching allocator holds. Before a GPU is used every figure is zero."""

from __future__ import annotations

from typing import Any

from rushlight.cuda.devices import device_count, gpu_of, is_initialized

_STATISTICS = {
    "allocated_bytes.all.current": "allocated",
    "allocated_bytes.all.peak": "peak_allocated",
    "num_alloc_retries": "retries",
    "num_ooms": "failures",
    "reserved_bytes.all.current": "reserved",
    "reserved_bytes.all.peak": "peak_reserved",
}


def memory_stats(device: Any = None) -> dict[str, int]:
    """The bytes in tensors and those held from the driver, now and at their peaks, and how often memory ran short."""
    if not is_initialized():
        return {}
    return {key: getattr(gpu_of(device).allocator, name) for key, name in _STATISTICS.items()}


def memory_allocated(device: Any = None) -> int:
    """The bytes of the blocks that tensors hold."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: Any = None) -> int:
    """The peak of `memory_allocated`."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: Any = None) -> int:
    """The bytes that tensors and the cache hold."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: Any = None) -> int:
    """The peak of `memory_reserved`."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: Any = None) -> None:
    """Starts both peaks again from the present."""
    allocator = gpu_of(device).allocator
    allocator.peak_allocated, allocator.peak_reserved = allocator.allocated, allocator.reserved


reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """A GPU's free and total bytes, as the driver sees them."""
    return gpu_of(device).memory_info()


def empty_cache() -> None:
    """Gives back the memory that no tensor holds, on every GPU and page-locked on the host."""
    if is_initialized():
        from rushlight.cuda import transfers

        for gpu in map(gpu_of, range(device_count())):
            if gpu.is_started:
                gpu.allocator.empty_cache()
                transfers.empty_cache(gpu)
