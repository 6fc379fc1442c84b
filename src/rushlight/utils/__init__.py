"""Utilities, each loaded on first use."""

from rushlight.lazy import submodule_loader

__getattr__ = submodule_loader(__name__, {"swap_tensors": "._swapping"})
