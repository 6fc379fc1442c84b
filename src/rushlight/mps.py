"""Apple's GPUs, which are never available."""

from rushlight.xpu import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed"]
