"""The handle that every `register_*hook` returns."""

from rushlight.autograd.handles import RemovableHandle

__all__ = ["RemovableHandle"]
